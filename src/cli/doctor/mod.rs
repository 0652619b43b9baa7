//! `mcpman doctor`

mod machine;
mod report;
mod request;
mod sign_in;
mod web;

use std::path::Path;

use anyhow::Result;
use clap::Args;
use url::Url;

use self::report::Report;
pub use self::{machine::run_as_user, web::reaches_mcpman};
use super::config_flag::ConfigFlag;
use crate::daemon::{
    build::{ServerBuild, build_server},
    privileges::SERVICE_USER,
};

const WEB_SERVER_USER: &str = "www-data";

#[derive(Args)]
pub struct Doctor {
    /// The address that clients use, such as https://example.com/mcp [default: `url` under [server]]
    url: Option<Url>,
    /// A FastCGI listener of the daemon [default: those of mcpman.socket, else /run/php/mcpman.sock]
    #[arg(long, value_name = "PATH|HOST:PORT")]
    socket: Vec<String>,
    /// Skip the socket check, for a daemon that has only --http
    #[arg(long, conflicts_with = "socket")]
    no_socket: bool,
    #[command(flatten)]
    config: ConfigFlag,
}

/// Runs every check of the service that `config_file` configures.
pub fn check_installation(config_file: &Path, url: &Url) -> Result<()> {
    let config = ConfigFlag { config: Some(config_file.into()) };
    Doctor { url: Some(url.clone()), socket: Vec::new(), no_socket: false, config }.run()
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let mut report = Report::default();
        let loaded = run_as_user(SERVICE_USER, || {
            let document = self.config.load_document()?;
            let built = build_server(&document)?;
            Ok((format!("{}: {}", document.get_name(), built.summarize_catalog()), built))
        });
        let (summary, ServerBuild { snapshot, storage, sources, .. }) = match loaded {
            Ok(loaded) => loaded,
            Err(error) => {
                report.record_check("configuration", Err(error));
                return report.into_result();
            }
        };
        report.record_check("configuration", Ok(summary));
        report.record_check("state", run_as_user(SERVICE_USER, || machine::check_state(&storage)));
        if !self.no_socket {
            let endpoint_path = snapshot.settings.get_endpoint_path();
            for address in if self.socket.is_empty() { machine::list_service_addresses() } else { self.socket } {
                let check_socket = || machine::check_socket(&address, endpoint_path);
                report.record_check("socket", run_as_user(WEB_SERVER_USER, check_socket));
            }
        }
        match self.url.or(snapshot.settings.public_url.clone()) {
            Some(url) => web::run_checks(&url, &snapshot, &storage, &mut report),
            None => report.record_skip("web server", "pass its URL: mcpman doctor https://HOST/mcp"),
        }
        if snapshot.authority.is_none() {
            let consequence = "claude.ai and ChatGPT cannot connect, and other clients need a token. To enable it, run \
                               `mcpman setup https://HOST`, or set an https:// `url` under [server]";
            report.record_disabled("OAuth", consequence);
        }
        if let Some(site) = snapshot.get_issuer().and_then(|issuer| issuer.site.as_ref()) {
            report.record_check("sign-in", sign_in::check_sign_in(&site.settings.home));
        }
        for (name, source) in &sources {
            let check_source = || source.check_health();
            report.record_check(&format!("source {name}"), run_as_user(SERVICE_USER, check_source));
        }
        report.into_result()
    }
}
