//! Access tokens of an external provider: JWTs, verified with the keys at the `jwks_uri` of its metadata.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header, Validation,
    errors::ErrorKind,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{error::AuthError, tokens::hash_secret};
use crate::{
    auth::principal::{AuthMethod, Permissions, Principal},
    config::{
        access::{Jwt, is_secure},
        limits::Limits,
    },
    http_client::BlockingClient,
    journal::CallerOrigin,
    protocol::truncate_text,
};

/// Also the maximum time for which a key is accepted after a reachable provider has removed it.
const KEY_CACHE_TTL: Duration = Duration::from_secs(300);
/// Limits the requests to the provider that tokens with unknown key ids can cause.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(2);
const CLOCK_SKEW_SECONDS: u64 = 30;

type SigningKeys = Vec<(Option<String>, DecodingKey)>;

pub struct Provider {
    pub settings: Jwt,
    limits: Limits,
    keys: Mutex<Option<(Instant, Arc<SigningKeys>)>>,
    /// Locked during a fetch.
    last_fetch: Mutex<Option<Instant>>,
}

impl Provider {
    pub fn new(settings: Jwt, limits: &Limits) -> Self {
        Self { settings, limits: limits.clone(), keys: Mutex::default(), last_fetch: Mutex::default() }
    }

    pub(super) fn authenticate_token(&self, token: &str) -> Result<Principal, AuthError> {
        let header =
            jsonwebtoken::decode_header(token).ok().filter(|header| header.alg.family() != AlgorithmFamily::Hmac);
        let header = header.ok_or(AuthError::Invalid("The token is not a JWT signed with a public key."))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["aud", "exp", "iss", "sub"]);
        // Together these tolerate clock skew for `nbf`, but not for `exp`.
        (validation.validate_nbf, validation.leeway, validation.reject_tokens_expiring_in_less_than) =
            (true, CLOCK_SKEW_SECONDS, CLOCK_SKEW_SECONDS);

        let mut auth_error = AuthError::Invalid("The token is not signed by the issuer's keys.");
        for (_, key) in self.get_keys(&header)?.iter().filter(|key| matches_header(key, &header)) {
            auth_error = match jsonwebtoken::decode::<Value>(token, key, &validation).map_err(|error| error.into_kind())
            {
                Ok(decoded) => return self.build_principal(&decoded.claims),
                Err(ErrorKind::ExpiredSignature) => AuthError::Expired,
                Err(ErrorKind::ImmatureSignature) => AuthError::Invalid("The token is not valid yet."),
                Err(ErrorKind::InvalidAudience) => AuthError::Invalid("The token is for another audience."),
                Err(ErrorKind::InvalidIssuer) => AuthError::Invalid("The token is from another issuer."),
                Err(ErrorKind::MissingRequiredClaim(_)) => AuthError::Invalid("The token needs aud, exp, iss and sub."),
                Err(_) => continue,
            };
        }
        Err(auth_error)
    }

    fn build_principal(&self, claims: &Value) -> Result<Principal, AuthError> {
        let scope_claims = [&claims["scope"], &claims["scp"]]
            .map(|claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice));
        let scopes =
            || scope_claims.iter().copied().flatten().filter_map(Value::as_str).flat_map(str::split_whitespace);
        let has_scope = |expected: &str| scopes().any(|scope| scope == expected);
        let Jwt { issuer, read_scope, write_scope, .. } = &self.settings;
        if !(read_scope.is_empty() || has_scope(read_scope) || has_scope(write_scope)) {
            return Err(AuthError::LacksScope);
        }
        let id = hash_secret(&json!([issuer, claims["sub"], claims["client_id"], claims["azp"]]).to_string());
        let name = format!("jwt:{:?}", truncate_text(claims["sub"].as_str().unwrap_or_default(), 100));
        Ok(Principal {
            id: format!("jwt:{id}").into(),
            name,
            permissions: Permissions::new(None, has_scope(write_scope)),
            auth_method: AuthMethod::OAuth,
            origin: CallerOrigin::External { issuer: issuer.clone() },
        })
    }

    /// Returns the cached keys, even after their TTL, while the provider is unreachable.
    fn get_keys(&self, header: &Header) -> Result<Arc<SigningKeys>, AuthError> {
        let cached = self.keys.lock().clone().filter(|(_, keys)| keys.iter().any(|key| matches_header(key, header)));
        let fetch_lock = match cached {
            Some((fetched, keys)) if fetched.elapsed() < KEY_CACHE_TTL => return Ok(keys),
            Some(_) => self.last_fetch.try_lock(),
            None => self.last_fetch.try_lock_for(MIN_FETCH_INTERVAL),
        };
        if let Some(mut last_fetch) =
            fetch_lock.filter(|last_fetch| last_fetch.is_none_or(|time| time.elapsed() > MIN_FETCH_INTERVAL))
        {
            match self.fetch_keys() {
                Ok(keys) => *self.keys.lock() = Some((Instant::now(), keys.into())),
                Err(error) => log::error!("cannot get the keys of {}: {error:#}", self.settings.issuer),
            }
            *last_fetch = Some(Instant::now());
        }
        self.keys.lock().clone().map(|(_, keys)| keys).ok_or(AuthError::Unavailable)
    }

    pub fn fetch_keys(&self) -> Result<SigningKeys> {
        let issuer = Url::parse(&self.settings.issuer)?;
        let (http_client, path) = (BlockingClient::new(&issuer, &self.limits), issuer.path().trim_end_matches('/'));
        let fetch_metadata = |path: String| http_client.get_json::<Value>(&issuer.join(&path)?);
        let metadata = fetch_metadata(format!("/.well-known/oauth-authorization-server{path}"))
            .or_else(|_| fetch_metadata(format!("/.well-known/openid-configuration{path}")))
            .or_else(|_| fetch_metadata(format!("{path}/.well-known/openid-configuration")))?;
        ensure!(
            metadata["issuer"] == self.settings.issuer,
            "its metadata has the issuer {}; `issuer` must match that exactly",
            metadata["issuer"]
        );
        let url = metadata["jwks_uri"].as_str().and_then(|url| Url::parse(url).ok()).filter(is_secure);
        let url = url.context("its metadata has no https:// jwks_uri")?;
        let key_set: Value = BlockingClient::new(&url, &self.limits).get_json(&url)?;
        // A key of an unsupported type is skipped, so that the others remain usable.
        let signing_keys = key_set["keys"].as_array().into_iter().flatten().filter_map(|key| {
            let key =
                Jwk::deserialize(key).ok().filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption))?;
            Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))
        });
        Some(signing_keys.collect::<SigningKeys>())
            .filter(|keys| !keys.is_empty())
            .context("it publishes no signing key")
    }
}

fn matches_header((id, key): &(Option<String>, DecodingKey), header: &Header) -> bool {
    key.family() == header.alg.family() && (header.kid.is_none() || header.kid == *id)
}
