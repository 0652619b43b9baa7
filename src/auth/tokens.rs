//! Bearer tokens. Each record is named by the token's hash, and never contains the token.

use std::{io, time::Duration};

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::*;
use serde::{Deserialize, Serialize};

use super::error::AuthError;
use crate::{
    auth::principal::{AuthMethod, Permissions, Principal},
    catalog::portable::is_portable_name,
    journal::CallerOrigin,
    store::{RecordKind, Records, generate_random_bytes, get_unix_time},
};

/// Lets secret scanners and users identify a leaked token.
pub const PREFIX: &str = "mcpman_";
/// The name that a token's `--tools` must allow for it to read the metrics.
pub const METRICS: &str = "metrics";

#[derive(Default, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    /// Globs. Empty means all.
    pub tools: Vec<String>,
    pub write: bool,
    /// It signs in to the review page, and calls no tool.
    #[serde(default)]
    pub approve: bool,
    /// Set at the first request with a token that may write or approve. From then on, an assistant is known to hold it.
    #[serde(default)]
    pub is_used_as_bearer: bool,
    /// Unix time.
    pub created: u64,
    pub expires: Option<u64>,
}

/// The secrets have 256 random bits, so a fast hash is as safe as a slow one.
pub fn hash_secret(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, secret.as_bytes()))
}

/// The length of 256 bits in base64.
pub const RANDOM_TEXT_LENGTH: usize = 43;

pub fn generate_random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(generate_random_bytes::<32>())
}

/// Each token with its hash, oldest first.
pub fn list_tokens(records: &Records) -> io::Result<Vec<(String, Token)>> {
    let mut tokens = records.list_records::<Token>(RecordKind::Tokens)?;
    tokens.sort_by_cached_key(|(_, token)| (token.created, token.name.clone()));
    Ok(tokens)
}

/// Stores `token` with the current time, and returns its secret.
pub fn add_token(records: &Records, token: Token, ttl: Option<Duration>) -> Result<String> {
    let name = &token.name;
    ensure!(is_portable_name(name), "a token's name must be 1 to 64 letters, digits, _ or -");
    let is_new = list_tokens(records)?.iter().all(|(_, other)| other.name != *name);
    ensure!(is_new, "there is already a token named {name}; revoke it, or choose another name");
    let (secret, created) = (format!("{PREFIX}{}", generate_random_text()), get_unix_time());
    let expires = ttl.map(|ttl| created + ttl.as_secs().max(1));
    records.create(RecordKind::Tokens, &hash_secret(&secret), &Token { created, expires, ..token })?;
    Ok(secret)
}

/// Returns the unexpired token with this hash.
pub fn find_token(records: &Records, hash: &str) -> Result<Token, AuthError> {
    let token: Token = records.get(RecordKind::Tokens, hash)?.ok_or(AuthError::Unknown)?;
    if token.expires.is_some_and(|expires| get_unix_time() >= expires) { Err(AuthError::Expired) } else { Ok(token) }
}

pub(super) fn authenticate_token(secret: &str, records: &Records) -> Result<Principal, AuthError> {
    let hash = hash_secret(secret);
    let token = find_token(records, &hash)?;
    if (token.write || token.approve) && !token.is_used_as_bearer {
        let mark = |token: &mut Option<Token>| token.iter_mut().for_each(|token| token.is_used_as_bearer = true);
        // Reads should survive a full store, and the next request tries again.
        if let Err(error) = records.update(RecordKind::Tokens, &hash, mark) {
            log::warn!("cannot record the first use of a token: {error}");
        }
    }
    if token.approve {
        return Err(AuthError::Invalid(
            "This token calls no tool. Now that a client holds it, it is of no other use either.",
        ));
    }
    Ok(token.to_principal(&hash))
}

impl Token {
    pub(super) fn to_principal(&self, hash: &str) -> Principal {
        Principal {
            // The hash keeps a new token with an old name out of the old one's sessions.
            id: format!("token:{}:{hash:.12}", self.name).into(),
            name: format!("token:{}", self.name),
            permissions: self.get_permissions(),
            auth_method: AuthMethod::Token,
            origin: CallerOrigin::Token { hash: hash.into() },
        }
    }

    pub fn get_permissions(&self) -> Permissions {
        Permissions::new(Some(self.tools.as_slice()).filter(|globs| !globs.is_empty()), self.write)
    }
}
