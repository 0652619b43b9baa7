//! The `--config` flag that most commands share.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use clap::Args;
use log::LevelFilter;

use crate::{
    config::{self, Document, LaunchMode},
    daemon::build::build_server,
    server::Server,
    telemetry::logger::{self, Destination},
};

#[derive(Args, Clone)]
pub struct ConfigFlag {
    /// The configuration file [default: /etc/mcpman/mcpman.toml, or an embedded server]
    #[arg(long, env = "MCPMAN_CONFIG", value_name = "FILE", global = true)]
    pub config: Option<PathBuf>,
}

impl ConfigFlag {
    pub fn load_document(&self) -> Result<Document> {
        self.load_document_for(LaunchMode::Operator)
    }

    pub fn load_document_for(&self, launch_mode: LaunchMode) -> Result<Document> {
        config::locate_config(self.config.as_deref(), launch_mode)?.context(
            "there is no configuration. Pass --config FILE, or write /etc/mcpman/mcpman.toml; `mcpman init` generates one. \
             The embedded servers need DB_PATH or STDT_REST_BASE_URL",
        )
    }

    /// A server that stores only changes, and logs to standard error.
    pub fn create_local_server(&self, launch_mode: LaunchMode) -> Result<Arc<Server>> {
        let level = if launch_mode == LaunchMode::Operator { LevelFilter::Warn } else { LevelFilter::Info };
        logger::start_logger(Destination::StandardError, level)?;
        let document = self.load_document_for(launch_mode)?;
        let build = build_server(&document)?;
        log::info!("using {}: {}", document.get_name(), build.summarize_catalog());
        let server = Server::new(build.snapshot);
        server.open_journal(&build.storage)?;
        Ok(server)
    }
}
