//! `mcpman serve`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use log::LevelFilter;

use super::{config_flag::ConfigFlag, runtime::block_on};
use crate::{
    config::is_local_test,
    daemon::{
        self, ShutdownSignals,
        build::build_server,
        listener::{DEFAULT_SOCKET, Listener},
        privileges,
    },
    endpoint::ListenerKind,
    server::Server,
    store::create_directory,
    telemetry::logger::{self, Destination},
};

#[derive(Args)]
pub struct Serve {
    /// Listen for FastCGI [default: systemd's socket, else /run/php/mcpman.sock]
    #[arg(long, value_name = "PATH|HOST:PORT")]
    fastcgi: Option<String>,
    /// Listen for plain HTTP
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// Ask for no token on a loopback --http listener
    #[arg(long, requires = "http")]
    no_auth: bool,
    /// As root: bind, and then run as this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Log to syslog rather than standard error
    #[arg(long, value_name = "SOCKET", num_args = 0..=1, default_missing_value = "/dev/log")]
    syslog: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigFlag,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let document = self.config.load_document()?;
        let built = build_server(&document)?;
        let user = self.user.as_deref().map(privileges::find_user).transpose()?;
        let listeners = self.listeners()?;
        if let Some(user) = &user {
            for directory in built.storage.list_directories() {
                create_directory(directory, Some(user))
                    .with_context(|| format!("cannot create {}", directory.display()))?;
            }
            privileges::become_user(user)?;
        }

        logger::start_logger(self.syslog.map_or(Destination::StandardError, Destination::Syslog), LevelFilter::Info)?;
        log::info!("mcpman {} using {}: {}", env!("CARGO_PKG_VERSION"), document.get_name(), built.summarize_catalog());
        built.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        if privileges::is_root() {
            log::warn!("running as root; pass --user {} to drop privileges", privileges::SERVICE_USER);
        }
        block_on(async {
            let (server, signals) = (Server::new(built.snapshot), ShutdownSignals::new()?);
            daemon::reload_on_sighup(
                &server,
                move || build_server(&self.config.load_document()?),
                built.storage.clone(),
            )?;
            daemon::start_listeners(&server, &built.storage, listeners)?;
            signals.serve_until_shutdown(&server).await;
            Ok(())
        })
    }

    fn listeners(&self) -> Result<Vec<Listener>> {
        let mut listeners = Vec::new();
        if let Some(address) = &self.http {
            let mut listener = Listener::bind_http(address)?;
            let is_loopback = listener.get_tcp_address().is_some_and(|address| address.ip().is_loopback());
            ensure!(is_loopback || !self.no_auth, "--no-auth needs a loopback address, such as --http 127.0.0.1:8765");
            if is_loopback && (self.no_auth || is_local_test()) {
                listener.kind = ListenerKind::UnauthenticatedHttp;
            }
            listeners.push(listener);
        }
        listeners.extend(self.fastcgi.as_deref().map(Listener::bind_fastcgi).transpose()?);
        if listeners.is_empty() {
            listeners = Listener::inherit_from_systemd()?;
        }
        if listeners.is_empty() {
            listeners.push(Listener::bind_fastcgi(DEFAULT_SOCKET)?);
        }
        Ok(listeners)
    }
}
