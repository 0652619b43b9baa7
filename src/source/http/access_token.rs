//! Gets and renews an access token with OAuth 2 client credentials.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail, ensure};
use http::{HeaderValue, Method, StatusCode, header};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::redact::Redactor;
use crate::{
    catalog::Error,
    config::{auth::ClientCredentials, credential::Credential},
    http_client::BlockingClient,
    runtime::run_on_thread,
};

/// A token is renewed this long before it expires, or after three quarters of a shorter lifetime.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// Calls share a failure for this long, so that they do not each repeat the token request.
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);
/// If a new token gets a 401 too, the token is not the cause, and a 401 causes no renewal for this long.
const REJECTION_LIFETIME: Duration = Duration::from_secs(10);

pub struct TokenProvider {
    source_name: String,
    credentials: ClientCredentials,
    client: BlockingClient,
    /// Held during a token request, so that parallel calls wait for one.
    renewal: Arc<tokio::sync::Mutex<RenewalState>>,
    token: parking_lot::Mutex<Option<AccessToken>>,
    new_token_rejected_at: parking_lot::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct RenewalState {
    failed_at: Option<Instant>,
    /// Some servers take the id and the secret only as form fields.
    sends_secret_in_form: bool,
}

#[derive(Clone)]
struct AccessToken {
    credential: Arc<Credential>,
    /// Also covers the previous token, which a response in flight may still echo.
    redacted: Arc<Credential>,
    /// `None` if the server gave no lifetime.
    renew_at: Option<Instant>,
    expires_at: Option<Instant>,
}

impl TokenProvider {
    pub fn new(source_name: &str, credentials: ClientCredentials, client: BlockingClient) -> Arc<Self> {
        let (renewal, token, new_token_rejected_at) = Default::default();
        Arc::new(Self { source_name: source_name.into(), credentials, client, renewal, token, new_token_rejected_at })
    }

    pub fn get_redacted_tokens(&self) -> Option<Arc<Credential>> {
        self.token.lock().as_ref().map(|token| token.redacted.clone())
    }

    pub fn record_new_token_rejection(&self) {
        *self.new_token_rejected_at.lock() = Some(Instant::now());
    }

    pub fn should_renew_after_rejection(&self) -> bool {
        self.new_token_rejected_at.lock().is_none_or(|time| time.elapsed() > REJECTION_LIFETIME)
    }

    /// Returns a valid token other than `rejected`.
    pub async fn get_token(self: &Arc<Self>, rejected: Option<&Arc<Credential>>) -> Result<Arc<Credential>, Error> {
        let find_token = |get_deadline: fn(&AccessToken) -> Option<Instant>| {
            let token = self
                .token
                .lock()
                .clone()
                .filter(|token| get_deadline(token).is_none_or(|time| Instant::now() < time))?;
            Some(token.credential).filter(|token| !rejected.is_some_and(|rejected| Arc::ptr_eq(rejected, token)))
        };
        let find_usable = || find_token(|token| token.renew_at);
        if let Some(token) = find_usable() {
            return Ok(token);
        }
        let mut state = self.renewal.clone().lock_owned().await;
        let token = match find_usable() {
            None if state.failed_at.is_none_or(|time| time.elapsed() > FAILURE_LIFETIME) => {
                // The thread keeps the lock, so that a cancelled call neither loses the token nor starts a second request.
                let provider = self.clone();
                let result = run_on_thread(move || provider.renew_token(&mut state)).await;
                result.inspect_err(|error| log::warn!("source {}: {error:#}", self.source_name)).ok()
            }
            token => token,
        };
        // A renewal starts early, so the current token may outlast a short outage.
        token.or_else(|| find_token(|token| token.expires_at)).ok_or_else(|| {
            Error::new(
                "The upstream's authorization server issued no access token, so nothing was done. Try again later; if \
                 that fails, the server's operator must check the log and the client credentials.",
            )
        })
    }

    /// For `doctor`. Blocks.
    pub fn check_credentials(&self) -> Result<()> {
        self.renew_token(&mut RenewalState::default()).map(drop)
    }

    fn renew_token(&self, state: &mut RenewalState) -> Result<Arc<Credential>> {
        let started = Instant::now();
        let result = self.request_token(state).context("cannot get an access token");
        state.failed_at = result.is_err().then(Instant::now);
        let (credential, lifetime) = result?;
        let mut token = self.token.lock();
        let redacted = token.iter().fold(credential.clone(), |new, old| new.with_patterns_of(&old.credential)).into();
        let renew_at = lifetime.and_then(|lifetime| started.checked_add(lifetime - RENEWAL_MARGIN.min(lifetime / 4)));
        let expires_at = lifetime.and_then(|lifetime| started.checked_add(lifetime));
        Ok(token
            .insert(AccessToken { credential: credential.into(), redacted, renew_at, expires_at })
            .credential
            .clone())
    }

    fn request_token(&self, state: &mut RenewalState) -> Result<(Credential, Option<Duration>)> {
        let (mut status, mut body) = self.send_token_request(state.sends_secret_in_form)?;
        if matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED)
            && let (StatusCode::OK, other_body) = self.send_token_request(!state.sends_secret_in_form)?
        {
            (status, body, state.sends_secret_in_form) = (StatusCode::OK, other_body, !state.sends_secret_in_form);
        }
        let Some(token) = body["access_token"].as_str().filter(|token| status.is_success() && !token.is_empty()) else {
            let reasons = ["error", "error_description"].into_iter().filter_map(|key| body[key].as_str());
            let reason = Redactor([Some(&self.credentials.basic), None], None)
                .redact_for_log(&Vec::from_iter(reasons).join(": "));
            bail!("`token_url` returned {status} without an access token {reason:?}");
        };
        let is_bearer = body["token_type"].as_str().is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"));
        ensure!(is_bearer, "`token_url` returned a token whose type is not Bearer");
        let seconds = body["expires_in"].as_f64().or_else(|| body["expires_in"].as_str()?.parse().ok());
        let lifetime =
            seconds.filter(|seconds| *seconds > 0.0).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok((Credential::new_bearer(token).map_err(anyhow::Error::msg)?, lifetime))
    }

    fn send_token_request(&self, sends_secret_in_form: bool) -> Result<(StatusCode, Value)> {
        let ClientCredentials { token_url, client_id, client_secret, basic, fields } = &self.credentials;
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials").extend_pairs(fields);
        let mut headers = basic.to_headers();
        if sends_secret_in_form {
            headers.clear();
            form.append_pair("client_id", client_id).append_pair("client_secret", client_secret.expose_secret());
        }
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        // Tokens are requested rarely, and a POST is not retried if a pooled connection turns out to be closed.
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        let response = self.client.send_request(Method::POST, token_url, headers, Some(form.finish().into()))?;
        Ok((response.status(), serde_json::from_slice(response.body()).unwrap_or_default()))
    }
}
