//! Downloads a file from a URL that a caller chose.

use std::sync::Arc;

use http::{Request, header};
use tokio::sync::OwnedSemaphorePermit;
use url::Url;

use crate::{
    catalog::{Context, Error},
    http_client::{ClientSettings, HttpClient, RequestOptions, UpstreamError},
    source::http::{Upstream, get_header_text},
};

const MAX_REDIRECT_COUNT: usize = 3;

pub fn parse_file_url(text: &str) -> Result<Url, Error> {
    let is_allowed = |url: &Url| url.scheme() == "https" && url.username().is_empty() && url.password().is_none();
    let message = "Invalid arguments: the file's URL must be a public https:// address, without a password.";
    Url::parse(text).ok().filter(is_allowed).ok_or_else(|| Error::bad_arguments(message))
}

/// Sends no credential, and refuses private addresses, after a redirect too.
pub async fn download_file(
    upstream: &Upstream,
    context: &Context,
    permit: &Arc<OwnedSemaphorePermit>,
    mut url: Url,
) -> Result<Vec<u8>, Error> {
    let (state, max_size) = (&context.0, upstream.limits.request_size);
    let options = RequestOptions {
        control: &state.control,
        is_write: false,
        max_body_bytes: max_size.0,
        connection_permit: permit,
        memory: &state.memory.upstream_bodies,
        memory_owner: &upstream.source_name,
    };
    for _ in 0..=MAX_REDIRECT_COUNT {
        let mut settings = ClientSettings::new(&url, &upstream.limits);
        settings.is_public_only = true;
        let request = Request::get(url.as_str()).body(None).map_err(Error::other)?;
        let response = HttpClient::new(settings).send_request(request, &options).await.map_err(|error| {
            Error::new(match error {
                UpstreamError::ResponseTooLarge => format!("The file is too large: the limit is {max_size}."),
                UpstreamError::Unreachable(_) => "The file's host cannot be reached, or has no public address.".into(),
                other => {
                    format!("The file cannot be downloaded. {}", other.describe_for_model(state.timeout, max_size))
                }
            })
        })?;
        match response.head.status {
            http::StatusCode::OK => return Ok(response.body),
            status if status.is_redirection() => {
                let location = url.join(get_header_text(&response.head.headers, header::LOCATION));
                url = parse_file_url(location.as_ref().map_or("", Url::as_str))?;
            }
            status => return Err(Error::new(format!("The file cannot be downloaded: its host returned {status}."))),
        }
    }
    Err(Error::new(format!("The file's URL redirects more than {MAX_REDIRECT_COUNT} times.")))
}
