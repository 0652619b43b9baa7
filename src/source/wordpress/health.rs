//! `doctor`'s check of a WordPress site.

use anyhow::{Result, anyhow, ensure};
use http::StatusCode;
use url::Url;

use super::routing::FALLBACK_PROBE_ROUTE;
use crate::{config::credential::Credential, http_client::BlockingClient};

/// With a wrong password, WordPress responds as it would to an anonymous user. Only `users/me` reveals that.
pub fn check_site_health(home_url: &str, credential: Option<&Credential>, client: &BlockingClient) -> Result<String> {
    let headers = credential.map(Credential::to_headers).unwrap_or_default();
    let is_authenticated = !headers.is_empty();
    let route = if is_authenticated { "/wp/v2/users/me&_fields=id" } else { "/&_fields=name" };
    let url = Url::parse(&format!("{home_url}/?rest_route={route}"))?;
    let mut response = client.get(&url, headers.clone());
    // Security plugins close the routes for users.
    if is_authenticated && response.as_ref().is_ok_and(|response| response.status().is_client_error()) {
        let fallback_url = Url::parse(&format!("{home_url}/?rest_route=/{FALLBACK_PROBE_ROUTE}&context=edit"))?;
        let fallback = client.get(&fallback_url, headers);
        if fallback.as_ref().is_ok_and(|fallback| fallback.status().is_success()) {
            response = fallback;
        }
    }
    let response = response.map_err(|error| anyhow!("{error}. Fix: check the source's `url`, and the server there"))?;
    ensure!(
        !is_authenticated || response.status() != StatusCode::UNAUTHORIZED,
        "WordPress did not accept the user name and Application Password. Fix: put a new one in mcpman.env; \
         if that fails too, let WordPress's web server pass the Authorization header"
    );
    BlockingClient::parse_json::<serde_json::Value>(&response)
        .map_err(|error| anyhow!("{error}. Fix: correct the source's `url`, or open the site's REST API"))?;
    let state = if is_authenticated { "accepts the password" } else { "responds" };
    Ok(format!("WordPress at {} {state}", url.origin().ascii_serialization()))
}
