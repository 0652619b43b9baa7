//! The flags of `init openapi`.

use anyhow::{Context, Result};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::security::Credential;
use crate::{import::base_url::parse_base_url, source::http::is_reserved_header};

#[derive(clap::Args)]
pub struct Options {
    /// The API's base URL, overriding every server in the spec
    #[arg(long, value_name = "BASE")]
    url: Option<String>,
    /// Include the operations that may write
    #[arg(long)]
    pub(super) write: bool,
    /// Only operations with one of these tags
    #[arg(long = "tag", value_name = "TAG")]
    pub(super) tags: Vec<String>,
    /// Only tools whose names match one of these, such as 'get*'
    #[arg(long = "name", value_name = "GLOB")]
    pub(super) names: Vec<String>,
    /// Start the name of each tool, source and variable with this, so that several APIs can share a configuration
    #[arg(long, value_name = "NAME", value_parser = parse_prefix)]
    pub(super) prefix: Option<String>,
    /// Send this kind of credential instead of the spec's: bearer, basic, header:NAME or query:NAME
    #[arg(long, value_name = "KIND")]
    auth: Option<String>,
    /// Send this header to download the spec, and to no other host
    #[arg(long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// Name every operation that is left out or shortened
    #[arg(long)]
    pub(super) verbose: bool,
}

fn parse_prefix(text: &str) -> Result<String, &'static str> {
    let is_valid = (1..=16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_valid.then(|| text.into()).ok_or("expected 1 to 16 letters and digits")
}

impl Options {
    pub(super) fn parse_url(&self) -> Result<Option<Url>> {
        self.url.as_deref().map(parse_base_url).transpose().context("--url")
    }

    pub(super) fn parse_auth(&self) -> Result<Option<Credential>> {
        let parse =
            |kind| Credential::from_flag(kind).context("--auth must be bearer, basic, header:NAME or query:NAME");
        self.auth.as_deref().map(parse).transpose()
    }

    /// Unlike clap's errors, this one does not quote the value, which is a secret.
    pub(super) fn parse_headers(&self) -> Result<HeaderMap> {
        let parse_header = |text: &String| {
            let (name, value) = text.split_once(':')?;
            let name =
                HeaderName::try_from(name.trim()).ok().filter(|name| name == "accept" || !is_reserved_header(name));
            Some((name?, HeaderValue::try_from(value.trim()).ok()?))
        };
        let headers: Option<_> = self.headers.iter().map(parse_header).collect();
        headers.context("--header must be a name and a value, such as 'Authorization: Bearer TOKEN'")
    }
}
