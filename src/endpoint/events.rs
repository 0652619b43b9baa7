//! Responses that are sent in parts: server-sent events, and JSON that is kept alive with white space.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::BoxFuture, stream};
use http::{HeaderValue, StatusCode, header, request::Parts};
use tokio::time::sleep;

use super::{
    request::AuthenticatedRequest,
    response::{Body, Response, build_response},
    state::Endpoint,
};
use crate::{catalog::messages::MessageReceiver, protocol::reply::Reply, runtime::SMALL_BUFFER_BYTES};

/// Long enough for the TCP reset of a disconnected client to reach Apache.
const HEARTBEAT_SECOND_WRITE_DELAY: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq)]
pub enum StreamFormat {
    Events,
    /// Has only the final response.
    Json,
}

impl StreamFormat {
    /// `*/*` does not select events: curl sends it, and its user expects plain JSON.
    pub fn negotiate(head: &Parts) -> Self {
        let mut accepted = head.headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let is_event_stream = |media_type: &str| media_type.trim().eq_ignore_ascii_case("text/event-stream");
        if accepted.any(|list| list.split([',', ';']).any(is_event_stream)) { Self::Events } else { Self::Json }
    }

    pub fn encode_heartbeat(self) -> Vec<Bytes> {
        vec![Bytes::from_static(if self == Self::Events { b":\n\n" } else { b"\n" })]
    }

    pub fn encode_message(self, json: Bytes) -> Vec<Bytes> {
        if self == Self::Events { encode_event("message", json) } else { vec![json] }
    }
}

/// Large data is not copied, so that it stays within its memory reservation.
pub fn encode_event(name: &str, data: Bytes) -> Vec<Bytes> {
    let is_small = data.len() <= SMALL_BUFFER_BYTES;
    let parts = vec![format!("event: {name}\ndata: ").into(), data, Bytes::from_static(b"\n\n")];
    if is_small { vec![parts.concat().into()] } else { parts }
}

pub enum StreamItem {
    Message(Bytes),
    Finished(Option<Reply>),
}

/// A request in progress, and the messages that precede its response.
pub struct ResponseStream {
    handler: Option<BoxFuture<'static, Option<Reply>>>,
    reply: Option<Reply>,
    receiver: MessageReceiver,
}

impl ResponseStream {
    pub fn new(handler: BoxFuture<'static, Option<Reply>>, receiver: MessageReceiver) -> Self {
        Self { handler: Some(handler), reply: None, receiver }
    }

    /// This is cancel safe.
    pub async fn next_item(&mut self) -> StreamItem {
        if let Some(handler) = &mut self.handler {
            tokio::select! {
                biased;
                reply = handler => (self.handler, self.reply) = (None, reply),
                Some(message) = self.receiver.messages.recv() => return StreamItem::Message(message),
            }
        }
        self.receiver.messages.try_recv().map_or_else(|_| StreamItem::Finished(self.reply.take()), StreamItem::Message)
    }
}

impl Endpoint {
    /// Apache holds back the headers until the body's first byte, so there are always `first_parts`.
    pub(super) fn build_stream_response(
        self: &Arc<Self>,
        request: &AuthenticatedRequest,
        format: StreamFormat,
        first_parts: Vec<Bytes>,
        items: ResponseStream,
    ) -> Response {
        let interval = self.server.get_snapshot().settings.limits.heartbeat.0;
        // Apache reveals a disconnected client only after a second write, so each heartbeat is two.
        let second_delay = HEARTBEAT_SECOND_WRITE_DELAY.min(interval / 2);
        let initial_state = Some((self.clone(), request.clone(), items, false));
        let later_parts = stream::unfold(initial_state, move |state| async move {
            let (endpoint, request, mut items, is_second_write) = state?;
            let (parts, is_second_write) = tokio::select! {
                item = items.next_item() => match item {
                    StreamItem::Message(message) => (format.encode_message(message), false),
                    StreamItem::Finished(reply) => return Some((format.encode_message(reply?.json), None)),
                },
                () = sleep(if is_second_write { second_delay } else { interval - second_delay }) => {
                    (format.encode_heartbeat(), !is_second_write)
                }
            };
            let is_authenticated = endpoint.is_still_authenticated(&request).await;
            is_authenticated.then_some((parts, Some((endpoint, request, items, is_second_write))))
        });
        let body = Body::Stream(stream::iter([first_parts]).chain(later_parts).flat_map(stream::iter).boxed());
        let content_type = if format == StreamFormat::Events { "text/event-stream" } else { "application/json" };
        let mut response = build_response(StatusCode::OK, content_type, body);
        response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }
}
