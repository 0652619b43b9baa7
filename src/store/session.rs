//! A session, and its serialized form.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::protocol::{
    client::{Client, Level},
    revision::Revision,
};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(Uuid);

impl SessionId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// Accepts only a hyphenated UUID, in either case, so an id is always a safe file name.
    pub fn parse(text: &[u8]) -> Option<Self> {
        Uuid::try_parse_ascii(text).ok().filter(|_| text.len() == uuid::fmt::Hyphenated::LENGTH).map(Self)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    /// The id of the principal that owns it. `None` for a session of the PHP pool that no caller has presented yet.
    pub owner: Option<Arc<str>>,
    pub client: Client,
    pub subscriptions: BTreeSet<String>,
}

/// The PHP SDK's files have only `protocol_version` and `client_capabilities` of these.
#[derive(Serialize, Deserialize)]
struct SessionFile {
    format: Option<u32>,
    owner: Option<Arc<str>>,
    protocol_version: String,
    #[serde(default)]
    client_capabilities: Value,
    log_level: Option<Level>,
    #[serde(default)]
    subscriptions: BTreeSet<String>,
}

impl Session {
    pub fn new(owner: Arc<str>, client: Client) -> Self {
        Self { owner: Some(owner), client, subscriptions: BTreeSet::new() }
    }

    pub(super) fn from_json(contents: &[u8]) -> Option<Self> {
        let file: SessionFile = serde_json::from_slice(contents).ok()?;
        let owner = match file.format {
            None => None,
            Some(FORMAT_VERSION) => Some(file.owner?),
            Some(_) => return None,
        };
        let mut client = Client::new(Revision::negotiate(&file.protocol_version), &file.client_capabilities);
        client.log_level = file.log_level.or(client.log_level);
        Some(Self { owner, client, subscriptions: file.subscriptions })
    }

    pub(super) fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&SessionFile {
            format: Some(FORMAT_VERSION),
            owner: self.owner.clone(),
            protocol_version: self.client.revision.as_str().into(),
            client_capabilities: self.client.capabilities.to_json(),
            log_level: self.client.log_level,
            subscriptions: self.subscriptions.clone(),
        })
    }
}
