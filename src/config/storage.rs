//! Where state is stored: `state_dir`, and the `[store]` table.

use std::path::PathBuf;

use anyhow::Result;
use redis::IntoConnectionInfo;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{
    document::SpannedString,
    variables::{Variables, get_environment_variable},
};

const SESSIONS_VARIABLE: &str = "STDT_MCP_SESSION_DIR";

#[derive(Clone, PartialEq)]
pub enum Storage {
    Files { state: PathBuf, sessions: PathBuf },
    Redis(RedisAddress),
}

#[derive(Clone)]
pub struct RedisAddress {
    pub url: SecretString,
    pub prefix: String,
}

impl PartialEq for RedisAddress {
    fn eq(&self, other: &Self) -> bool {
        (self.url.expose_secret(), &self.prefix) == (other.url.expose_secret(), &other.prefix)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url`")]
pub(super) struct StoreTable {
    url: SpannedString,
    prefix: Option<SpannedString>,
}

impl Default for Storage {
    fn default() -> Self {
        Self::from_state_directory(Self::DEFAULT_STATE.into())
    }
}

impl Storage {
    const DEFAULT_STATE: &str = "var";

    pub fn from_state_directory(state: PathBuf) -> Self {
        let sessions =
            get_environment_variable(SESSIONS_VARIABLE).map_or_else(|| state.join("sessions"), PathBuf::from);
        Self::Files { state, sessions }
    }

    /// Returns the state directory first.
    pub fn list_directories(&self) -> Vec<&PathBuf> {
        if let Self::Files { state, sessions } = self { vec![state, sessions] } else { Vec::new() }
    }

    pub(super) fn from_config(
        state_dir: Option<SpannedString>,
        store: Option<StoreTable>,
        variables: &Variables,
    ) -> Result<Self> {
        let document = variables.document;
        let Some(store) = store else {
            let state = document.resolve_path(variables.interpolate_or(&state_dir, Self::DEFAULT_STATE)?);
            return Ok(match variables.get_file_variable(SESSIONS_VARIABLE) {
                Some(sessions) => Self::Files { state, sessions: document.resolve_path(sessions) },
                None => Self::from_state_directory(state),
            });
        };
        let url = variables.interpolate_secret(&store.url)?;
        if url.as_str().into_connection_info().is_err() {
            let hint =
                "write redis://HOST:PORT, rediss://:PASSWORD@HOST or redis+unix:///PATH; percent-encode a password";
            return Err(document.locate(&store.url).error(hint));
        }
        Ok(Self::Redis(RedisAddress { url: url.into(), prefix: variables.interpolate_or(&store.prefix, "mcpman")? }))
    }
}
