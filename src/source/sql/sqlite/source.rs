//! The settings of a SQLite source, and the compilation of its operations.

use std::{fs::File, path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::{
    call::{SqlCall, SqliteReaders},
    dialect::TOOL_TEXT,
    path::parse_path,
};
use crate::{
    config::{
        SourceLocation, SpannedString, Variables,
        entry::{EntryConfig, OperationConfig},
        limits::Limits,
        source::SourceConfig,
    },
    source::{
        interface::{CompiledOperation, Source},
        sql::{builtin::BuiltinSqlTool, operation::extract_sql},
    },
    transform::FilterCompiler,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SqliteTable {
    path: SpannedString,
    #[serde(default)]
    expose: Vec<BuiltinSqlTool>,
}

struct SqliteSource {
    readers: Arc<SqliteReaders>,
    path: PathBuf,
    builtin_tools: Vec<BuiltinSqlTool>,
    source_location: SourceLocation,
}

pub fn open_source(config: &SourceConfig, variables: &Variables, limits: &Limits) -> Result<Box<dyn Source>> {
    let (table, location): (SqliteTable, _) = (config.parse_keys()?, &config.source_location);
    let path = parse_path(variables.interpolate(&table.path)?.as_ref());
    let path = path.and_then(|path| Ok(std::path::absolute(variables.document.resolve_path(path))?));
    let path = path.map_err(|error| location.error(format!("`path`: {error}")))?;
    let readers =
        SqliteReaders::open(&config.name, &path, limits).map_err(|error| location.error(format!("{error:#}")))?;
    let source_location = location.clone();
    Ok(Box::new(SqliteSource { readers: readers.into(), path, builtin_tools: table.expose, source_location }))
}

impl Source for SqliteSource {
    fn compile_operation(
        &self,
        entry: &EntryConfig,
        config: OperationConfig,
        _: &mut FilterCompiler,
    ) -> Result<CompiledOperation> {
        let sql = extract_sql(entry, config)?;
        Ok(CompiledOperation::new_read(SqlCall::compile(&self.readers, sql, &entry.params)?))
    }

    fn list_builtin_tools(&self) -> Result<Vec<(EntryConfig, CompiledOperation)>> {
        let define_tool = |&tool: &BuiltinSqlTool| {
            let call = SqlCall::from_builtin(&self.readers, tool);
            (tool.build_entry(&TOOL_TEXT, &self.source_location), CompiledOperation::new_read(call))
        };
        Ok(self.builtin_tools.iter().map(define_tool).collect())
    }

    fn check_health(&self) -> Result<String> {
        let path = self.path.display();
        File::open(&self.path).map_err(|error| anyhow!("{path}: {error}. Fix: let the user mcpman read it"))?;
        Ok(format!("{path} can be read"))
    }

    fn get_address(&self) -> &str {
        self.path.to_str().unwrap_or_default()
    }
}
