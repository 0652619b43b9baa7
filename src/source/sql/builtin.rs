//! The built-in tools that a source's `expose` selects.

use serde::Deserialize;
use serde_json::json;

use crate::config::{
    SourceLocation,
    entry::EntryConfig,
    param::{Param, ParamOptions},
};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinSqlTool {
    Query,
    ListTables,
}

/// The descriptions and hints that differ between databases.
pub struct ToolText {
    pub query: &'static str,
    pub sql_param: &'static str,
    pub list_tables: &'static str,
    /// What `names_only` omits.
    pub table_details: &'static str,
    /// The SQL that skips rows.
    pub offset_clause: &'static str,
}

impl BuiltinSqlTool {
    pub fn build_entry(self, text: &ToolText, location: &SourceLocation) -> EntryConfig {
        let build_param = |name: &str, schema| Param {
            name: name.into(),
            source_location: location.clone(),
            schema,
            options: ParamOptions { optional: self == Self::ListTables, ..Default::default() },
        };
        match self {
            Self::Query => {
                let sql = build_param("sql", json!({ "type": "string", "description": text.sql_param }));
                EntryConfig::new("query", text.query, vec![sql], location.clone())
            }
            Self::ListTables => {
                let params = vec![
                    build_param(
                        "name",
                        json!({ "type": "string", "description": "A case-insensitive glob, such as order*." }),
                    ),
                    build_param(
                        "names_only",
                        json!({ "type": "boolean", "description": format!("Omit the {}.", text.table_details) }),
                    ),
                    build_param(
                        "offset",
                        json!({ "type": "integer", "minimum": 0, "description": "How many tables to skip." }),
                    ),
                ];
                EntryConfig::new("list_tables", text.list_tables, params, location.clone())
            }
        }
    }
}
