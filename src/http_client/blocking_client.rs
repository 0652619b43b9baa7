//! Blocking requests for imports, sign-in and diagnostics.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use serde::de::DeserializeOwned;
use url::Url;

use super::{
    agent::ClientSettings,
    attempt::PartialResponse,
    client::HttpClient,
    error::UpstreamError,
    scope::{self, RequestScope},
};
use crate::{
    config::limits::{ByteLimit, Limits, PositiveDuration},
    protocol::json,
    runtime::CallControl,
};

/// Sends requests to one origin.
pub struct BlockingClient {
    client: Arc<HttpClient>,
    timeout: PositiveDuration,
    max_body_size: ByteLimit,
}

impl BlockingClient {
    pub fn new(url: &Url, limits: &Limits) -> Self {
        Self::from_client(HttpClient::new(ClientSettings::new(url, limits)), limits)
    }

    /// For a URL that an unauthenticated client chose: loopback and private addresses are rejected.
    pub fn new_public_only(url: &Url, limits: &Limits) -> Self {
        let mut settings = ClientSettings::new(url, limits);
        settings.is_public_only = true;
        Self::from_client(HttpClient::new(settings), limits)
    }

    /// Shares the connection pool and TLS roots of `client`.
    pub fn from_client(client: Arc<HttpClient>, limits: &Limits) -> Self {
        Self { client, timeout: limits.timeout, max_body_size: limits.response_size }
    }

    pub fn get(&self, url: &Url, headers: HeaderMap) -> Result<Response<Vec<u8>>> {
        self.send_request(Method::GET, url, headers, None)
    }

    pub fn get_json<T: DeserializeOwned>(&self, url: &Url) -> Result<T> {
        let accept = (header::ACCEPT, HeaderValue::from_static("application/json"));
        Self::parse_json(&self.get(url, HeaderMap::from_iter([accept]))?)
    }

    /// Fails unless the status is a success.
    pub fn parse_json<T: DeserializeOwned>(response: &Response<Vec<u8>>) -> Result<T> {
        ensure!(response.status().is_success(), "it returned {}", response.status());
        let text = String::from_utf8_lossy(response.body());
        json::parse(text.trim_start_matches('\u{feff}'), 64)
            .map_err(|error| anyhow!("cannot parse the response body as JSON: {error}"))
    }

    /// Returns the status of a GET as soon as the first byte of its body arrives.
    pub fn probe_stream(&self, url: &Url, headers: HeaderMap) -> Result<StatusCode> {
        Ok(self.send_and_read(Method::GET, url, headers, None, 0)?.head.status)
    }

    pub fn send_request(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<Vec<u8>>,
    ) -> Result<Response<Vec<u8>>> {
        let response = self.send_and_read(method, url, headers, body, self.max_body_size.0)?;
        ensure!(response.is_complete(), self.describe_error(&UpstreamError::ResponseTooLarge));
        Ok(Response::from_parts(response.head, response.body))
    }

    fn send_and_read(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<Vec<u8>>,
        max_body_bytes: usize,
    ) -> Result<PartialResponse> {
        let origin = url.origin();
        ensure!(origin == self.client.settings.origin, "{} is another host", origin.ascii_serialization());
        let can_retry = method.is_idempotent();
        let mut request = Request::builder().method(method).uri(url.as_str()).body(body)?;
        *request.headers_mut() = headers;
        let scope =
            RequestScope { control: Arc::new(CallControl::new(self.timeout.0)), is_write: false, is_on_fiber: false };
        let send = || self.client.send_with_retry(&request, false, can_retry)?.read_body(max_body_bytes);
        scope::run_in_scope(scope, send).map_err(|error| anyhow!(self.describe_error(&error.into())))
    }

    fn describe_error(&self, error: &UpstreamError) -> String {
        let origin = self.client.settings.origin.ascii_serialization();
        format!("{origin}: {}", error.describe_for_operator(self.timeout, self.max_body_size))
    }
}
