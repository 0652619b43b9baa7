//! A session on one connection that carries messages both ways: stdio, or the HTTP+SSE transport.

use std::{pin::pin, sync::Arc};

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    decode::DecodedRequest,
    handshake::find_initialize_request,
    peer::{Peer, SessionHandle},
    state::Server,
};
use crate::{
    auth::Principal,
    catalog::messages::MessageSender,
    protocol::{client::Client, revision::Revision},
    store::{Session, SessionId},
};

/// Applies backpressure to a client that sends but does not read.
pub(super) const MAX_PENDING_REQUESTS: usize = 256;

impl Server {
    /// Ends when `requests` does or shutdown begins, once every request has its response.
    pub async fn serve_duplex_session(
        self: &Arc<Self>,
        principal: Arc<Principal>,
        requests: impl Stream<Item = DecodedRequest>,
        messages: MessageSender,
    ) {
        let session = Session::new(principal.id.clone(), Client::new(Revision::ASSUMED, &Value::Null));
        let session = Arc::new(Mutex::new(session));
        let handle = SessionHandle { id: SessionId::random(), local_state: Some(session.clone()) };
        let disconnect_token = self.shutdown_token.child_token();
        let create_peer = || Peer {
            principal: principal.clone(),
            client: session.lock().client,
            session: Some(handle.clone()),
            messages: messages.clone(),
            disconnect_token: disconnect_token.clone(),
        };
        let mut requests = pin!(requests.take_until(self.shutdown_token.cancelled()));
        let mut pending = FuturesUnordered::<BoxFuture<()>>::new();
        let mut is_relaying = false;
        loop {
            // Each message is polled once before the next is read, so that their effects stay in order.
            let decoded = tokio::select! {
                biased;
                Some(()) = pending.next() => continue,
                decoded = requests.next(), if pending.len() < MAX_PENDING_REQUESTS => decoded,
            };
            let Some(decoded) = decoded else { break };
            let Some(request) = find_initialize_request(&decoded.incoming) else {
                let peer = create_peer();
                let respond = async move {
                    if let Some(reply) = self.handle_incoming(decoded, &peer).await {
                        peer.messages.send(reply.json).await;
                    }
                };
                let mut respond = respond.boxed();
                if futures_util::future::poll_immediate(&mut respond).await.is_none() {
                    pending.push(respond);
                }
                continue;
            };
            let (reply, new_session) = self.initialize_session(request, &principal);
            pending.push(messages.send(reply.json).map(drop).boxed());
            if let Some(new_session) = new_session {
                *session.lock() = new_session;
                if !std::mem::replace(&mut is_relaying, true) {
                    pending.push(self.relay_to_session(create_peer()).boxed());
                }
            }
        }
        disconnect_token.cancel();
        pending.count().await;
    }
}
