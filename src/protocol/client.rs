//! What a client has said about itself: in `initialize`, or in each request's `_meta`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{error::RpcError, message::Request, revision::Revision};

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";

/// The severity of a log message for the client, least severe first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl Level {
    pub(crate) fn from_json(value: &Value) -> Result<Self, RpcError> {
        Self::deserialize(value).map_err(|_| {
            RpcError::invalid_params(
                "The log level must be debug, info, notice, warning, error, critical, alert or emergency.",
            )
        })
    }
}

/// The kinds of input that a client can be asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capabilities {
    pub elicitation: bool,
    pub sampling: bool,
    pub roots: bool,
}

impl Capabilities {
    pub fn from_json(declared: &Value, revision: Revision) -> Self {
        let has = |name| !declared[name].is_null();
        // A client that lists no elicitation modes supports forms.
        let forms = declared["elicitation"]["url"].is_null() || !declared["elicitation"]["form"].is_null();
        Self {
            elicitation: has("elicitation") && forms && revision.has_elicitation(),
            sampling: has("sampling"),
            roots: has("roots"),
        }
    }

    pub fn to_json(self) -> Value {
        let all = [("elicitation", self.elicitation), ("sampling", self.sampling), ("roots", self.roots)];
        all.into_iter().filter(|(_, declared)| *declared).map(|(name, _)| (name, json!({}))).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Client {
    pub revision: Revision,
    pub capabilities: Capabilities,
    /// The minimum level of the log messages that it accepts, if it accepts any.
    pub log_level: Option<Level>,
}

impl Client {
    pub fn new(revision: Revision, declared: &Value) -> Self {
        Self { revision, capabilities: Capabilities::from_json(declared, revision), log_level: Some(Level::Info) }
    }

    /// Returns the client that sent `request`. `known` is what the session or the HTTP headers say.
    pub fn from_request(request: &Request, known: Self) -> Result<Self, RpcError> {
        let revision = match request.get_meta(VERSION_KEY) {
            Some(name) => {
                let name = name.as_str().ok_or_else(|| RpcError::missing_meta(VERSION_KEY))?;
                Revision::from_name(name).ok_or_else(|| RpcError::unsupported_revision(name))?
            }
            None if known.revision.is_stateless() || request.method == "server/discover" => {
                return Err(RpcError::missing_meta(VERSION_KEY));
            }
            None => return Ok(known),
        };
        if !revision.is_stateless() {
            return Ok(Self { revision, ..known });
        }
        let declared = request.get_meta(CAPABILITIES_KEY).filter(|declared| declared.is_object());
        let declared = declared.ok_or_else(|| RpcError::missing_meta(CAPABILITIES_KEY))?;
        let log_level = request.get_meta(LOG_LEVEL_KEY).map(Level::from_json).transpose()?;
        Ok(Self { log_level, ..Self::new(revision, declared) })
    }
}

/// Returns the revision that a request declares in its own body, if any.
pub fn get_declared_revision(request: &Request) -> Option<&str> {
    request.get_meta(VERSION_KEY)?.as_str()
}
