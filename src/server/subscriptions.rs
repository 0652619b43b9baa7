//! Notifies clients of changes: on a session's stream, or through `subscriptions/listen`.

use std::{collections::BTreeSet, ops::Not, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::broadcast::{Receiver, error::RecvError};

use super::{
    duplex::MAX_PENDING_REQUESTS, listeners::ServerEvent, peer::Peer, request_context::RequestContext, state::Server,
};
use crate::{
    catalog::{Error, messages::MessageSender},
    protocol::{error::RpcError, message::Id, reply::encode_change_notification},
};

const MAX_URI_BYTES: usize = 2048;
/// These need no stream of their own, but must leave a duplex session capacity for other requests.
const MAX_DUPLEX_LISTENERS: usize = MAX_PENDING_REQUESTS / 2;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NotificationFilter {
    #[serde(skip_serializing_if = "Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    resource_subscriptions: BTreeSet<String>,
}

/// A `subscriptions/listen` request.
type ListenRequest<'a> = (&'a Id, &'a NotificationFilter);

impl Server {
    /// Relays every list change, and the updates of the session's subscriptions, from the time of this call.
    pub fn relay_to_session(self: &Arc<Self>, peer: Peer) -> impl Future<Output = ()> + use<> {
        let (server, receiver) = (self.clone(), self.listeners.subscribe());
        async move { server.relay_changes(receiver, &peer, None).await }
    }

    async fn relay_changes(&self, mut receiver: Receiver<ServerEvent>, peer: &Peer, listen: Option<ListenRequest<'_>>) {
        let (listen_id, filter) = listen.unzip();
        while let Some(received) = peer.disconnect_token.run_until_cancelled(receiver.recv()).await {
            let (mut changes, has_lagged) = match received {
                Ok(change) => (vec![change], false),
                // The missed changes are unknown, so anything may have changed.
                Err(RecvError::Lagged(_)) => {
                    (vec![ServerEvent::Tools, ServerEvent::Prompts, ServerEvent::Resources], true)
                }
                Err(RecvError::Closed) => return,
            };
            if has_lagged || matches!(changes[0], ServerEvent::ResourceUpdated(_)) {
                let uris = self.get_subscriptions(peer, filter).await;
                changes.retain(|change| !matches!(change, ServerEvent::ResourceUpdated(uri) if !uris.contains(&**uri)));
                changes.extend(
                    uris.into_iter().filter(|_| has_lagged).map(|uri| ServerEvent::ResourceUpdated(uri.into())),
                );
            }
            for change in changes {
                let (method, params) = match change {
                    ServerEvent::Tools if filter.is_none_or(|filter| filter.tools_list_changed) => {
                        ("notifications/tools/list_changed", json!({}))
                    }
                    ServerEvent::Prompts if filter.is_none_or(|filter| filter.prompts_list_changed) => {
                        ("notifications/prompts/list_changed", json!({}))
                    }
                    ServerEvent::Resources if filter.is_none_or(|filter| filter.resources_list_changed) => {
                        ("notifications/resources/list_changed", json!({}))
                    }
                    ServerEvent::ResourceUpdated(uri) => ("notifications/resources/updated", json!({ "uri": uri })),
                    ServerEvent::StreamEnded(id) if peer.session.as_ref().is_some_and(|session| session.id == id) => {
                        return;
                    }
                    _ => continue,
                };
                peer.messages.send(encode_change_notification(method, params, listen_id)).await;
            }
        }
    }

    async fn get_subscriptions(&self, peer: &Peer, filter: Option<&NotificationFilter>) -> BTreeSet<String> {
        if let Some(filter) = filter {
            return filter.resource_subscriptions.clone();
        }
        let session = self.update_session(peer, |_| {}).await.ok().flatten();
        session.map(|session| session.subscriptions).unwrap_or_default()
    }
}

impl RequestContext<'_> {
    pub async fn listen_for_events(&mut self) -> Result<(), RpcError> {
        let mut filter = NotificationFilter::deserialize(Value::from(self.request.take_object("notifications")?))
            .map_err(|_| RpcError::invalid_params("params.notifications is not a valid filter."))?;
        let (limits, listeners) = (&self.snapshot.settings.limits, &self.server.listeners);
        if filter.resource_subscriptions.len() > limits.subscriptions {
            return Err(self.create_subscription_limit_error());
        }
        filter.resource_subscriptions.retain(|uri| self.can_subscribe(uri));
        // The request may stay open for days.
        (self.request.params, self.request_memory) = Default::default();

        let (id, messages) = (&self.request.id, &self.peer.messages);
        let encode_acknowledgement = |filter| {
            let params = json!({ "notifications": filter });
            encode_change_notification("notifications/subscriptions/acknowledged", params, Some(id))
        };
        let permits = match messages {
            MessageSender::Open(_) => listeners.duplex_listeners.try_acquire(MAX_DUPLEX_LISTENERS).map(|it| vec![it]),
            _ => listeners.try_acquire_listener(&self.peer.principal, limits).map(Vec::from),
        };
        if permits.is_some() && messages.try_open_stream() {
            let receiver = listeners.subscribe();
            messages.send(encode_acknowledgement(&filter)).await;
            self.server.relay_changes(receiver, self.peer, Some((id, &filter))).await;
        } else {
            // An empty acknowledgement lets a client continue, where an error might fail its whole connection.
            messages.send_without_permit(encode_acknowledgement(&NotificationFilter::default())).await;
        }
        self.result.end_subscription(id.clone());
        Ok(())
    }

    pub async fn set_subscription(&mut self, is_subscribed: bool) -> Result<(), RpcError> {
        let (uri, max_count) = (self.request.get_string("uri")?, self.snapshot.settings.limits.subscriptions);
        if is_subscribed && !self.can_subscribe(uri) {
            return Err(RpcError::resource_not_found(uri, self.client.revision));
        }
        let owned_uri = uri.to_owned();
        let update = self.server.update_session(self.peer, move |session| {
            if !is_subscribed {
                session.subscriptions.remove(&owned_uri);
            } else if session.subscriptions.len() < max_count {
                session.subscriptions.insert(owned_uri.clone());
            }
        });
        match update.await.map_err(Error::from_store_error)? {
            Some(session) if is_subscribed && !session.subscriptions.contains(uri) => {
                Err(self.create_subscription_limit_error())
            }
            Some(_) => Ok(()),
            None => {
                Err(RpcError::invalid_params("Subscriptions need a session. Send initialize, then its Mcp-Session-Id."))
            }
        }
    }

    fn can_subscribe(&self, uri: &str) -> bool {
        uri.len() <= MAX_URI_BYTES
            && self.snapshot.catalog.find_resource(uri).is_some_and(|(entry, _)| self.peer.principal.can_use(entry))
    }

    fn create_subscription_limit_error(&self) -> RpcError {
        let max_count = self.snapshot.settings.limits.subscriptions;
        RpcError::invalid_params(format!("At most {max_count} resources can be subscribed to at once."))
    }
}
