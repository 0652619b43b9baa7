//! What each database server implements.

use std::{borrow::Cow, time::Duration};

use anyhow::Result;
use rustls::pki_types::CertificateDer;
use serde_json::Value;

use super::{
    account::{ExcessPrivilege, GrantSyntax},
    address::{DatabaseAddress, Endpoint, UrlSyntax},
    error::DatabaseError,
    placeholders::SqlSyntax,
};
use crate::{
    config::limits::Limits,
    http_client::roots::{load_system_roots, read_ca_file},
    runtime::SMALL_BUFFER_BYTES,
    source::sql::{
        builtin::ToolText,
        result::{ResultBuilder, ResultLimits},
    },
};

pub struct Dialect {
    pub url: UrlSyntax,
    pub sql: SqlSyntax,
    pub grants: GrantSyntax,
    pub tool_text: ToolText,
    /// Takes `names_only`. The statement has the placeholders `:name` and `:offset`, any number of times.
    pub build_list_tables_sql: fn(bool) -> String,
    /// Returns the schema and the name of each table and view that the account can read.
    pub table_names_sql: &'static str,
    /// Returns the name of the server's table of password hashes, if the account can read it.
    pub password_table_sql: &'static str,
}

pub struct ConnectionSettings {
    pub address: DatabaseAddress,
    /// Empty without TLS.
    pub root_certificates: Vec<CertificateDer<'static>>,
    pub limits: Limits,
}

impl ConnectionSettings {
    pub fn new(address: DatabaseAddress, limits: &Limits) -> Result<Self> {
        let root_certificates = match (&address.endpoint, &address.ca_file) {
            (Endpoint::Tcp { uses_tls: true, .. }, Some(path)) => read_ca_file(path)?,
            (Endpoint::Tcp { uses_tls: true, .. }, None) => load_system_roots(),
            _ => Vec::new(),
        };
        Ok(Self { address, root_certificates, limits: limits.clone() })
    }

    /// A row is buffered whole. It may exceed the result's size, since a result shows only the start of a binary value.
    pub fn get_max_row_bytes(&self) -> usize {
        (5 * self.limits.sql_size.0).max(self.limits.sql_length.0 + SMALL_BUFFER_BYTES)
    }
}

pub struct Statement<'a> {
    pub sql: &'a str,
    /// One for each placeholder.
    pub values: &'a [&'a Value],
    /// Whether the caller wrote `sql`, rather than the owner or mcpman.
    pub is_untrusted: bool,
    pub limits: ResultLimits,
}

/// A string is bound as itself, and any other value as JSON.
pub fn format_argument(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

pub trait DatabaseFuture<T>: Future<Output = Result<T, DatabaseError>> + Send {}

impl<T, F: Future<Output = Result<T, DatabaseError>> + Send> DatabaseFuture<T> for F {}

/// One connection. A call uses `begin_transaction`, `run_statement`, `discard_rows` and `reset_session`, in that order.
pub trait Connection: Sized + Send + 'static {
    const DIALECT: &'static Dialect;

    fn connect(settings: &ConnectionSettings) -> impl DatabaseFuture<Self>;

    /// Runs mcpman's own `sql`. NULL becomes an empty string.
    fn fetch_text_rows(&mut self, sql: &str) -> impl DatabaseFuture<Vec<Vec<String>>>;

    /// Returns what the account may do besides reading, including through roles that it could activate.
    fn list_excess_privileges(&mut self) -> impl DatabaseFuture<Vec<ExcessPrivilege>>;

    /// Starts a read-only transaction, in which the server stops a statement after `timeout`.
    fn begin_transaction(&mut self, timeout: Duration, limits: ResultLimits) -> impl DatabaseFuture<()>;

    /// Reads rows until they end or reach a limit. A statement that returns no rows is refused before it runs.
    fn run_statement(&mut self, statement: &Statement) -> impl DatabaseFuture<ResultBuilder>;

    /// Reads the rest of the statement's response.
    fn discard_rows(&mut self) -> impl DatabaseFuture<()>;

    /// Rolls the transaction back, and drops every setting, lock and temporary object of the session.
    fn reset_session(&mut self) -> impl DatabaseFuture<()>;

    /// Closes the connection, and stops its statement on the server.
    fn abort(self, settings: &ConnectionSettings) -> impl DatabaseFuture<()>;

    /// Closes an idle connection, so that the server does not log it as aborted.
    fn close(self) -> impl DatabaseFuture<()>;
}

pub async fn open_connection<C: Connection>(settings: &ConnectionSettings) -> Result<C, DatabaseError> {
    let connection = tokio::time::timeout(settings.limits.connect_timeout.0, Box::pin(C::connect(settings))).await;
    connection.unwrap_or(Err(DatabaseError::TimedOut)).map_err(|error| {
        DatabaseError::ConnectFailed(format!("cannot connect to the database {}: {error}", settings.address))
    })
}
