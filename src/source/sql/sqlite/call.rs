//! Runs a tool call or a resource read as a query, on a blocking thread.

use std::{path::Path, sync::Arc, time::Instant};

use anyhow::Result;
use futures_util::FutureExt;

use super::{
    database::{CancellationCheck, Database},
    dialect::build_list_tables_sql,
    error::QueryError,
    statement::{convert_argument, prepare_statement, run_query},
};
use crate::{
    catalog::{Context, Error, HandlerFuture},
    config::{SourceSnippet, limits::Limits, param::Param},
    protocol::Object,
    runtime::FairSemaphore,
    source::{
        interface::Operation,
        payload::{OperationOutput, Payload},
        sql::{
            builtin::BuiltinSqlTool,
            operation::{SqlOperation, SqlRequest, bind_placeholders, describe_timeout},
        },
    },
};

pub struct SqliteReaders {
    name: String,
    database: Database,
    limits: Limits,
    /// Held by a call, and so released at its timeout.
    reader_permits: FairSemaphore,
    /// Held by a thread. There are spare ones, since SQLite cannot be interrupted between two loop iterations.
    thread_permits: FairSemaphore,
}

impl SqliteReaders {
    pub fn open(name: &str, path: &Path, limits: &Limits) -> Result<Self> {
        let database = Database::new(path, limits.sql_memory.0);
        database.inspect(|_| ())?;
        Ok(Self {
            name: name.into(),
            database,
            limits: limits.clone(),
            reader_permits: FairSemaphore::new(limits.sql_readers),
            thread_permits: FairSemaphore::new(limits.sql_readers * 2),
        })
    }
}

pub struct SqlCall {
    source: Arc<SqliteReaders>,
    operation: SqlOperation,
}

impl Operation for SqlCall {
    fn run(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput> {
        self.run_on_reader(arguments, context).boxed()
    }
}

impl SqlCall {
    pub fn from_builtin(source: &Arc<SqliteReaders>, tool: BuiltinSqlTool) -> Self {
        Self { source: source.clone(), operation: SqlOperation::Builtin(tool) }
    }

    pub fn compile(source: &Arc<SqliteReaders>, sql: SourceSnippet, params: &[Param]) -> Result<Self> {
        let SourceSnippet { text: sql, source_location: location } = sql;
        let placeholders = source.database.inspect(|connection| {
            let statement = prepare_statement(connection, &sql)?;
            let get_name = |index| statement.parameter_name(index).unwrap_or("?").to_owned();
            Ok((1..=statement.parameter_count()).map(get_name).collect::<Vec<_>>())
        })?;
        let placeholders = placeholders.map_err(|error: QueryError| location.error(format!("`sql`: {error}")))?;
        let params = bind_placeholders(&placeholders, params, &location)?;
        Ok(Self { source: source.clone(), operation: SqlOperation::Declared { sql, params } })
    }

    async fn run_on_reader(
        self: Arc<Self>,
        arguments: Arc<Object>,
        context: Context,
    ) -> Result<OperationOutput, Error> {
        let _reader_permit = context.acquire_permit(&self.source.reader_permits).await?;
        let thread_permit = context.acquire_permit(&self.source.thread_permits).await?;
        context
            .run_blocking(move |context| {
                let _thread_permit = thread_permit;
                let (started, call) = (Instant::now(), context.clone());
                let is_cancelled: CancellationCheck = Arc::new(move || call.is_cancelled());
                let outcome = self.execute(&arguments, &is_cancelled);
                context.add_upstream_time(started);
                outcome.map(|json| Payload::Json(json).into()).map_err(|error| self.convert_error(&error, context))
            })
            .await
    }

    fn execute(&self, arguments: &Object, is_cancelled: &CancellationCheck) -> Result<String, QueryError> {
        let limits = &self.source.limits;
        let SqlRequest { sql, bindings, continuation } =
            self.operation.build_request(arguments, limits, build_list_tables_sql).map_err(QueryError::Statement)?;
        let values = bindings.into_iter().map(|(name, argument)| {
            convert_argument(argument).ok_or_else(|| QueryError::Statement(format!("`{name}` is too large for SQLite")))
        });
        let values = values.collect::<Result<Vec<_>, _>>()?;
        self.source
            .database
            .read(is_cancelled, |connection| run_query(connection, &sql, &values, limits.into(), continuation))
    }

    fn convert_error(&self, error: &QueryError, context: &Context) -> Error {
        let timeout = context.0.timeout;
        Error::new(match error {
            QueryError::Unavailable(_) | QueryError::HotJournal | QueryError::ForeignWal => {
                log::error!("source {}: {}: {error}", self.source.name, self.source.database.describe_open_failure());
                "The database cannot be opened. The server's operator must fix this.".into()
            }
            QueryError::Interrupted => describe_timeout(timeout),
            QueryError::Locked => format!("The query was stopped after {timeout}: {error}. Retry it later."),
            QueryError::Statement(_) | QueryError::ValueTooLarge | QueryError::ConcurrentWrite => {
                format!("The query failed: {error}.")
            }
        })
    }
}
