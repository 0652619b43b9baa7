//! CORS, and the checks against requests from foreign web pages.

use http::{HeaderValue, StatusCode, header, request::Parts};
use url::Url;

use super::response::{HttpError, Response, build_empty_response};
use crate::config::{Settings, is_loopback};

/// Returns the request's `Origin`, if any. Fails if it is not allowed.
pub fn check_origin(head: &Parts, settings: &Settings) -> Result<Option<HeaderValue>, HttpError> {
    let Some(origin) = head.headers.get(header::ORIGIN) else { return Ok(None) };
    let url = origin.to_str().ok().and_then(|origin| Url::parse(origin).ok());
    let listed = || settings.origins.iter().cloned().chain(settings.public_url.as_ref().map(Url::origin));
    if url.is_some_and(|url| is_loopback(&url) || listed().any(|listed| listed == url.origin())) {
        return Ok(Some(origin.clone()));
    }
    Err(HttpError::new(StatusCode::FORBIDDEN, "This Origin is not allowed. The operator can add it to access.origins."))
}

/// A page that rebinds its own name to 127.0.0.1 may send no `Origin`, but its `Host` reveals it.
pub fn check_host(head: &Parts, settings: &Settings) -> Result<(), HttpError> {
    let host =
        head.headers.get(header::HOST).and_then(|host| Url::parse(&format!("http://{}", host.to_str().ok()?)).ok());
    if host.is_some_and(|host| {
        is_loopback(&host) || settings.public_url.as_ref().is_some_and(|url| url.host() == host.host())
    }) {
        return Ok(());
    }
    Err(HttpError::new(StatusCode::FORBIDDEN, "Without a token, Host must be a loopback name or that of server.url."))
}

pub fn build_preflight_response(head: &Parts) -> Response {
    let mut response = build_empty_response(StatusCode::NO_CONTENT);
    let methods = HeaderValue::from_static("GET, POST, DELETE, OPTIONS");
    // The Mcp-Param-* names depend on the tools, so every requested header is allowed.
    let default_headers = "Accept, Authorization, Content-Type, Last-Event-ID, Mcp-Method, Mcp-Name, Mcp-Protocol-Version, Mcp-Session-Id";
    let requested_headers = head.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    response.headers_mut().extend([
        (header::ALLOW, methods.clone()),
        (header::ACCESS_CONTROL_ALLOW_METHODS, methods),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, requested_headers.unwrap_or(HeaderValue::from_static(default_headers))),
        (header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("3600")),
    ]);
    response
}

pub fn add_cors_headers(origin: Option<HeaderValue>, mut response: Response) -> Response {
    if let Some(origin) = origin {
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate")),
            (header::VARY, HeaderValue::from_static("Origin")),
        ]);
    }
    response
}
