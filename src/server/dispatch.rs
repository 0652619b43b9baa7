//! Routes each message to its method.

use futures_util::{StreamExt, stream};

use super::{
    decode::{DecodedRequest, get_max_batch_response_size},
    peer::Peer,
    request_context::RequestContext,
    state::Server,
};
use crate::{
    catalog::EntryKind,
    protocol::{
        client::Client,
        error::RpcError,
        message::{Incoming, Message, Request},
        reply::{Reply, ResultWriter},
    },
    runtime::MemoryPermit,
};

/// So that one batch cannot take all of `limits.calls`.
const MAX_CONCURRENT_BATCH_CALLS: usize = 16;
/// A response up to this size is never omitted from a batch.
const MIN_OMITTED_RESPONSE_BYTES: usize = 4096;

impl Server {
    /// Returns `None` if there is nothing to send: for notifications, responses and cancelled requests.
    pub async fn handle_incoming(
        &self,
        DecodedRequest { incoming, memory }: DecodedRequest,
        peer: &Peer,
    ) -> Option<Reply> {
        match incoming {
            Incoming::Single(message) => self.handle_message(message, memory, peer).await,
            Incoming::Batch(_) if !peer.client.revision.has_batches() => {
                let error =
                    RpcError::invalid_request("Only revision 2025-03-26 has batches. Send each message by itself.");
                Some(Reply::from_error(None, &error, peer.client.revision))
            }
            Incoming::Batch(messages) => {
                let reply = Box::pin(self.handle_batch(messages, peer)).await?;
                Some(Reply { json: memory.attach_to(reply.json), ..reply })
            }
        }
    }

    async fn handle_batch(&self, messages: Vec<Message>, peer: &Peer) -> Option<Reply> {
        let max_size = get_max_batch_response_size(&self.get_snapshot().settings.limits);
        let handle = |(index, message): (usize, Message)| async move {
            let id = if let Message::Request(request) = &message { Some(request.id.clone()) } else { None };
            (index, id, self.handle_message(message, MemoryPermit::default(), peer).await)
        };
        let calls: Vec<_> = messages.into_iter().enumerate().map(handle).collect();
        // In order of completion, because a finished call holds memory that an earlier one may be waiting for.
        let mut finished_calls = stream::iter(calls).buffer_unordered(MAX_CONCURRENT_BATCH_CALLS);
        let (mut responses, mut total_bytes) = (Vec::new(), 0);
        while let Some((index, id, reply)) = finished_calls.next().await {
            let Some(Reply { mut json, .. }) = reply else { continue };
            if json.len() > MIN_OMITTED_RESPONSE_BYTES && total_bytes + json.len() > max_size.0 {
                let error = RpcError::internal(format!(
                    "The request ran, but its result is omitted because the batch's response would exceed {max_size}. \
                     Requests with large results must be sent outside a batch."
                ));
                json = Reply::from_error(id.as_ref(), &error, peer.client.revision).json;
            }
            total_bytes += json.len();
            // The copy is covered by the batch's reservation, and releases the call's.
            responses.push((index, json.to_vec()));
        }
        responses.sort_by_key(|(index, _)| *index);
        Reply::from_batch(responses.into_iter().map(|(_, json)| json))
    }

    async fn handle_message(&self, message: Message, memory: MemoryPermit, peer: &Peer) -> Option<Reply> {
        let revision = peer.client.revision;
        match message {
            Message::Request(request) => {
                let (id, session_id) = (request.id.clone(), peer.session.as_ref().map(|session| session.id));
                let result =
                    self.in_flight.run_cancellable(session_id, &id, self.handle_request(request, memory, peer));
                return Some(result.await?.unwrap_or_else(|error| Reply::from_error(Some(&id), &error, revision)));
            }
            Message::Invalid { id, error } => return Some(Reply::from_error(id.as_ref(), &error, revision)),
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                if let Some((session, request_id)) = peer.session.as_ref().zip(params.get("requestId")) {
                    self.in_flight.cancel_request(session.id, request_id);
                }
            }
            Message::Response { id, outcome } => {
                let delivery = self.client_requests.deliver_response(peer, &id, outcome, self.get_records());
                _ = Box::pin(delivery)
                    .await
                    .inspect_err(|error| log::error!("cannot store a client's response: {error}"));
            }
            Message::Notification { .. } | Message::Ignored => {}
        }
        None
    }

    async fn handle_request(&self, request: Request, memory: MemoryPermit, peer: &Peer) -> Result<Reply, RpcError> {
        let (client, snapshot) = (Client::from_request(&request, peer.client)?, self.get_snapshot());
        let mut context = RequestContext {
            server: self,
            snapshot: &snapshot,
            peer,
            client,
            result: ResultWriter::new(&request.id, client.revision),
            request,
            request_memory: memory,
            response_memory: MemoryPermit::default(),
        };
        let method = context.request.method.as_str();
        // Boxing the long methods keeps this future small, which matters because every request moves it.
        match if client.revision.has_method(method) { method } else { "" } {
            "ping" => {}
            "server/discover" => context.discover_server(),
            "tools/list" => context.list_entries(EntryKind::Tool, "tools").await?,
            "prompts/list" => context.list_entries(EntryKind::Prompt, "prompts").await?,
            "resources/list" => context.list_entries(EntryKind::Resource, "resources").await?,
            "resources/templates/list" => {
                context.list_entries(EntryKind::ResourceTemplate, "resourceTemplates").await?
            }
            "completion/complete" => context.complete_argument()?,
            "tools/call" => Box::pin(context.call_tool()).await?,
            "prompts/get" => Box::pin(context.get_prompt()).await?,
            "resources/read" => Box::pin(context.read_resource()).await?,
            "logging/setLevel" => Box::pin(context.set_log_level()).await?,
            "resources/subscribe" => Box::pin(context.set_subscription(true)).await?,
            "resources/unsubscribe" => Box::pin(context.set_subscription(false)).await?,
            "subscriptions/listen" => Box::pin(context.listen_for_events()).await?,
            "initialize" => return Err(RpcError::invalid_request("initialize cannot be part of a batch.")),
            _ => return Err(RpcError::unknown_method(method, client.revision)),
        }
        let reply = context.result.finish(&snapshot.settings.info);
        Ok(Reply { json: context.response_memory.attach_to(reply.json), ..reply })
    }
}
