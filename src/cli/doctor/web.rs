//! Checks through the web server, as a client would connect.

use std::{path::Path, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use http::{HeaderMap, StatusCode, header};
use url::Url;

use super::{
    machine::run_as_user,
    report::Report,
    request::{build_check_limits, find_local_virtual_host, parse_url},
};
use crate::{
    auth::tokens,
    cli::apache::INCLUDE_FILE,
    config::{Storage, is_loopback},
    daemon::privileges::SERVICE_USER,
    execution::ConfigSnapshot,
    http_client::BlockingClient,
    store::{RecordKind, Records},
};

struct PublicEndpoint {
    http_client: BlockingClient,
    origin: String,
    /// The endpoint's path, without a trailing slash.
    endpoint_path: String,
    /// The file and line, if this machine's Apache serves the endpoint.
    virtual_host: Option<String>,
}

pub fn reaches_mcpman(endpoint_url: &Url) -> bool {
    PublicEndpoint::new(endpoint_url, "").check_route().is_ok()
}

pub fn run_checks(url: &Url, snapshot: &ConfigSnapshot, storage: &Storage, report: &mut Report) {
    if !matches!(url.scheme(), "http" | "https") {
        report.record_check("web server", Err(anyhow!("the address must start with https:// or http://")));
        return;
    }
    let mut endpoint = PublicEndpoint::new(url, snapshot.settings.get_endpoint_path());
    endpoint.virtual_host = find_local_virtual_host(url).map(|(_, virtual_host)| virtual_host.to_string());
    if !report.record_check("web server", endpoint.check_route()) {
        return report.record_skip("authorization, streams", "they need the web server");
    }
    if let Some(public_url) = snapshot.settings.public_url.as_ref().filter(|_| snapshot.authority.is_some()) {
        let public_url = public_url.as_str().trim_end_matches('/');
        // No hosted assistant connects to a loopback address, so that one need not be server.url.
        let result = if is_loopback(url) { Ok(()) } else { endpoint.check_public_url(public_url) };
        let is_issuer = snapshot.get_issuer().is_some();
        report.record_check("OAuth metadata", result.and_then(|()| endpoint.check_metadata(public_url, is_issuer)));
    }
    report.record_check("review page", endpoint.check_review_page());
    if !report.record_check("authorization", endpoint.check_authorization()) {
        report.record_skip("streams", "they need the Authorization header");
    } else if url.scheme() == "http" && !is_loopback(url) {
        report.record_skip("streams", "they need a token, which plain HTTP would expose");
    } else {
        match run_as_user(SERVICE_USER, || run_with_temporary_token(storage, |token| endpoint.check_stream(token)))
            .transpose()
        {
            Some(result) => _ = report.record_check("streams", result),
            None => report.record_skip("streams", "the stream limit is reached; see `streams` under [limits]"),
        }
    }
}

impl PublicEndpoint {
    fn new(url: &Url, default_path: &str) -> Self {
        let endpoint_path = Some(url.path().trim_end_matches('/')).filter(|path| !path.is_empty());
        Self {
            http_client: BlockingClient::new(url, &build_check_limits()),
            origin: url.origin().ascii_serialization(),
            endpoint_path: endpoint_path.unwrap_or(default_path).into(),
            virtual_host: None,
        }
    }

    fn format_include_hint(&self) -> String {
        let location = self.virtual_host.as_ref().map(|location| format!(" at {location}")).unwrap_or_default();
        format!("put `Include {INCLUDE_FILE}` in the virtual host{location}, above any RewriteRule, and reload Apache")
    }

    fn build_url(&self, path: &str) -> Result<Url> {
        parse_url(format!("{}{}{path}", self.origin, self.endpoint_path))
    }

    fn check_route(&self) -> Result<String> {
        let url = self.build_url("/health")?;
        let response = self.http_client.get(&url, HeaderMap::new()).map_err(|error| {
            // With the include but not its module, Apache does not start.
            let apache =
                get_missing_module_hint().map(|fix| format!(". If that is this machine's: {fix}")).unwrap_or_default();
            anyhow!("{error}. Fix: check the address, its scheme and port, and that the web server runs{apache}")
        })?;
        let status = response.status();
        let fix = match status.as_u16() {
            200 if response.body() == b"ok\n" => {
                let route =
                    self.virtual_host.as_ref().map(|location| format!(" through the virtual host at {location}"));
                return Ok(format!("{url} reaches mcpman{}", route.unwrap_or_default()));
            }
            500 => get_missing_module_hint().unwrap_or("read the web server's error log".into()),
            502..=504 => get_missing_module_hint()
                .unwrap_or("fix the socket, and configure the same path in the web server".into()),
            300..=399 => format!("pass the URL that it redirects to; or {}", self.format_include_hint()),
            401 | 403 => "exempt this path from the web server's access rules".into(),
            _ => format!("a rewrite or another handler matches the path; {}", self.format_include_hint()),
        };
        bail!("{url} returned {status} without mcpman's `ok`. Fix: {fix}")
    }

    fn check_public_url(&self, public_url: &str) -> Result<()> {
        let url = format!("{}{}", self.origin, self.endpoint_path);
        ensure!(
            url == public_url,
            "server.url is {public_url}, so clients cannot sign in at {url}. Fix: give them server.url, or correct it \
             and run `systemctl reload mcpman`"
        );
        Ok(())
    }

    fn check_review_page(&self) -> Result<String> {
        let url = self.build_url("/changes")?;
        let response = self.http_client.get(&url, HeaderMap::new())?;
        ensure!(
            response.status().is_success() && String::from_utf8_lossy(response.body()).contains(r#"name="sign_in""#),
            "{url} returned {} without the sign-in form. Fix: exempt this path from other rules of the web server, \
             and after an upgrade run `systemctl restart mcpman`",
            response.status()
        );
        Ok(format!("{url} asks for a sign-in"))
    }

    fn check_metadata(&self, public_url: &str, is_issuer: bool) -> Result<String> {
        let documents = [("protected-resource", "resource"), ("authorization-server", "issuer")];
        for (name, key) in documents.into_iter().take(1 + usize::from(is_issuer)) {
            let url = parse_url(format!("{}/.well-known/oauth-{name}{}", self.origin, self.endpoint_path))?;
            let metadata = self.http_client.get_json::<serde_json::Value>(&url).unwrap_or_default();
            let Some(served_url) = metadata[key].as_str() else {
                let hint = self.format_include_hint();
                bail!("{url} does not reach mcpman. Fix: exempt /.well-known from other rules, and {hint}")
            };
            ensure!(
                served_url == public_url,
                "{url} names {served_url}, but server.url is {public_url}. Fix: systemctl reload mcpman"
            );
        }
        Ok("clients can discover it".into())
    }

    /// The daemon responds with `invalid_token` only if the header reached it.
    fn check_authorization(&self) -> Result<String> {
        let response =
            self.http_client.get(&self.build_url("")?, build_bearer_headers(&format!("{}doctor", tokens::PREFIX))?)?;
        let challenge = response.headers().get(header::WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        ensure!(
            challenge.is_some_and(|challenge| challenge.contains("invalid_token")),
            "the Authorization header does not reach mcpman (an invalid token got {}). Fix: set `CGIPassAuth On` for \
             this path, as /etc/mcpman/apache.conf does, and remove any rule that unsets the header",
            response.status()
        );
        Ok("the header arrives".into())
    }

    /// The legacy SSE stream sends an event immediately and, unlike a session's stream, stores nothing.
    fn check_stream(&self, token: &str) -> Result<Option<String>> {
        let mut headers = build_bearer_headers(token)?;
        headers.insert(header::ACCEPT, "text/event-stream".parse()?);
        match self.http_client.probe_stream(&self.build_url("/sse")?, headers) {
            Ok(StatusCode::OK) => Ok(Some("events arrive unbuffered".into())),
            Ok(StatusCode::SERVICE_UNAVAILABLE) => Ok(None),
            Ok(StatusCode::UNAUTHORIZED) => bail!(
                "the daemon rejected a new token, so it uses another store. Fix: pass its file as --config, \
                 or `systemctl restart mcpman`"
            ),
            Ok(status) => bail!("a stream got {status}. Fix: {}", self.format_include_hint()),
            Err(error) => bail!(
                "events are buffered: {error}. Fix: set `flushpackets=on` and turn compression off for this path, \
                 as /etc/mcpman/apache.conf does; in nginx, `fastcgi_buffering off`"
            ),
        }
    }
}

fn build_bearer_headers(token: &str) -> Result<HeaderMap> {
    Ok(HeaderMap::from_iter([(header::AUTHORIZATION, format!("Bearer {token}").parse()?)]))
}

/// The token allows no tool, as no tool name contains a space, and it expires even if this process is killed.
fn run_with_temporary_token<T>(storage: &Storage, task: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let (records, name) = (Records::open(storage)?, format!("doctor-{:.8}", tokens::generate_random_text()));
    let token = tokens::add_token(
        &records,
        tokens::Token { name, tools: vec!["no tool".into()], ..Default::default() },
        Some(Duration::from_secs(60)),
    )
    .map_err(|error| anyhow!("cannot create a test token ({error}). Fix: see the state check"))?;
    let result = task(&token);
    records.remove(RecordKind::Tokens, &tokens::hash_secret(&token))?;
    result
}

/// The fix, if Debian's Apache is installed and lacks a module.
fn get_missing_module_hint() -> Option<String> {
    let enabled = Path::new("/etc/apache2/mods-enabled");
    let is_missing =
        enabled.is_dir() && ["proxy.load", "proxy_fcgi.load"].iter().any(|file| !enabled.join(file).exists());
    is_missing.then(|| "Apache lacks a module; run `a2enmod proxy_fcgi && systemctl restart apache2`".into())
}
