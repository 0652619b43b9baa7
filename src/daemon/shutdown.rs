//! Serves until SIGTERM or SIGINT, then lets the calls in flight finish.

use std::{io, pin::pin, sync::Arc};

use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::systemd;
use crate::{server::Server, transport::stdio};

/// Created before readiness is reported, so that an early signal does not kill the process.
pub struct ShutdownSignals([Signal; 2]);

impl ShutdownSignals {
    pub fn new() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    /// For a server whose listeners have started.
    pub async fn serve_until_shutdown(mut self, server: &Server) {
        systemd::notify(&[NotifyState::Ready]);
        tokio::spawn(systemd::ping_watchdog_periodically());
        self.wait_for_signal().await;
        systemd::notify(&[NotifyState::Stopping]);
        log::info!("stopping once the calls in flight have finished");
        server.shutdown_token.cancel();
        server.connection_tasks.close();
        self.drain(server, server.connection_tasks.wait()).await;
    }

    /// Also ends when standard input does.
    pub async fn serve_stdio(mut self, server: &Arc<Server>) -> io::Result<()> {
        let mut session = pin!(stdio::serve_stdio(server));
        tokio::select! {
            result = &mut session => self.drain(server, async { result }).await,
            () = self.wait_for_signal() => {
                server.shutdown_token.cancel();
                self.drain(server, session).await
            }
        }
        .unwrap_or(Ok(()))
    }

    /// Waits for `connections`, then for the writes that outlived their requests. Returns `None` if
    /// `limits.shutdown_timeout` passes or another signal arrives first.
    async fn drain<T>(&mut self, server: &Server, connections: impl Future<Output = T>) -> Option<T> {
        let (timeout, writes) = (server.get_snapshot().settings.limits.shutdown_timeout, &server.executor.write_tasks);
        let finish = async {
            let output = connections.await;
            writes.close();
            writes.wait().await;
            output
        };
        tokio::select! {
            output = finish => return Some(output),
            () = tokio::time::sleep(timeout.0) => {}
            () = self.wait_for_signal() => {}
        }
        log::warn!(
            "stopping with {} calls in flight (limits.shutdown_timeout = {timeout})",
            server.executor.count_active_calls()
        );
        None
    }

    async fn wait_for_signal(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
