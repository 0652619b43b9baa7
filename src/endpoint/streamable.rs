//! Streamable HTTP: sessions and header checks, then a JSON response or a stream.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use http::{HeaderName, HeaderValue, Method, StatusCode, header, request::Parts};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    challenge::challenge_for_scope,
    events::{ResponseStream, StreamFormat, StreamItem},
    request::AuthenticatedRequest,
    response::{HttpError, Response, build_empty_response, build_rpc_response},
    state::Endpoint,
};
use crate::{
    auth::{AuthMethod, Principal},
    catalog::{
        Entry, EntryKind,
        messages::{MessageSender, open_channel, open_on_demand_channel},
    },
    config::limits::Limits,
    execution::ConfigSnapshot,
    protocol::{
        client::{Client, get_declared_revision},
        error::RpcError,
        message::{Incoming, Request},
        mirror::{self, VERSION_HEADER},
        reply::Reply,
        revision::Revision,
    },
    server::{DecodedRequest, Peer, RequestBody, ServerEvent, SessionHandle, find_initialize_request},
    store::{Session, SessionId},
};

const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
const ALLOWED_METHODS: &str = "GET, POST, DELETE, OPTIONS";
/// nginx abandons a silent request after 60 s and Apache after 300 s. One that may take longer than this gets heartbeats.
const MAX_SILENT_DURATION: Duration = Duration::from_secs(30);

impl Endpoint {
    pub(super) async fn serve_streamable_http(
        self: &Arc<Self>,
        authenticated: &AuthenticatedRequest,
        head: &Parts,
        body: RequestBody,
    ) -> Result<Response, HttpError> {
        let (snapshot, principal) = (self.server.get_snapshot(), &authenticated.principal);
        let limits = &snapshot.settings.limits;
        let decoded = match head.method {
            Method::POST => Some(self.server.decode_request(&principal.id, body, limits).await),
            _ => None,
        };
        let incoming = decoded.as_ref().map(|decoded| &decoded.incoming);
        if let Some(request) = incoming.and_then(find_initialize_request) {
            return Box::pin(self.create_session(request, principal, limits)).await;
        }
        let request = incoming.and_then(Incoming::as_request);
        let tool = request.and_then(|request| find_called_tool(request, &snapshot));
        // A client mirrors only the arguments of the tool that it calls directly.
        let is_called_directly = |tool: &Entry| request.is_some_and(|request| request.params["name"] == *tool.name);
        let mirrored_tool = tool.filter(|tool| principal.can_use(tool) && is_called_directly(tool));
        let revision = match check_headers(head, request, mirrored_tool) {
            Ok(revision) => revision,
            Err(error) => {
                let id = request.map(|request| &request.id);
                return Ok(build_rpc_response(Reply::from_error(id, &error, Revision::NEWEST_FIRST[0])));
            }
        };
        if tool.is_some_and(|tool| needs_write_scope(tool, principal)) {
            return Err(challenge_for_scope(&snapshot, true));
        }
        let session = if revision.is_stateless() { None } else { self.find_session(head, principal, limits).await? };
        let session_id = session.as_ref().map(|(id, _)| *id);
        let peer = Peer {
            principal: principal.clone(),
            client: session.map_or_else(|| Client::new(revision, &Value::Null), |(_, session)| session.client),
            session: session_id.map(SessionHandle::new_stored),
            messages: MessageSender::Closed,
            disconnect_token: self.server.shutdown_token.clone(),
        };
        let mut response = match (decoded, &head.method, session_id) {
            (Some(decoded), ..) => self.handle_post(decoded, tool, peer, authenticated, head, limits).await,
            (_, &Method::GET, Some(id)) if StreamFormat::negotiate(head) == StreamFormat::Events => {
                self.open_session_stream(id, peer, authenticated, limits)?
            }
            (_, &Method::DELETE, Some(id)) => {
                Box::pin(self.get_store().sessions.end_session(id)).await?;
                self.server.listeners.broadcast_event(ServerEvent::StreamEnded(id));
                build_empty_response(StatusCode::OK)
            }
            (_, &Method::DELETE, None) if !revision.is_stateless() => {
                let message = "DELETE ends a session, so it needs an Mcp-Session-Id.";
                return Err(HttpError::new(StatusCode::BAD_REQUEST, message));
            }
            _ => {
                let message = "Send MCP messages by POST. GET needs a session and Accept: text/event-stream.";
                return Err(HttpError::method_not_allowed(message, ALLOWED_METHODS));
            }
        };
        if let Some(id) = session_id.and(head.headers.get(SESSION_HEADER)) {
            set_session_header(&mut response, id.clone());
        }
        Ok(response)
    }

    async fn create_session(
        &self,
        request: &Request,
        principal: &Principal,
        limits: &Limits,
    ) -> Result<Response, HttpError> {
        let (reply, session) = self.server.initialize_session(request, principal);
        let mut response = build_rpc_response(reply);
        if let Some(session) = session {
            let id = self.get_store().sessions.create_session(session, limits.sessions).await?;
            set_session_header(&mut response, id.to_string().try_into().expect("a UUID is a valid header value"));
        }
        Ok(response)
    }

    async fn find_session(
        &self,
        head: &Parts,
        principal: &Principal,
        limits: &Limits,
    ) -> Result<Option<(SessionId, Arc<Session>)>, HttpError> {
        let Some(header) = head.headers.get(SESSION_HEADER).filter(|header| !header.is_empty()) else {
            return Ok(None);
        };
        let message = "The session is unknown or has ended. Send initialize to start another.";
        let not_found = || HttpError::new(StatusCode::NOT_FOUND, message);
        let id = SessionId::parse(header.as_bytes()).ok_or_else(not_found)?;
        let session = self.get_store().sessions.find_session(id, &principal.id, limits.session_idle.0).await?;
        Ok(Some((id, session.ok_or_else(not_found)?)))
    }

