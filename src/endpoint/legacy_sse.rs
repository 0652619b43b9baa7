//! The HTTP+SSE transport of 2024-11-05: a GET carries the server's messages, and POSTs carry the client's.

use std::sync::Arc;

use futures_util::{FutureExt, stream};
use http::{Method, StatusCode, request::Parts};
use tokio::sync::mpsc;

use super::{
    events::{ResponseStream, StreamFormat, encode_event},
    request::AuthenticatedRequest,
    response::{HttpError, Response, build_empty_response, build_rpc_response},
    state::{Endpoint, LegacySseSession},
};
use crate::{
    catalog::messages::open_channel,
    protocol::{
        message::{Incoming, Message},
        reply::Reply,
        revision::Revision,
    },
    server::RequestBody,
    store::SessionId,
};

impl Endpoint {
    pub(super) async fn serve_legacy_sse(
        self: &Arc<Self>,
        request: &AuthenticatedRequest,
        head: &Parts,
        body: RequestBody,
    ) -> Result<Response, HttpError> {
        match (&head.method, head.uri.query().and_then(|query| query.strip_prefix("session="))) {
            (&Method::GET, _) => self.open_legacy_session(request),
            (&Method::POST, Some(id)) => self.forward_to_legacy_session(id, request, body).await,
            // Clients try Streamable HTTP first, and fall back on this status.
            _ => Err(HttpError::method_not_allowed(
                "This is the HTTP+SSE transport, which starts with a GET.",
                "GET, OPTIONS",
            )),
        }
    }

    fn open_legacy_session(self: &Arc<Self>, request: &AuthenticatedRequest) -> Result<Response, HttpError> {
        let (server, principal, id) = (self.server.clone(), request.principal.clone(), SessionId::random());
        let settings = &server.get_snapshot().settings;
        let permits = server.listeners.try_open_session_stream(id, &principal, &settings.limits);
        let permits = permits.ok_or(HttpError::unavailable(
            "No stream is available. Try again later, or use Streamable HTTP, which needs none.",
        ))?;
        let ((requests, mut request_receiver), (messages, message_receiver)) = (mpsc::channel(1), open_channel());
        let mut sessions = self.legacy_sse_sessions.lock();
        sessions.retain(|_, session| !session.requests.is_closed());
        sessions.insert(id, LegacySseSession { caller_id: principal.id.clone(), requests });

        let session = async move {
            let _permits = permits;
            let requests = stream::poll_fn(|context| request_receiver.poll_recv(context));
            server.serve_duplex_session(principal, requests, messages).await;
            None
        };
        let first_event = encode_event("endpoint", format!("{}/sse?session={id}", settings.get_endpoint_path()).into());
        let items = ResponseStream::new(session.boxed(), message_receiver);
        Ok(self.build_stream_response(request, StreamFormat::Events, first_event, items))
    }

    async fn forward_to_legacy_session(
        &self,
        id: &str,
        request: &AuthenticatedRequest,
        body: RequestBody,
    ) -> Result<Response, HttpError> {
        let not_found =
            || HttpError::new(StatusCode::NOT_FOUND, "That stream is unknown or has ended. Open another with GET.");
        let session = SessionId::parse(id.as_bytes()).and_then(|id| self.legacy_sse_sessions.lock().get(&id).cloned());
        let session = session.filter(|session| session.caller_id == request.principal.id).ok_or_else(not_found)?;
        let limits = &self.server.get_snapshot().settings.limits;
        let decoded = self.server.decode_request(&session.caller_id, body, limits).await;
        if let Incoming::Single(Message::Invalid { id, error }) = &decoded.incoming {
            return Ok(build_rpc_response(Reply::from_error(id.as_ref(), error, Revision::ASSUMED)));
        }
        session.requests.send_timeout(decoded, limits.client_timeout.0).await.map_err(|_| not_found())?;
        Ok(build_empty_response(StatusCode::ACCEPTED))
    }
}
