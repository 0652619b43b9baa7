//! Runs a tool call or a resource read as one statement on a database server.

use std::{sync::Arc, time::Instant};

use futures_util::FutureExt;

use super::{
    driver::{Connection, Statement, format_argument},
    error::DatabaseError,
    placeholders::rewrite_placeholders,
    pool::ConnectionPool,
};
use crate::{
    catalog::{Context, Error, ErrorKind, HandlerFuture},
    protocol::Object,
    runtime::FairSemaphore,
    source::{
        interface::Operation,
        payload::{OperationOutput, Payload},
        sql::{
            builtin::BuiltinSqlTool,
            operation::{SqlOperation, SqlRequest, describe_timeout},
        },
    },
};

/// A row is held as received, as a packet and as decoded values, beside the result.
const BUFFERS_PER_ROW: usize = 4;
/// A refusal has a statement for each schema, and several for each site of a WordPress network.
const MAX_REFUSAL_BYTES: usize = 4000;

pub struct RemoteDatabase<C> {
    pub source_name: String,
    pub pool: Arc<ConnectionPool<C>>,
    pub connection_permits: FairSemaphore,
}

pub struct RemoteCall<C> {
    pub database: Arc<RemoteDatabase<C>>,
    pub operation: SqlOperation,
}

impl<C: Connection> Operation for RemoteCall<C> {
    fn run(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput> {
        async move { self.run_query(&arguments, &context).await }.boxed()
    }
}

impl<C: Connection> RemoteCall<C> {
    async fn run_query(&self, arguments: &Object, context: &Context) -> Result<OperationOutput, Error> {
        let convert_error = |error| self.convert_error(error, arguments, context);
        let (pool, settings) = (&self.database.pool, &self.database.pool.settings);
        let SqlRequest { mut sql, bindings, continuation } = self
            .operation
            .build_request(arguments, &settings.limits, C::DIALECT.build_list_tables_sql)
            .map_err(|message| convert_error(DatabaseError::Statement(message)))?;
        let mut values: Vec<_> = bindings.iter().map(|(_, value)| *value).collect();
        if matches!(self.operation, SqlOperation::Builtin(BuiltinSqlTool::ListTables)) {
            let (server_sql, placeholders) = rewrite_placeholders(&sql, C::DIALECT.sql);
            let find_binding = |placeholder: &String| bindings.iter().find(|(name, _)| **name == placeholder[1..]);
            values = placeholders.iter().filter_map(find_binding).map(|(_, value)| *value).collect();
            sql = server_sql.into();
        }
        // The MySQL driver applies the limit on a row to requests too.
        let max_value_bytes = settings.limits.sql_length;
        if values.iter().map(|value| format_argument(value).len()).sum::<usize>() > max_value_bytes.0 {
            return Err(Error::bad_arguments(format!("The arguments are longer than the limit of {max_value_bytes}.")));
        }
        let is_untrusted = matches!(self.operation, SqlOperation::Builtin(BuiltinSqlTool::Query));
        let statement = Statement { sql: &sql, values: &values, is_untrusted, limits: (&settings.limits).into() };

        let permit = context.acquire_permit(&self.database.connection_permits).await?;
        let reserved_bytes = BUFFERS_PER_ROW * settings.get_max_row_bytes();
        let memory = context.reserve_memory(&context.0.memory.upstream_bodies, reserved_bytes).await?;
        let started = Instant::now();
        let result = pool.run_statement(&statement, permit, context.0.control.deadline).await;
        context.add_upstream_time(started);
        let mut result = result.map_err(convert_error)?;
        if let Some(warning) = &mut result.server_warning {
            warning.message = self.mask_secrets(&warning.message, arguments);
        }
        let json = result.finish(continuation, &C::DIALECT.tool_text);
        context.retain_output_memory(memory, json.capacity());
        Ok(Payload::Json(json).into())
    }

    fn convert_error(&self, error: DatabaseError, arguments: &Object, context: &Context) -> Error {
        let source_name = &self.database.source_name;
        Error::new(match error {
            DatabaseError::ConnectFailed(reason) => {
                log::error!("source {source_name}: {reason}");
                "The database is unavailable, or rejected the login. Retry later; the server's log has the cause."
                    .into()
            }
            DatabaseError::ConnectionLost(reason) => {
                log::warn!("source {source_name}: lost the connection to the database: {reason}");
                "The connection to the database was lost, as in a restart. Retry the call.".into()
            }
            DatabaseError::PrivilegedAccount(refusal) if refusal.len() > MAX_REFUSAL_BYTES => {
                let start = &refusal[..refusal.floor_char_boundary(MAX_REFUSAL_BYTES)];
                let whole_lines = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
                format!("{whole_lines}\n-- More statements follow. `mcpman doctor` prints all of them.")
            }
            DatabaseError::PrivilegedAccount(refusal) => refusal,
            DatabaseError::TimedOut => {
                return Error::with_kind(ErrorKind::TimedOut, describe_timeout(context.0.timeout));
            }
            DatabaseError::Statement(_) | DatabaseError::MessageTooLarge => {
                format!("The query failed: {}.", self.mask_secrets(&error.to_string(), arguments))
            }
        })
    }

    /// A server quotes the value that it cannot convert.
    fn mask_secrets(&self, message: &str, arguments: &Object) -> String {
        let SqlOperation::Declared { params, .. } = &self.operation else { return message.into() };
        let secrets = params.iter().filter(|param| param.options.secret).filter_map(|param| param.get_value(arguments));
        let secrets = secrets.map(format_argument).filter(|secret| !secret.is_empty());
        secrets.fold(message.into(), |message: String, secret| message.replace(&*secret, "[secret]"))
    }
}
