//! Starts the runtime, the listeners and the periodic sweep.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};

use super::{accept::accept_connections, listener::Listener};
use crate::{
    auth::oauth::cleanup,
    config::Storage,
    endpoint::Endpoint,
    http_client::enable_fibers_on_this_thread,
    runtime::run_on_thread,
    server::Server,
    store::{Store, get_unix_time},
    transport::fastcgi,
};

const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(300);
/// Covers a record that was found unexpired just before the sweep.
const SWEEP_MARGIN_SECONDS: u64 = 60;

/// One thread serves every connection: more would cost more CPU time a call, and blocking work has its own threads.
///
/// The runtime must be driven only by the thread that calls this.
pub fn create_runtime() -> io::Result<Runtime> {
    enable_fibers_on_this_thread();
    Builder::new_current_thread().enable_all().on_thread_park(fastcgi::delay_to_coalesce_reads).build()
}

/// Accepts connections in the background.
pub fn start_listeners(server: &Arc<Server>, storage: &Storage, listeners: Vec<Listener>) -> Result<()> {
    let endpoint = Endpoint::new(server.clone(), Store::open(storage)?);
    cleanup::end_outdated_grants(None, server.get_snapshot().get_issuer(), &server.get_records());
    for listener in listeners {
        log::info!("listening on {listener}");
        server.connection_tasks.spawn(accept_connections(listener, endpoint.clone())?);
    }
    tokio::spawn(server.shutdown_token.clone().run_until_cancelled_owned(sweep_periodically(endpoint)));
    Ok(())
}

async fn sweep_periodically(endpoint: Arc<Endpoint>) {
    loop {
        let (snapshot, Store { sessions, records, .. }) =
            (endpoint.server.get_snapshot(), endpoint.get_store().clone());
        let limits = snapshot.settings.limits.clone();
        let interval = (limits.session_idle.0.min(limits.grant_idle.0) / 2).min(MAX_SWEEP_INTERVAL);
        endpoint.server.executor.rates.remove_expired(Instant::now());
        let journal = endpoint.server.executor.journal.get().cloned();
        let sweep_records = move || {
            let result = records.sweep_ephemeral(get_unix_time() - SWEEP_MARGIN_SECONDS);
            let result = result.and(journal.map_or(Ok(()), |journal| journal.sweep_history(&snapshot.settings.limits)));
            result.and(cleanup::sweep_grants(snapshot.get_issuer(), &records))
        };
        if let Err(error) = sessions.sweep_expired(limits).await.and(run_on_thread(sweep_records).await) {
            log::warn!("cannot sweep the store: {error}");
        }
        tokio::time::sleep(interval).await;
    }
}
