//! Checks that users can sign in with WordPress.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use url::Url;

use super::request::{build_check_limits, find_local_virtual_host, parse_url};
use crate::{
    cli::apache::{PASS_AUTHORIZATION_DIRECTIVE, drops_authorization},
    http_client::BlockingClient,
};

pub fn check_sign_in(home_url: &Url) -> Result<String> {
    let index_url = format!("{}/?rest_route=/&_fields=authentication", home_url.as_str().trim_end_matches('/'));
    let index: Value = BlockingClient::new(home_url, &build_check_limits())
        .get_json(&parse_url(index_url.clone())?)
        .map_err(|error| anyhow!("cannot read {index_url}: {error}. Fix: open the site's REST index to visitors"))?;
    let approval_page = index["authentication"]["application-passwords"]["endpoints"]["authorization"].as_str();
    let approval_page = approval_page.context(
        "Application Passwords are off. Fix: enable them in the site's security plugin; behind a proxy, \
         make WordPress detect HTTPS",
    )?;
    ensure!(
        approval_page.starts_with("https://") || home_url.scheme() == "http",
        "WordPress's approval page is {approval_page}, which is not HTTPS. Fix: correct the WordPress Address under \
         Settings > General"
    );
    match find_local_virtual_host(home_url) {
        Some((apache, virtual_host)) if drops_authorization(&apache, &virtual_host, home_url) => bail!(
            "WordPress never receives the Authorization header, because Apache does not pass it to PHP-FPM. \
             Fix: add `{PASS_AUTHORIZATION_DIRECTIVE}` to the virtual host at {virtual_host}, and reload Apache"
        ),
        Some(_) => Ok("WordPress offers Application Passwords".into()),
        None => Ok("WordPress offers Application Passwords. Only a sign-in can show that its web server passes the \
                    Authorization header"
            .into()),
    }
}
