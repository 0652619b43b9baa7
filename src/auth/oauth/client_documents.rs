//! Fetches and caches client ID metadata documents.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use http::{HeaderMap, HeaderValue, header};
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use crate::{
    config::limits::{ByteLimit, Limits, PositiveDuration},
    http_client::BlockingClient,
    protocol::truncate_text,
};

const FETCH_TIMEOUT: PositiveDuration = PositiveDuration(Duration::from_secs(5));
const MAX_DOCUMENT_BYTES: ByteLimit = ByteLimit(16 << 10);
const MAX_CACHED_DOCUMENTS: usize = 128;
const DEFAULT_TTL: Duration = Duration::from_secs(3600);
const MAX_TTL: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct DocumentCache(Mutex<HashMap<Url, CacheEntry>>);

#[derive(Clone)]
struct CacheEntry {
    expires: Instant,
    /// JSON text, because a parsed value can be many times as large.
    document: Arc<str>,
}

impl DocumentCache {
    /// Uses the cached document if it is fresh and `is_usable`, or if the fetch fails. `None` if there is neither.
    pub(super) fn get_document(&self, url: &Url, limits: &Limits, is_usable: impl Fn(&Value) -> bool) -> Option<Value> {
        let entry = self.0.lock().get(url).cloned();
        let is_fresh = entry.as_ref().is_some_and(|entry| Instant::now() < entry.expires);
        let cached = entry.and_then(|entry| serde_json::from_str(&entry.document).ok());
        if is_fresh && cached.as_ref().is_some_and(is_usable) {
            return cached;
        }
        match fetch_document(url, limits) {
            Ok((document, ttl)) => {
                self.insert_document(url, &document, ttl);
                Some(document)
            }
            Err(error) => {
                // The error could reveal internal hosts, so it goes only to the log.
                let (url, error) = (truncate_text(url.as_str(), 200), error.to_string());
                log::warn!("cannot fetch the client metadata {url}: {}", truncate_text(&error, 300));
                cached
            }
        }
    }

    fn insert_document(&self, url: &Url, document: &Value, ttl: Duration) {
        let mut entries = self.0.lock();
        entries.remove(url);
        if document["client_id"] != url.as_str() {
            return;
        }
        if entries.len() >= MAX_CACHED_DOCUMENTS {
            let earliest_expiry = entries.values().map(|entry| entry.expires).min();
            entries.retain(|_, entry| Some(entry.expires) != earliest_expiry);
        }
        entries
            .insert(url.clone(), CacheEntry { expires: Instant::now() + ttl, document: document.to_string().into() });
    }
}

fn fetch_document(url: &Url, limits: &Limits) -> Result<(Value, Duration)> {
    let limits = Limits { timeout: FETCH_TIMEOUT, response_size: MAX_DOCUMENT_BYTES, ..limits.clone() };
    let headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static("application/json"))]);
    let response = BlockingClient::new_public_only(url, &limits).get(url, headers)?;
    let cache_control = response.headers().get(header::CACHE_CONTROL).and_then(|value| value.to_str().ok());
    Ok((BlockingClient::parse_json(&response)?, parse_ttl(cache_control.unwrap_or_default())))
}

fn parse_ttl(cache_control: &str) -> Duration {
    let parse_directive = |directive: &str| match directive.trim() {
        "no-cache" | "no-store" => Some(Duration::ZERO),
        directive => directive.strip_prefix("max-age=")?.parse().ok().map(Duration::from_secs),
    };
    cache_control.to_ascii_lowercase().split(',').filter_map(parse_directive).min().unwrap_or(DEFAULT_TTL).min(MAX_TTL)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_ttl_follows_cache_control_up_to_one_day() {
        let headers = ["", "public, Max-Age=60", "max-age=60, no-store", "max-age=999999999"];
        assert_eq!(headers.map(|header| parse_ttl(header).as_secs()), [3600, 60, 0, 86400]);
    }

    #[test]
    fn a_full_cache_evicts_the_document_that_expires_first() {
        let cache = DocumentCache::default();
        let build_url = |index| Url::parse(&format!("https://app.example/{index}")).unwrap();
        for index in 0..=MAX_CACHED_DOCUMENTS {
            let (url, ttl) = (build_url(index), if index == 7 { Duration::ZERO } else { DEFAULT_TTL });
            cache.insert_document(&url, &json!({ "client_id": url.as_str() }), ttl);
        }
        let entries = cache.0.lock();
        assert_eq!((entries.len(), entries.contains_key(&build_url(7))), (MAX_CACHED_DOCUMENTS, false));
    }
}
