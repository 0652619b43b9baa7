//! The URL that `setup` is given.

use anyhow::{Result, ensure};
use url::Url;

use crate::import::parse_base_url;

const ENDPOINT_PATH: &str = "/mcp";

pub struct Target {
    pub home_url: Url,
    /// At the root of the host, even for a site in a subdirectory.
    pub endpoint_url: Url,
}

impl Target {
    /// Accepts the home page or the endpoint.
    pub fn parse(text: &str) -> Result<Self> {
        let mut home_url = parse_base_url(&if text.contains("://") { text.into() } else { format!("https://{text}") })?;
        if home_url.path().trim_end_matches('/') == ENDPOINT_PATH {
            home_url.set_path("");
        }
        ensure!(
            home_url.scheme() == "https",
            "assistants sign in only over HTTPS, so nothing was changed. If the site has no certificate, run:\n\n    \
             apt install python3-certbot-apache\n    certbot --apache -d {0}\n\nThen run `mcpman setup https://{0}`.",
            home_url.host_str().unwrap_or_default()
        );
        Ok(Self { endpoint_url: home_url.join(ENDPOINT_PATH)?, home_url })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_endpoint_is_at_the_root_of_the_host() {
        for (text, expected_home_url) in [
            ("example.com", "https://example.com/"),
            ("https://Example.com:443/mcp/", "https://example.com/"),
            ("https://example.com/blog", "https://example.com/blog"),
        ] {
            let target = Target::parse(text).unwrap();
            assert_eq!(target.home_url.as_str(), expected_home_url);
            assert_eq!(target.endpoint_url.as_str(), "https://example.com/mcp");
        }
    }
}
