//! Validates the base URL of a source.

use anyhow::{Context, Result, ensure};
use url::Url;

use crate::config::is_loopback;

pub fn is_remote_plain_http(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}

/// Parses a URL to which paths can be appended. Errors do not quote `text`, since it may contain a secret.
pub fn parse_base_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("expected an absolute HTTP or HTTPS URL, such as https://example.com")?;
    ensure!(url.username().is_empty() && url.password().is_none(), "the URL must not contain a user name or password");
    ensure!(url.query().is_none() && url.fragment().is_none(), "the URL must not contain a query or fragment");
    ensure!(
        !text.contains(['{', '}']) && !url.as_str().contains('{'),
        "the URL contains an unresolved {{placeholder}}"
    );
    Ok(url)
}
