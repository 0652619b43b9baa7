//! The settings of a PostgreSQL or MySQL source, and the compilation of its operations. Opening one does not connect.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Deserialize;

use super::{
    address::DatabaseAddress,
    call::{RemoteCall, RemoteDatabase},
    driver::{Connection, ConnectionSettings},
    inspection::inspect_database,
    placeholders::rewrite_placeholders,
    pool::ConnectionPool,
};
use crate::{
    config::{
        SourceLocation, SpannedString, Variables,
        entry::{EntryConfig, OperationConfig},
        limits::Limits,
        source::SourceConfig,
    },
    runtime::FairSemaphore,
    source::{
        interface::{CompiledOperation, Source},
        sql::{
            builtin::BuiltinSqlTool,
            operation::{SqlOperation, bind_placeholders, extract_sql},
        },
    },
    transform::FilterCompiler,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RemoteTable {
    url: SpannedString,
    ca_file: Option<SpannedString>,
    #[serde(default)]
    expose: Vec<BuiltinSqlTool>,
}

struct RemoteSource<C> {
    database: Arc<RemoteDatabase<C>>,
    address: String,
    builtin_tools: Vec<BuiltinSqlTool>,
    source_location: SourceLocation,
}

pub fn open_source<C: Connection>(
    config: &SourceConfig,
    variables: &Variables,
    limits: &Limits,
) -> Result<Box<dyn Source>> {
    let (table, document): (RemoteTable, _) = (config.parse_keys()?, variables.document);
    let mut address = DatabaseAddress::parse(&variables.interpolate_secret(&table.url)?, &C::DIALECT.url)
        .map_err(|error| document.locate(&table.url).error(format!("`url`: {error}")))?;
    if let Some(path) = &table.ca_file {
        address.set_ca_file(document.resolve_path(variables.interpolate(path)?));
    }
    let (description, source_location) = (address.to_string(), config.source_location.clone());
    let settings = ConnectionSettings::new(address, limits).map_err(|error| source_location.error(error))?;
    let database = RemoteDatabase::<C> {
        source_name: config.name.clone(),
        pool: ConnectionPool::new(settings).into(),
        connection_permits: FairSemaphore::new(limits.sql_readers),
    };
    Ok(Box::new(RemoteSource {
        database: database.into(),
        address: description,
        builtin_tools: table.expose,
        source_location,
    }))
}

impl<C: Connection> RemoteSource<C> {
    fn create_call(&self, operation: SqlOperation) -> CompiledOperation {
        CompiledOperation::new_read(RemoteCall { database: self.database.clone(), operation })
    }
}

impl<C: Connection> Source for RemoteSource<C> {
    fn compile_operation(
        &self,
        entry: &EntryConfig,
        config: OperationConfig,
        _: &mut FilterCompiler,
    ) -> Result<CompiledOperation> {
        let snippet = extract_sql(entry, config)?;
        let (sql, placeholders) = rewrite_placeholders(&snippet.text, C::DIALECT.sql);
        let params = bind_placeholders(&placeholders, &entry.params, &snippet.source_location)?;
        Ok(self.create_call(SqlOperation::Declared { sql, params }))
    }

    fn list_builtin_tools(&self) -> Result<Vec<(EntryConfig, CompiledOperation)>> {
        let define_tool = |&tool: &BuiltinSqlTool| {
            (
                tool.build_entry(&C::DIALECT.tool_text, &self.source_location),
                self.create_call(SqlOperation::Builtin(tool)),
            )
        };
        Ok(self.builtin_tools.iter().map(define_tool).collect())
    }

    fn check_health(&self) -> Result<String> {
        let inspection = inspect_database::<C>(&self.database.pool.settings)?;
        let exposes_query = self.builtin_tools.contains(&BuiltinSqlTool::Query);
        let access = match inspection.refusal {
            Some(refusal) if exposes_query => {
                // The report has one line for each check, in which a SQL comment would hide the statements after it.
                bail!(refusal.lines().filter(|line| !line.starts_with("--")).collect::<Vec<_>>().join(" "))
            }
            Some(_) => "an account that can do more than read",
            None => "a reading account",
        };
        let mut summary = format!("{}, {access}; readable tables and views: {}", self.address, inspection.tables.len());
        if let Some(warning) = inspection.secrets_warning.filter(|_| exposes_query) {
            summary += &format!(". Warning: {warning}");
        }
        Ok(summary)
    }

    fn get_address(&self) -> &str {
        &self.address
    }
}
