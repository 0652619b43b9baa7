//! Configures the `ureq` agent for one origin.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use rustls::pki_types::CertificateDer;
use ureq::{
    Agent,
    tls::{Certificate, RootCerts, TlsConfig},
    unversioned::transport::{Connector, RustlsConnector},
};
use url::{Origin, Url};

use super::{
    connection::PooledConnector,
    resolver::CachingResolver,
    roots::{load_system_roots, read_ca_file},
    socket::SocketConnector,
};
use crate::config::limits::Limits;

/// Also the maximum size of a response's header section.
const INPUT_BUFFER_BYTES: usize = 32 << 10;
/// The size of the output buffer, which must hold one line. Servers accept less.
pub const MAX_REQUEST_LINE_BYTES: usize = 16 << 10;

pub struct ClientSettings {
    pub origin: Origin,
    /// For a URL that an unauthenticated client chose: loopback and private addresses are rejected.
    pub is_public_only: bool,
    pub max_idle_connections: usize,
    custom_roots: Option<Vec<CertificateDer<'static>>>,
    is_tls: bool,
    connect_timeout: Duration,
    max_connection_age: Duration,
}

impl ClientSettings {
    pub fn new(url: &Url, limits: &Limits) -> Self {
        Self {
            origin: url.origin(),
            is_public_only: false,
            max_idle_connections: limits.upstream_connections,
            custom_roots: None,
            is_tls: url.scheme() == "https",
            connect_timeout: limits.connect_timeout.0,
            max_connection_age: limits.upstream_connection_age.0,
        }
    }

    /// Trusts the PEM certificates in `path` instead of the system's.
    pub fn load_ca_file(&mut self, path: &Path) -> Result<()> {
        self.custom_roots = Some(read_ca_file(path)?);
        Ok(())
    }

    fn load_roots(&self) -> Vec<CertificateDer<'static>> {
        match &self.custom_roots {
            Some(roots) => roots.clone(),
            None if self.is_tls => load_system_roots(),
            None => Vec::new(),
        }
    }

    pub(super) fn build_agent(&self) -> Agent {
        let roots = self.load_roots().iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::Specific(Arc::new(roots)))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            // A redirect or a proxy variable would send the credential to a host that the operator did not name.
            .max_redirects(0)
            .proxy(None)
            .http_status_as_error(false)
            .user_agent(concat!("mcpman/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(self.connect_timeout))
            .timeout_connect(Some(self.connect_timeout))
            .max_idle_connections(self.max_idle_connections)
            .max_idle_connections_per_host(self.max_idle_connections)
            .max_idle_age(self.max_connection_age)
            .max_response_header_size(INPUT_BUFFER_BYTES - 1)
            .input_buffer_size(INPUT_BUFFER_BYTES)
            .output_buffer_size(MAX_REQUEST_LINE_BYTES);
        let connector = SocketConnector
            .chain(RustlsConnector::default())
            .chain(PooledConnector { max_age: self.max_connection_age });
        let resolver = CachingResolver::new(self.max_connection_age / 2, self.is_public_only);
        Agent::with_parts(config.build(), connector, resolver)
    }
}
