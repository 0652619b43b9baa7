//! Rate-limits OAuth requests, dispatches them to the issuer, and maps its errors to HTTP.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
    sync::Arc,
};

use base64::prelude::*;
use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header, request::Parts};
use serde_json::{Value, json};

use super::{metadata, page, step::Step};
use crate::{
    auth::{
        Authority, ReviewerCredential,
        oauth::{ClientRedirect, ConsentOutcome, ErrorCode, Issuer, OAuthError, Params},
    },
    config::limits::Limits,
    endpoint::{
        page::{BrowserIdCookie, MAX_CONCURRENT_PAGES, build_redirect, build_review_cookie, with_header},
        request::AuthenticatedRequest,
        response::{Body, HttpError, Response, build_response},
        state::Endpoint,
    },
    runtime::run_on_thread,
    store::Records,
};

/// Addresses are hashed into this many rate counters, which bounds their memory.
const RATE_BUCKET_COUNT: u64 = 1 << 16;

impl Endpoint {
    pub(in crate::endpoint) fn serve_resource_metadata(&self) -> Response {
        build_json_response(StatusCode::OK, &metadata::build_resource_metadata(&self.server.get_snapshot()))
    }

    pub(in crate::endpoint) async fn serve_oauth(
        &self,
        step: Step,
        authenticated: &AuthenticatedRequest,
        head: &Parts,
        body: Bytes,
    ) -> Result<Response, HttpError> {
        let snapshot = self.server.get_snapshot();
        let Some(Authority::BuiltIn(issuer)) = &snapshot.authority else {
            return Err(HttpError::unavailable("The configuration has just changed. Try again."));
        };
        match (step, &head.method) {
            (Step::Metadata, _) | (_, &Method::POST) => {}
            (_, &Method::GET) if step.is_page() => {}
            _ => return Err(HttpError::method_not_allowed("This endpoint requires POST.", "POST, OPTIONS")),
        }
        if step == Step::Metadata {
            return Ok(build_json_response(StatusCode::OK, &metadata::build_issuer_metadata(&issuer.url)));
        }
        let outcome = async {
            // The token endpoint has no rate limit, so that a flood cannot lock out a valid grant.
            if step.is_page() || step == Step::Register {
                self.check_address_rate(authenticated.address, step, &issuer.limits).await?;
            }
            let acquire_permit =
                || self.pages.try_acquire(MAX_CONCURRENT_PAGES).ok_or_else(OAuthError::temporarily_unavailable);
            let permit = step.is_page().then(acquire_permit).transpose()?;
            let (issuer, head, records) = (issuer.clone(), head.clone(), self.server.get_records());
            // Read for each request, because the Rust API can add tools at any time.
            let has_write_tools = snapshot.catalog.has_writes();
            run_on_thread(move || {
                let _permit = permit;
                handle_step(step, &issuer, has_write_tools, &head, &body, &records)
            })
            .await
        };
        Ok(outcome.await.unwrap_or_else(|error| {
            self.server.executor.metrics.count_rejection("oauth");
            build_error_response(step, issuer, head, &error)
        }))
    }

    pub(in crate::endpoint) async fn check_address_rate(
        &self,
        address: Option<IpAddr>,
        step: Step,
        limits: &Limits,
    ) -> Result<(), OAuthError> {
        let mut hasher = DefaultHasher::new();
        match address.map(|address| address.to_canonical()) {
            // One subscriber has a whole /64.
            Some(IpAddr::V6(address)) => (address.to_bits() >> 64).hash(&mut hasher),
            other => other.hash(&mut hasher),
        }
        let name = if step == Step::Register { "register" } else { "sign-in" };
        let key = (Arc::from((hasher.finish() % RATE_BUCKET_COUNT).to_string()), "address", name.into());
        self.server.executor.rates.count_call(key, limits.sign_in_rate, Some(self.get_store())).await?.map_err(
            |delay| {
                let seconds = delay.as_secs_f64().ceil();
                OAuthError::new(
                    ErrorCode::SlowDown,
                    format!("Too many requests from your address. Try again in {seconds} s."),
                )
            },
        )
    }
}

