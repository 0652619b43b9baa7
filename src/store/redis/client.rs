//! Connections to Redis, and the rules for retrying a command.

use std::{
    fmt,
    future::poll_fn,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    task::Poll,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use redis::{
    Client, Connection, ErrorKind, IntoConnectionInfo, RedisError, RedisResult, ServerErrorKind,
    aio::{ConnectionManager, ConnectionManagerConfig},
    io::tcp::TcpSettings,
};
use secrecy::ExposeSecret;
use tokio::runtime::{Builder, Handle};

use super::circuit_breaker::{COMMAND_TIMEOUT, CircuitBreaker};
use crate::config::RedisAddress;

/// Whether a command may be sent again when it is unknown if Redis executed it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Idempotency {
    Idempotent,
    NonIdempotent,
}

/// Reads do not reveal a demotion, so this bounds how long tokens are verified against a former primary.
const MAX_BACKGROUND_CONNECTION_AGE: Duration = Duration::from_secs(10);

struct ConnectionSlot {
    max_age: Duration,
    current: Mutex<Option<SharedConnection>>,
}

struct SharedConnection {
    manager: ConnectionManager,
    generation: u64,
    created_at: Instant,
}

pub struct Redis {
    client: Client,
    prefix: String,
    breaker: CircuitBreaker,
    /// Incremented to replace both connections, so that neither keeps reading from a former primary.
    generation: AtomicU64,
    /// A connection is driven by the runtime that opened it, so each runtime has its own.
    event_loop_connection: ConnectionSlot,
    background_connection: ConnectionSlot,
}

