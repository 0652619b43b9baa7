//! How a client discovers the server and sets up its session.

use serde_json::{Value, json};

use super::{lists::LIST_TTL_MS, request_context::RequestContext, state::Server};
use crate::{
    auth::Principal,
    catalog::Error,
    config::Settings,
    protocol::{
        client::{Client, Level, get_declared_revision},
        error::RpcError,
        message::{Incoming, Request},
        reply::{Reply, ResultWriter},
        revision::Revision,
    },
    store::Session,
};

/// Returns the request if `incoming` opens a session. Each transport stores sessions in its own way.
pub fn find_initialize_request(incoming: &Incoming) -> Option<&Request> {
    let has_sessions = |name| Revision::from_name(name).is_some_and(|revision| !revision.is_stateless());
    let request = incoming.as_request()?;
    (request.method == "initialize" && get_declared_revision(request).is_none_or(has_sessions)).then_some(request)
}

impl Server {
    pub fn initialize_session(&self, request: &Request, principal: &Principal) -> (Reply, Option<Session>) {
        let revision = match request.get_string("protocolVersion") {
            Ok(requested) => Revision::negotiate(requested),
            Err(error) => return (Reply::from_error(Some(&request.id), &error, Revision::ASSUMED), None),
        };
        let client = Client::new(revision, request.params.get("capabilities").unwrap_or(&Value::Null));
        let settings = &self.get_snapshot().settings;
        let mut result = ResultWriter::new(&request.id, revision);
        result.write_field("protocolVersion", &revision).write_field("serverInfo", &settings.info);
        write_capabilities(settings, &mut result);
        (result.finish(&settings.info), Some(Session::new(principal.id.clone(), client)))
    }
}

/// Every capability is declared even while its list is empty, since a reload may fill it.
fn write_capabilities(settings: &Settings, result: &mut ResultWriter) {
    let capabilities = json!({
        "tools": { "listChanged": true },
        "resources": { "listChanged": true, "subscribe": true },
        "prompts": { "listChanged": true },
        "completions": {},
        "logging": {},
    });
    result.write_field("capabilities", &capabilities);
    if let Some(instructions) = &settings.instructions {
        result.write_field("instructions", instructions);
    }
}

impl RequestContext<'_> {
    pub fn discover_server(&mut self) {
        self.result.write_field("supportedVersions", &Revision::NEWEST_FIRST);
        write_capabilities(&self.snapshot.settings, &mut self.result);
        self.result.write_cache_hints(LIST_TTL_MS, self.peer.principal.is_anonymous());
    }

    pub async fn set_log_level(&mut self) -> Result<(), RpcError> {
        let level = Level::from_json(self.request.params.get("level").unwrap_or(&Value::Null))?;
        let update = self.server.update_session(self.peer, move |session| session.client.log_level = Some(level));
        Ok(update.await.map(drop).map_err(Error::from_store_error)?)
    }
}