fn handle_step(
    step: Step,
    issuer: &Issuer,
    has_write_tools: bool,
    head: &Parts,
    body: &[u8],
    records: &Records,
) -> Result<Response, OAuthError> {
    if step == Step::Register {
        return Ok(build_json_response(StatusCode::CREATED, &issuer.register_client(body, records)?));
    }
    let is_get = head.method == Method::GET;
    let mut params = Params::parse(if is_get { head.uri.query().unwrap_or_default().as_bytes() } else { body })?;
    let cookie = BrowserIdCookie::from_headers(&head.headers, issuer.url.starts_with("https:"));
    let browser_id = cookie.get_browser_id();
    Ok(match step {
        Step::Authorize if is_get => {
            let consent = issuer.begin_consent(&params, has_write_tools, browser_id, records)?;
            with_header(page::render_consent(issuer, &consent), header::SET_COOKIE, &cookie.to_set_cookie_header())
        }
        Step::Authorize => match issuer.submit_consent(&params, browser_id, records)? {
            ConsentOutcome::Redirect(redirect) => redirect_to_client(redirect, issuer, records)?,
            ConsentOutcome::Retry(consent) => page::render_consent(issuer, &consent),
        },
        // WordPress put the credential in the fragment, which only a script can read.
        Step::WordPressCallback if is_get && params.get("password").or(params.get("success")).is_none() => {
            page::render_relay(issuer, "/oauth/wordpress")
        }
        Step::WordPressCallback => {
            redirect_to_client(issuer.finish_wordpress_sign_in(&params, is_get, browser_id, records)?, issuer, records)?
        }
        Step::Revoke => build_json_response(StatusCode::OK, &issuer.revoke_token(&params, records)?),
        _ => {
            if let Some(client_id) = parse_basic_client_id(head) {
                params.set_default("client_id", &client_id);
            }
            build_json_response(StatusCode::OK, &issuer.exchange_token(&params, records)?)
        }
    })
}

/// The browser that consents to a grant can review its user's changes.
fn redirect_to_client(redirect: ClientRedirect, issuer: &Issuer, records: &Records) -> Result<Response, OAuthError> {
    let response = build_redirect(redirect.url.as_str());
    let Some((id, url)) = redirect.writing_grant_id.zip(url::Url::parse(&issuer.url).ok()) else { return Ok(response) };
    let (credential, path) = (ReviewerCredential::Grant { id }, url.path().trim_end_matches('/'));
    let cookie = build_review_cookie(Some(&credential), path, url.scheme() == "https", records)?;
    Ok(with_header(response, header::SET_COOKIE, &cookie))
}

fn build_error_response(step: Step, issuer: &Issuer, head: &Parts, error: &OAuthError) -> Response {
    let status = match error.code {
        ErrorCode::TemporarilyUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorCode::SlowDown => StatusCode::TOO_MANY_REQUESTS,
        ErrorCode::AccessDenied => StatusCode::FORBIDDEN,
        ErrorCode::InvalidClient if step == Step::Token => StatusCode::UNAUTHORIZED,
        _ => StatusCode::BAD_REQUEST,
    };
    if step.is_page() {
        return page::render_error(issuer, status, &error.message);
    }
    let response = build_json_response(status, &json!({ "error": error.code, "error_description": error.message }));
    // Required by RFC 6749, section 5.2.
    if status == StatusCode::UNAUTHORIZED && parse_basic_client_id(head).is_some() {
        return with_header(response, header::WWW_AUTHENTICATE, "Basic realm=\"mcpman\"");
    }
    response
}

/// Some clients send their id by Basic authentication, although they have no secret.
fn parse_basic_client_id(head: &Parts) -> Option<String> {
    let encoded = head.headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes)?.strip_prefix(b"Basic ")?;
    let decoded = BASE64_STANDARD.decode(encoded).ok()?;
    let (id, _) = str::from_utf8(&decoded).ok()?.rsplit_once(':')?;
    Some(percent_encoding::percent_decode_str(id).decode_utf8().ok()?.into())
}

fn build_json_response(status: StatusCode, body: &Value) -> Response {
    build_response(status, "application/json", Body::Whole(body.to_string().into()))
}
