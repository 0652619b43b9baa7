//! Reloads the configuration on SIGHUP.

use std::{io, sync::Arc};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::build::ServerBuild;
use crate::{auth::oauth::cleanup, config::Storage, runtime::run_on_thread, server::Server};

/// If `load` fails, the previous configuration stays in force. `storage` is the one in use.
pub fn reload_on_sighup(
    server: &Arc<Server>,
    load: impl Fn() -> Result<ServerBuild> + Send + Sync + 'static,
    storage: Storage,
) -> io::Result<()> {
    let (server, load, mut signals) = (server.clone(), Arc::new(load), signal(SignalKind::hangup())?);
    tokio::spawn(async move {
        while signals.recv().await.is_some() {
            let load = load.clone();
            match tokio::task::spawn_blocking(move || load()).await.unwrap_or_else(|panic| Err(panic.into())) {
                Ok(build) => apply_build(&server, build, &storage).await,
                Err(error) => log::error!("not reloaded, so the old configuration keeps serving: {error:#}"),
            }
        }
    });
    Ok(())
}

async fn apply_build(server: &Server, build: ServerBuild, storage: &Storage) {
    if build.storage != *storage {
        log::warn!("the new state_dir or store takes effect at the next restart");
    }
    let (summary, previous) = (build.summarize_catalog(), server.get_snapshot());
    server.replace_snapshot(build.snapshot);
    let (current, records) = (server.get_snapshot(), server.get_records());
    run_on_thread(move || cleanup::end_outdated_grants(previous.get_issuer(), current.get_issuer(), &records)).await;
    log::info!("reloaded: {summary}");
}
