//! The settings of a running server, apart from its catalog.

use serde::{Deserialize, Serialize};
use url::{Host, Origin, Url};

use super::limits::Limits;

#[derive(Clone, Default)]
pub struct Settings {
    pub info: ServerInfo,
    pub instructions: Option<String>,
    pub public_url: Option<Url>,
    /// `server.changes`
    pub lists_changes: bool,
    pub anonymous: bool,
    pub origins: Vec<Origin>,
    pub limits: Limits,
}

impl Settings {
    /// Has no trailing slash, so the root is the empty path.
    pub fn get_endpoint_path(&self) -> &str {
        self.public_url.as_ref().map_or("/mcp", |url| url.path().trim_end_matches('/'))
    }
}

#[derive(Clone, Default, Serialize)]
pub struct ServerInfo {
    pub name: String,
    pub version: String,
}

/// How a client learns which tools there are.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Discovery {
    #[default]
    List,
    Search,
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
