//! Responses, and the errors that are raised before a request reaches the server.

use std::borrow::Cow;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::{HeaderName, HeaderValue, StatusCode, header, request::Parts};

use crate::{
    config::limits::{ByteLimit, Limits},
    protocol::{
        error::{HttpStatusHint, RpcError},
        mirror::VERSION_HEADER,
        reply::Reply,
        revision::Revision,
    },
};

pub type Response = http::Response<Body>;

pub enum Body {
    Whole(Bytes),
    /// Each item must be written and flushed by itself.
    Stream(BoxStream<'static, Bytes>),
}

pub fn build_response(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub fn build_empty_response(status: StatusCode) -> Response {
    let mut response = Response::new(Body::Whole(Bytes::new()));
    *response.status_mut() = status;
    response
}

pub fn build_rpc_response(reply: Reply) -> Response {
    let status = match reply.status_hint {
        HttpStatusHint::Ok => StatusCode::OK,
        HttpStatusHint::BadRequest => StatusCode::BAD_REQUEST,
        HttpStatusHint::NotFound => StatusCode::NOT_FOUND,
        HttpStatusHint::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    };
    build_response(status, "application/json", Body::Whole(reply.json))
}

pub struct HttpError {
    status: StatusCode,
    message: Cow<'static, str>,
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self { status, message: message.into(), header: None }
    }

    pub fn with_header(self, name: HeaderName, value: &str) -> Self {
        Self { header: HeaderValue::try_from(value).ok().map(|value| Box::new((name, value))), ..self }
    }

    pub fn unavailable(message: &'static str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message).with_header(header::RETRY_AFTER, "10")
    }

    pub fn method_not_allowed(message: &'static str, allowed: &'static str) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, message).with_header(header::ALLOW, allowed)
    }

    pub fn get_metric_label(&self) -> &'static str {
        match self.status {
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::NOT_FOUND => "not_found",
            StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => "too_large",
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::BAD_GATEWAY => "unavailable",
            _ => "bad_request",
        }
    }

    pub fn into_response(self, head: Option<&Parts>) -> Response {
        let named = head.and_then(|head| Revision::from_name(head.headers.get(VERSION_HEADER)?.to_str().ok()?));
        let revision = named.unwrap_or(Revision::ASSUMED);
        let error = if self.status.is_server_error() {
            RpcError::internal(self.message)
        } else {
            RpcError::invalid_request(self.message)
        };
        let mut response = build_rpc_response(Reply::from_error(None, &error, revision));
        *response.status_mut() = self.status;
        response.headers_mut().extend(self.header.map(|header| *header));
        response
    }
}

impl From<std::io::Error> for HttpError {
    fn from(error: std::io::Error) -> Self {
        log::error!("cannot use the session store: {error}");
        Self::unavailable("Sessions cannot be stored or read right now. Try again later.")
    }
}

/// Why a transport could not read a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestReadError {
    HeadersTooLarge,
    BodyTooLarge(ByteLimit),
    Timeout,
    /// When a daemon dies, Apache's balancer sends the request to another without its body.
    TruncatedBody,
    Malformed(&'static str),
    MemoryExhausted,
}

impl RequestReadError {
    pub(super) fn to_http_error(self, limits: &Limits) -> HttpError {
        let (status, message) = match self {
            Self::HeadersTooLarge => (
                StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
                format!("The headers are too large: the limit is {}.", limits.header_size),
            ),
            Self::BodyTooLarge(limit) => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("The request is too large: the limit is {limit}."))
            }
            Self::Timeout => {
                (StatusCode::REQUEST_TIMEOUT, format!("The request did not arrive within {}.", limits.client_timeout))
            }
            Self::TruncatedBody => {
                (StatusCode::BAD_GATEWAY, "The request was truncated in transit, and may already have run.".into())
            }
            Self::MemoryExhausted => {
                return HttpError::unavailable("No memory for this request became available in time (limits.memory).");
            }
            Self::Malformed(reason) => (StatusCode::BAD_REQUEST, format!("The request is malformed: {reason}.")),
        };
        HttpError::new(status, message)
    }
}
