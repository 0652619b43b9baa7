//! Authenticates bearer tokens of every kind, and caches the principals briefly.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{authority::Authority, error::AuthError, tokens};
use crate::{auth::principal::Principal, runtime::run_on_thread, store::Records};

/// Also the maximum time for which a revoked token is still accepted.
const CACHE_TTL: Duration = Duration::from_millis(500);
const MAX_CACHED_TOKENS: usize = 1024;

#[derive(Default)]
pub struct TokenCache(Mutex<HashMap<Box<str>, CacheEntry>>);

struct CacheEntry {
    verified_at: Instant,
    principal: Arc<Principal>,
}

impl TokenCache {
    pub fn get_cached_caller(&self, secret: &str) -> Option<Arc<Principal>> {
        let entries = self.0.lock();
        entries.get(secret).filter(|entry| entry.verified_at.elapsed() < CACHE_TTL).map(|entry| entry.principal.clone())
    }

    pub async fn authenticate_token(
        &self,
        secret: &str,
        records: Records,
        authority: Option<Authority>,
    ) -> Result<Arc<Principal>, AuthError> {
        let (owned_secret, verified_at) = (secret.to_owned(), Instant::now());
        let principal = Arc::new(run_on_thread(move || resolve_principal(&owned_secret, &records, authority)).await?);
        let mut entries = self.0.lock();
        if entries.len() >= MAX_CACHED_TOKENS {
            entries.clear();
        }
        entries.insert(secret.into(), CacheEntry { verified_at, principal: principal.clone() });
        Ok(principal)
    }
}

/// Only OAuth tokens contain a dot.
fn resolve_principal(secret: &str, records: &Records, authority: Option<Authority>) -> Result<Principal, AuthError> {
    match authority.filter(|_| secret.contains('.')) {
        Some(Authority::BuiltIn(issuer)) => issuer.authenticate_token(secret, records),
        Some(Authority::External(provider)) => provider.authenticate_token(secret),
        None => tokens::authenticate_token(secret, records),
    }
}
