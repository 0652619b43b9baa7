//! HTTP requests for specs and route indexes.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use http::{Response, StatusCode, header};
use url::Url;

use super::writer::sanitize_line;
use crate::{
    config::limits::{ByteLimit, Limits, PositiveDuration},
    http_client::BlockingClient,
};

pub fn create_http_client(url: &Url) -> BlockingClient {
    // Specs and route indexes are far larger, and slower to generate, than the response to a tool call.
    let limits = Limits {
        response_size: ByteLimit(64 << 20),
        timeout: PositiveDuration(Duration::from_secs(60)),
        ..Limits::default()
    };
    BlockingClient::new(url, &limits)
}

pub fn decode_response_body(response: &Response<Vec<u8>>) -> Result<String> {
    let status = response.status();
    if let Some(target) = response.headers().get(header::LOCATION).filter(|_| status.is_redirection()) {
        let target = sanitize_line(&String::from_utf8_lossy(target.as_bytes()), 300);
        bail!("the URL redirects to {target}, and redirects are not followed; pass the final URL");
    }
    ensure!(status == StatusCode::OK, "the server returned status {status}");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(response.body());
    ensure!(!is_malformed, "the response body is not UTF-8");
    Ok(text.into_owned())
}