    /// The response becomes a stream only when a message or a heartbeat precedes the result.
    async fn handle_post(
        self: &Arc<Self>,
        decoded: DecodedRequest,
        tool: Option<&Entry>,
        mut peer: Peer,
        authenticated: &AuthenticatedRequest,
        head: &Parts,
        limits: &Limits,
    ) -> Response {
        let request = decoded.incoming.as_request();
        let call_timeout = tool.and_then(|tool| tool.policy.timeout).unwrap_or(limits.timeout);
        let needs_heartbeat = call_timeout.0 > MAX_SILENT_DURATION || matches!(decoded.incoming, Incoming::Batch(_));
        let reply = if !needs_heartbeat && request.is_some_and(|request| sends_no_messages(request, tool)) {
            self.server.handle_incoming(decoded, &peer).await
        } else {
            let (server, format) = (self.server.clone(), StreamFormat::negotiate(head));
            let (sender, receiver) = open_on_demand_channel(&server.listeners.streams, limits.streams);
            if format == StreamFormat::Events {
                peer.messages = sender;
            }
            let handler = async move { server.handle_incoming(decoded, &peer).await };
            let mut items = ResponseStream::new(handler.boxed(), receiver);
            let max_silence = if needs_heartbeat { limits.heartbeat.0 } else { Duration::MAX };
            match Box::pin(timeout(max_silence, items.next_item())).await {
                Ok(StreamItem::Finished(reply)) => reply,
                Ok(StreamItem::Message(first)) => {
                    return self.build_stream_response(authenticated, format, format.encode_message(first), items);
                }
                Err(_) => return self.build_stream_response(authenticated, format, format.encode_heartbeat(), items),
            }
        };
        reply.map_or_else(|| build_empty_response(StatusCode::ACCEPTED), build_rpc_response)
    }

    fn open_session_stream(
        self: &Arc<Self>,
        id: SessionId,
        mut peer: Peer,
        authenticated: &AuthenticatedRequest,
        limits: &Limits,
    ) -> Result<Response, HttpError> {
        let Some(permits) = self.server.listeners.try_open_session_stream(id, &peer.principal, limits) else {
            // Clients take 405, and only that, to mean that they should continue without a stream.
            let message = "No stream is available. Calls work without one.";
            return Err(HttpError::method_not_allowed(message, "POST, DELETE, OPTIONS"));
        };
        let receiver;
        (peer.messages, receiver) = open_channel();
        let relay = self.server.relay_to_session(peer).map(move |()| {
            drop(permits);
            None
        });
        let (format, items) = (StreamFormat::Events, ResponseStream::new(relay.boxed(), receiver));
        Ok(self.build_stream_response(authenticated, format, format.encode_heartbeat(), items))
    }
}

/// Returns the revision that the headers name, or the one to assume.
fn check_headers(head: &Parts, request: Option<&Request>, tool: Option<&Entry>) -> Result<Revision, RpcError> {
    let header = head.headers.get(VERSION_HEADER).map(|name| String::from_utf8_lossy(name.as_bytes()));
    if let Some(declared) = request.and_then(get_declared_revision)
        && (header.is_some() || Revision::from_name(declared).is_none_or(Revision::is_stateless))
    {
        mirror::check_version_header(&head.headers, declared)?;
    }
    let revision =
        header.map(|name| Revision::from_name(name.trim()).ok_or_else(|| RpcError::unsupported_revision(&name)));
    let revision = revision.transpose()?.unwrap_or(Revision::ASSUMED);
    if let Some(request) = request.filter(|_| revision.is_stateless()) {
        mirror::check_request_headers(&head.headers, request, tool.map_or(&[], |tool| &tool.mirrored_arguments))?;
    }
    Ok(revision)
}

/// True for most requests, which saves preparing a stream.
fn sends_no_messages(request: &Request, tool: Option<&Entry>) -> bool {
    let sends_no_client_messages = |tool: &Entry| {
        tool.policy.sends_no_client_messages && !tool.is_write() && request.get_meta("progressToken").is_none()
    };
    request.method.ends_with("/list") || tool.is_some_and(sends_no_client_messages)
}

/// For an indirect call, returns the tool that it names.
fn find_called_tool<'a>(request: &Request, snapshot: &'a ConfigSnapshot) -> Option<&'a Entry> {
    let name = request.params.get("name").filter(|_| request.method == "tools/call")?;
    let name = match snapshot.catalog.find_discovery_tool(name.as_str()?) {
        Some(tool) if tool.is_indirect_call() => request.params.get("arguments")?.get("name")?,
        _ => name,
    };
    snapshot.catalog.get_entry(EntryKind::Tool, name.as_str()?).map(Arc::as_ref)
}

/// An OAuth client can request a wider scope from its user. For any other caller, the tool does not exist.
fn needs_write_scope(tool: &Entry, principal: &Principal) -> bool {
    let is_oauth = matches!(principal.auth_method, AuthMethod::OAuth | AuthMethod::SignedIn { .. });
    is_oauth && !principal.can_use(tool) && principal.can_use_with_write_access(tool)
}

fn set_session_header(response: &mut Response, id: HeaderValue) {
    response.headers_mut().insert(SESSION_HEADER, id);
    response.headers_mut().insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("Mcp-Session-Id"));
}