impl Redis {
    pub fn new(address: &RedisAddress) -> RedisResult<Self> {
        let info = address.url.expose_secret().into_connection_info()?;
        // On a blocking connection, each handshake command would have a timeout of its own.
        let settings = info.redis_settings().clone().set_skip_set_lib_name();
        // Nagle's algorithm would delay a command until the previous one is acknowledged.
        let info = info.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self {
            client: Client::open(info)?,
            prefix: address.prefix.clone(),
            breaker: CircuitBreaker::default(),
            generation: AtomicU64::new(0),
            event_loop_connection: ConnectionSlot { max_age: Duration::MAX, current: Mutex::default() },
            background_connection: ConnectionSlot { max_age: MAX_BACKGROUND_CONNECTION_AGE, current: Mutex::default() },
        })
    }

    pub(super) fn build_key(&self, name: &str) -> String {
        format!("{}:{name}", self.prefix)
    }

    /// Fails if Redis is unreachable, full or read-only.
    pub(in crate::store) async fn check_writable(&self) -> io::Result<()> {
        let command = redis::Cmd::set_ex(self.build_key("health"), 1, 1);
        let command = &command;
        self.run_command(
            Idempotency::Idempotent,
            |mut connection| async move { command.exec_async(&mut connection).await },
        )
        .await
    }

    pub(super) async fn run_command<T, F: Future<Output = RedisResult<T>>>(
        &self,
        idempotency: Idempotency,
        command: impl Fn(ConnectionManager) -> F,
    ) -> io::Result<T> {
        let result = self.run_with_timeout(&self.event_loop_connection, idempotency, command).await;
        result.map_err(|error| io::Error::new(error.kind(), format!("{self}: {error}")))
    }

    /// Blocks the calling thread, which needs no runtime.
    pub(super) fn run_command_blocking<T: Send + 'static, F: Future<Output = RedisResult<T>> + Send>(
        self: &Arc<Self>,
        idempotency: Idempotency,
        command: impl Fn(ConnectionManager) -> F + Send + Sync + 'static,
    ) -> io::Result<T> {
        let (redis, (sender, receiver)) = (self.clone(), mpsc::sync_channel(1));
        get_background_runtime()?.spawn(async move {
            _ = sender.send(redis.run_with_timeout(&redis.background_connection, idempotency, command).await);
        });
        receiver.recv().map_err(io::Error::other)?
    }

    /// Opens a blocking connection, runs `command` on it once, and returns both. The connection never reconnects, so
    /// further commands on it reach the same Redis process or fail.
    pub(super) fn run_on_new_connection<T>(
        &self,
        command: impl FnOnce(&mut Connection) -> RedisResult<T>,
    ) -> io::Result<(T, Connection)> {
        let permit = self.breaker.try_acquire()?;
        permit.record_result(self.client.get_connection_with_timeout(COMMAND_TIMEOUT).and_then(|mut connection| {
            connection.set_read_timeout(Some(COMMAND_TIMEOUT))?;
            connection.set_write_timeout(Some(COMMAND_TIMEOUT))?;
            Ok((command(&mut connection)?, connection))
        }))
    }

    async fn run_with_timeout<T, F: Future<Output = RedisResult<T>>>(
        &self,
        slot: &ConnectionSlot,
        idempotency: Idempotency,
        command: impl Fn(ConnectionManager) -> F,
    ) -> io::Result<T> {
        let permit = self.breaker.try_acquire()?;
        let mut generation = 0;
        let attempts = self.run_with_retry(slot, idempotency, command, &mut generation);
        let result = tokio::time::timeout(COMMAND_TIMEOUT, attempts).await;
        let result = result.unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()));
        // The manager keeps a connection that timed out, and caches a failure to connect. Extension errors, such as
        // OOM, are responses on a working connection.
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::Extension) {
            self.discard_connections(generation);
        }
        permit.record_result(result)
    }

    /// Sets `generation` to that of the connection in use.
    async fn run_with_retry<T, F: Future<Output = RedisResult<T>>>(
        &self,
        slot: &ConnectionSlot,
        idempotency: Idempotency,
        command: impl Fn(ConnectionManager) -> F,
        generation: &mut u64,
    ) -> RedisResult<T> {
        let mut attempt = pin!(command(self.get_connection(slot, generation)?));
        // A separate task writes to the socket, so a command that fails without yielding was never sent. That is how
        // a connection that Redis closed while it was idle fails.
        let (error, is_repeatable) = match poll_fn(|context| Poll::Ready(attempt.as_mut().poll(context))).await {
            Poll::Ready(Ok(value)) => return Ok(value),
            Poll::Ready(Err(error)) => (error, true),
            Poll::Pending => match attempt.await {
                Ok(value) => return Ok(value),
                Err(error) => (error, idempotency == Idempotency::Idempotent),
            },
        };
        if is_from_replica(&error) {
            // Nothing was written, and after a failover the address leads to the new primary.
            self.discard_connections(*generation);
        } else if !(is_repeatable && error.is_connection_dropped()) {
            return Err(error);
        }
        command(self.get_connection(slot, generation)?).await
    }

    fn get_connection(&self, slot: &ConnectionSlot, generation: &mut u64) -> RedisResult<ConnectionManager> {
        let mut current = slot.current.lock();
        *generation = self.generation.load(Relaxed);
        if let Some(connection) = &*current
            && connection.generation == *generation
            && connection.created_at.elapsed() < slot.max_age
        {
            return Ok(connection.manager.clone());
        }
        // `run_with_timeout` sets one deadline for all steps.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let manager = ConnectionManager::new_lazy_with_config(self.client.clone(), config)?;
        *current =
            Some(SharedConnection { manager: manager.clone(), generation: *generation, created_at: Instant::now() });
        Ok(manager)
    }

    /// Commands that fail together cause one reconnection.
    fn discard_connections(&self, generation: u64) {
        self.generation.fetch_max(generation + 1, Relaxed);
    }
}

impl fmt::Display for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Redis at {}", self.client.get_connection_info().addr())
    }
}

fn is_from_replica(error: &RedisError) -> bool {
    matches!(error.kind(), ErrorKind::Server(ServerErrorKind::ReadOnly | ServerErrorKind::MasterDown))
}

/// Starts, on first use, the thread that drives the connections of blocking callers.
fn get_background_runtime() -> io::Result<Handle> {
    static HANDLE: Mutex<Option<Handle>> = Mutex::new(None);
    let mut slot = HANDLE.lock();
    if let Some(handle) = &*slot {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name("redis".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(slot.insert(handle).clone())
}
