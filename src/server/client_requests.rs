//! The server's requests to a client that has a session, and the routing of its responses.
//!
//! Behind a load balancer a response may reach another daemon, which passes it on through the store.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::peer::Peer;
use crate::{
    catalog::{Error, Input, messages::MessageSender},
    protocol::{
        message::Id,
        reply::{encode_notification, encode_request},
        truncate_text,
    },
    runtime::run_on_thread,
    store::{RecordKind, Records},
};

/// A file store has no way to notify another daemon.
const STORE_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A JSON-RPC result or error.
type ClientResponse = Result<Value, Value>;

struct Waiter {
    caller_id: Arc<str>,
    sender: oneshot::Sender<ClientResponse>,
}

/// By request id.
#[derive(Default)]
pub struct PendingClientRequests(Mutex<HashMap<String, Waiter>>);

#[derive(Serialize, Deserialize)]
struct StoredRequest {
    #[serde(rename = "caller")]
    caller_id: Arc<str>,
    #[serde(rename = "answer")]
    response: Option<ClientResponse>,
}

/// If it is dropped before the response arrives, the client is told to close its dialog.
struct PendingRequest<'a> {
    requests: &'a PendingClientRequests,
    id: &'a str,
    messages: &'a MessageSender,
    is_outstanding: bool,
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        self.requests.0.lock().remove(self.id);
        if self.is_outstanding {
            self.messages.try_send(encode_notification("notifications/cancelled", json!({ "requestId": self.id })));
        }
    }
}

impl PendingClientRequests {
    /// Waits for the response. `expires` is when the stored copy of the request may be deleted.
    pub async fn send_request(
        &self,
        peer: &Peer,
        input: Input,
        expires: u64,
        records: Records,
    ) -> Result<Value, Error> {
        let (messages, caller_id) = (&peer.messages, peer.principal.id.clone());
        if !messages.try_open_stream() {
            return Err(Error::new(
                "This call needs input from the client, but limits.streams is reached, or the client does not accept \
                 text/event-stream. Retry in 10 s.",
            ));
        }
        let (id, (sender, receiver)) = (format!("{expires}.{}", Uuid::new_v4()), oneshot::channel());
        self.0.lock().insert(id.clone(), Waiter { caller_id: caller_id.clone(), sender });
        let mut pending = PendingRequest { requests: self, id: &id, messages, is_outstanding: false };
        let may_reach_other_daemon = matches!(messages, MessageSender::OnDemand(..));
        if may_reach_other_daemon {
            let (records, id, stored) = (records.clone(), id.clone(), StoredRequest { caller_id, response: None });
            let created = run_on_thread(move || records.create(RecordKind::Ephemeral, &id, &stored));
            created.await.map_err(Error::from_store_error)?;
        }
        pending.is_outstanding = messages.send(encode_request(&id, input.get_method(), &input.params)).await;
        let response = tokio::select! {
            response = receiver => response.unwrap_or(Err(Value::Null)),
            response = poll_stored_response(&id, &records), if may_reach_other_daemon => response,
        };
        pending.is_outstanding = false;
        response.map_err(|error| {
            let reason = truncate_text(error["message"].as_str().unwrap_or("no reason given"), 200);
            Error::new(format!("The client refused {}: {reason}", input.get_method()))
        })
    }

    /// Only the caller who was sent a request can respond to it.
    pub async fn deliver_response(
        &self,
        peer: &Peer,
        id: &Id,
        response: ClientResponse,
        records: Records,
    ) -> io::Result<()> {
        let (id, caller_id) = (id.as_json().trim_matches('"').to_owned(), peer.principal.id.clone());
        {
            let mut waiters = self.0.lock();
            if waiters.get(&id).is_some_and(|waiter| waiter.caller_id == caller_id) {
                waiters.remove(&id).map(|waiter| waiter.sender.send(response));
                return Ok(());
            }
        }
        let store_response = move |stored: &mut Option<StoredRequest>| {
            if let Some(stored) = stored.as_mut().filter(|stored| stored.caller_id == caller_id) {
                stored.response.get_or_insert_with(|| response.clone());
            }
        };
        run_on_thread(move || records.update(RecordKind::Ephemeral, &id, store_response)).await
    }
}

async fn poll_stored_response(id: &str, records: &Records) -> ClientResponse {
    let take_response =
        |stored: &mut Option<StoredRequest>| stored.take_if(|stored| stored.response.is_some())?.response;
    loop {
        tokio::time::sleep(STORE_POLL_INTERVAL).await;
        let (records, id) = (records.clone(), id.to_owned());
        if let Ok(Some(response)) =
            run_on_thread(move || records.update(RecordKind::Ephemeral, &id, take_response)).await
        {
            return response;
        }
    }
}
