//! Runs one statement on a pooled connection. Only a connection whose session was reset returns to the pool.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::OwnedSemaphorePermit,
    task::JoinHandle,
    time::{timeout, timeout_at},
};

use super::{
    driver::{Connection, ConnectionSettings, Statement, open_connection},
    error::DatabaseError,
    inspection::inspect_account,
};
use crate::source::sql::result::ResultBuilder;

/// How long the result of a connection's privilege check is reused.
const ACCOUNT_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The server's own timeout is a fallback, and expires after ours: in MySQL, an interrupted `SLEEP` returns a value.
const SERVER_TIMEOUT_MARGIN: Duration = Duration::from_secs(1);
/// The largest timeout that every server accepts.
const MAX_SERVER_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);
/// Reading the rows past a limit for longer than this costs more than a new connection.
const DISCARD_TIMEOUT: Duration = Duration::from_millis(20);
/// How long a call waits for its statement to be stopped. Within the executor's grace period after a timeout.
const ABORT_WAIT: Duration = Duration::from_millis(200);

pub struct ConnectionPool<C> {
    pub settings: ConnectionSettings,
    idle_connections: Mutex<Vec<PooledConnection<C>>>,
}

struct PooledConnection<C> {
    connection: C,
    opened: Instant,
    account_checked: Option<Instant>,
}

/// One call's use of a connection. Dropping it with the connection still inside stops the statement on the server.
struct Lease<C: Connection> {
    pool: Arc<ConnectionPool<C>>,
    active: Option<PooledConnection<C>>,
    /// Held until the statement has been stopped, so that cancelled calls cannot accumulate on the server.
    permit: Option<OwnedSemaphorePermit>,
}

impl<C: Connection> ConnectionPool<C> {
    pub fn new(settings: ConnectionSettings) -> Self {
        Self { settings, idle_connections: Mutex::default() }
    }

    /// Dropping the future cancels the statement.
    pub async fn run_statement(
        self: &Arc<Self>,
        statement: &Statement<'_>,
        permit: OwnedSemaphorePermit,
        deadline: Instant,
    ) -> Result<ResultBuilder, DatabaseError> {
        let mut lease = Lease { pool: self.clone(), active: None, permit: Some(permit) };
        let result = timeout_at(deadline.into(), lease.run_statement(statement, deadline)).await;
        if let Some(abort_task) = lease.spawn_abort() {
            _ = timeout(ABORT_WAIT, abort_task).await;
        }
        result.unwrap_or(Err(DatabaseError::TimedOut))
    }

    /// The age limit applies changes of DNS, passwords and MySQL's global privileges, and precedes firewalls' timeouts.
    fn take_idle_connection(&self) -> Option<PooledConnection<C>> {
        let (mut idle_connections, max_age) =
            (self.idle_connections.lock(), self.settings.limits.upstream_connection_age.0);
        for expired in idle_connections.extract_if(.., |idle| idle.opened.elapsed() >= max_age) {
            tokio::spawn(timeout(ABORT_WAIT, expired.connection.close()));
        }
        idle_connections.pop()
    }
}

impl<C: Connection> Lease<C> {
    async fn run_statement(
        &mut self,
        statement: &Statement<'_>,
        deadline: Instant,
    ) -> Result<ResultBuilder, DatabaseError> {
        let connection = loop {
            let idle = self.pool.take_idle_connection();
            let is_reused = idle.is_some();
            let pooled = self.active.insert(match idle {
                Some(idle) => idle,
                None => PooledConnection::new(open_connection(&self.pool.settings).await?),
            });
            match pooled.prepare_session(statement, &self.pool.settings, deadline).await {
                Ok(()) => break &mut pooled.connection,
                // The server closed it while it was idle, as in a restart. The statement has not been sent.
                Err(DatabaseError::ConnectionLost(_)) if is_reused => self.active = None,
                Err(error) => {
                    self.close_connection(&error).await;
                    return Err(error);
                }
            }
        };
        let result = connection.run_statement(statement).await;
        let cleanup = match &result {
            Err(DatabaseError::ConnectionLost(reason)) => Err(DatabaseError::ConnectionLost(reason.clone())),
            _ => clean_connection(connection).await,
        };
        match cleanup {
            Ok(()) => self.pool.idle_connections.lock().extend(self.active.take()),
            // After a restart, its id on the server may belong to another session, which an abort would stop.
            Err(DatabaseError::ConnectionLost(_)) => self.active = None,
            Err(_) => {}
        }
        result
    }

    async fn close_connection(&mut self, cause: &DatabaseError) {
        if let Some(pooled) = self.active.take().filter(|_| !matches!(cause, DatabaseError::ConnectionLost(_))) {
            _ = pooled.connection.close().await;
        }
    }

    fn spawn_abort(&mut self) -> Option<JoinHandle<()>> {
        let (connection, permit, pool) = (self.active.take()?.connection, self.permit.take(), self.pool.clone());
        Some(Handle::try_current().ok()?.spawn(async move {
            let (_permit, settings) = (permit, &pool.settings);
            let result = timeout(settings.limits.connect_timeout.0, connection.abort(settings)).await;
            if let Err(error) = result.unwrap_or(Err(DatabaseError::TimedOut)) {
                log::warn!("cannot stop a statement in the database {}: {error}", settings.address);
            }
        }))
    }
}

impl<C: Connection> Drop for Lease<C> {
    fn drop(&mut self) {
        self.spawn_abort();
    }
}

impl<C: Connection> PooledConnection<C> {
    fn new(connection: C) -> Self {
        Self { connection, opened: Instant::now(), account_checked: None }
    }

    async fn prepare_session(
        &mut self,
        statement: &Statement<'_>,
        settings: &ConnectionSettings,
        deadline: Instant,
    ) -> Result<(), DatabaseError> {
        if statement.is_untrusted && self.account_checked.is_none_or(|time| time.elapsed() >= ACCOUNT_CHECK_INTERVAL) {
            if !self.connection.list_excess_privileges().await?.is_empty()
                && let Some(refusal) = inspect_account(&mut self.connection, &settings.address.database).await?.refusal
            {
                return Err(DatabaseError::PrivilegedAccount(refusal));
            }
            self.account_checked = Some(Instant::now());
        }
        let server_timeout = deadline.saturating_duration_since(Instant::now()) + SERVER_TIMEOUT_MARGIN;
        self.connection.begin_transaction(server_timeout.min(MAX_SERVER_TIMEOUT), statement.limits).await
    }
}

async fn clean_connection(connection: &mut impl Connection) -> Result<(), DatabaseError> {
    timeout(DISCARD_TIMEOUT, connection.discard_rows()).await.unwrap_or(Err(DatabaseError::TimedOut))?;
    connection.reset_session().await
}
