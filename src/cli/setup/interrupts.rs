//! Defers the signals that would end `setup` between two steps, so that it can roll back.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::select_all;
use tokio::{
    runtime::{Builder, Runtime},
    signal::unix::{Signal, SignalKind, signal},
};

/// Long enough for the runtime to poll its signal driver.
const POLL_DURATION: Duration = Duration::from_millis(2);

pub struct Interrupts {
    signals: Vec<Signal>,
    runtime: Runtime,
}

impl Interrupts {
    pub fn install_handlers() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let signals = runtime.block_on(async { kinds.into_iter().map(signal).collect::<Result<_, _>>() })?;
        Ok(Self { signals, runtime })
    }

    /// Fails if a signal has arrived.
    pub fn check_pending(&mut self) -> Result<()> {
        let any_signal = select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let has_signal = self.runtime.block_on(async { tokio::time::timeout(POLL_DURATION, any_signal).await.is_ok() });
        ensure!(!has_signal, "interrupted by a signal");
        Ok(())
    }
}
