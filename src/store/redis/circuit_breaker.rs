//! After a timeout, one probe command runs at a time and the others fail immediately. Every waiting caller occupies
//! an Apache worker, so an unresponsive Redis would otherwise exhaust them.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use redis::RedisResult;
use tokio::sync::{Mutex, MutexGuard};

/// Includes connecting, and a retry.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct CircuitBreaker {
    is_open: AtomicBool,
    probe_lock: Mutex<()>,
}

pub struct CommandPermit<'a> {
    breaker: &'a CircuitBreaker,
    _probe_guard: Option<MutexGuard<'a, ()>>,
}

impl CircuitBreaker {
    pub fn try_acquire(&self) -> io::Result<CommandPermit<'_>> {
        let probe_guard = self.is_open.load(Relaxed).then(|| self.probe_lock.try_lock()).transpose();
        Ok(CommandPermit { breaker: self, _probe_guard: probe_guard.map_err(|_| build_timeout_error())? })
    }
}

impl CommandPermit<'_> {
    pub fn record_result<T>(self, result: RedisResult<T>) -> io::Result<T> {
        let is_timeout = result.as_ref().is_err_and(|error| error.is_timeout());
        self.breaker.is_open.store(is_timeout, Relaxed);
        result.map_err(|error| if is_timeout { build_timeout_error() } else { io::Error::other(error) })
    }
}

fn build_timeout_error() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("the server did not answer within {COMMAND_TIMEOUT:?}"))
}
