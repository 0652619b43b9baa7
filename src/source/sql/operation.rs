//! Turns a built-in or declared tool, and a call's arguments, into SQL with bound values.

use std::borrow::Cow;

use anyhow::Result;
use serde_json::Value;

use super::{builtin::BuiltinSqlTool, result::Continuation};
use crate::{
    config::{
        SourceLocation, SourceSnippet,
        entry::{EntryConfig, OperationConfig},
        limits::{Limits, PositiveDuration},
        param::Param,
        reject_keys,
    },
    protocol::Object,
};

/// Of a database's error message, which may quote a value of any size.
pub const MAX_MESSAGE_LENGTH: usize = 500;
pub const READ_ONLY_HINT: &str =
    "the database is read-only, so only a statement that returns rows and changes nothing may run";
pub const UNBOUND_PLACEHOLDER_HINT: &str = "placeholders such as ? have no values here; write the values into the SQL";

pub enum SqlOperation {
    Builtin(BuiltinSqlTool),
    /// With the param for each placeholder, in order.
    Declared {
        sql: String,
        params: Vec<Param>,
    },
}

pub struct SqlRequest<'a> {
    pub sql: Cow<'a, str>,
    /// The param's name and value for each placeholder, in order.
    pub bindings: Vec<(&'a str, &'a Value)>,
    pub continuation: Continuation,
}

impl SqlOperation {
    /// `build_list_tables_sql` takes `names_only`. Its statement binds `name`, then `offset`.
    pub fn build_request<'a>(
        &'a self,
        arguments: &'a Object,
        limits: &Limits,
        build_list_tables_sql: fn(bool) -> String,
    ) -> Result<SqlRequest<'a>, String> {
        let bind = |name, value: Option<&'a Value>| (name, value.unwrap_or(&Value::Null));
        Ok(match self {
            Self::Builtin(BuiltinSqlTool::Query) => {
                let sql = arguments["sql"].as_str().unwrap_or_default();
                // SQLite cannot be interrupted while it prepares a statement.
                if sql.len() > limits.sql_length.0 {
                    return Err(format!("the SQL is longer than the limit of {}", limits.sql_length));
                }
                SqlRequest { sql: sql.into(), bindings: Vec::new(), continuation: Continuation::EditSql }
            }
            Self::Builtin(BuiltinSqlTool::ListTables) => SqlRequest {
                sql: build_list_tables_sql(arguments.get("names_only").is_some_and(|value| value == true)).into(),
                bindings: ["name", "offset"].map(|name| bind(name, arguments.get(name))).into(),
                continuation: Continuation::ListTables {
                    offset: arguments.get("offset").and_then(Value::as_u64).unwrap_or_default(),
                },
            },
            Self::Declared { sql, params } => SqlRequest {
                sql: sql.into(),
                bindings: params.iter().map(|param| bind(param.name.as_str(), param.get_value(arguments))).collect(),
                continuation: Continuation::NarrowArguments,
            },
        })
    }
}

/// Returns the `sql` of a declared entry, and rejects the keys that belong to other kinds of source.
pub fn extract_sql(entry: &EntryConfig, config: OperationConfig) -> Result<SourceSnippet> {
    let location = &entry.source_location;
    reject_keys!(config, [method, path, body, accept, credential, select, only_if], location, "a SQL source");
    reject_keys!(config, [read_only, destructive, confirm], location, "a SQL source, which only reads");
    config.sql.ok_or_else(|| location.error("a SQL source needs `sql`"))
}

/// Returns the param for each of `placeholders`, which include their prefix, as in `:name`.
pub fn bind_placeholders(placeholders: &[String], params: &[Param], location: &SourceLocation) -> Result<Vec<Param>> {
    let is_bound_to = |param: &Param, placeholder: &str| placeholder[1..] == *param.get_upstream_name();
    let is_used = |param: &Param| placeholders.iter().any(|placeholder| is_bound_to(param, placeholder));
    if let Some(unused) = params.iter().find(|param| !is_used(param)) {
        return Err(unused.error(format!("`sql` does not use it; write :{} there", unused.get_upstream_name())));
    }
    let find_param = |placeholder: &String| {
        params.iter().find(|param| is_bound_to(param, placeholder)).cloned().ok_or_else(|| {
            location.error(format!(
                "`sql` has the placeholder {placeholder}, which no param fills; write :name, and add `params.name`"
            ))
        })
    };
    placeholders.iter().map(find_param).collect()
}

pub fn describe_timeout(timeout: PositiveDuration) -> String {
    format!("The query was stopped after {timeout}. Narrow it, or add a LIMIT.")
}
