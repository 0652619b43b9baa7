//! Caches the outputs of one source, and merges identical calls in flight.
//!
//! It outlives reloads, because a write that began under one configuration must invalidate the reads of the next.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{SHA256, digest};
use moka::{Expiry, future::Cache, policy::EvictionPolicy};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::catalog::{EntryOutput, Error};

/// The memory of an entry apart from its output.
const ENTRY_OVERHEAD_BYTES: usize = 256;
/// A write whose outcome is unknown may still be running upstream. This is Apache's default timeout.
const UNKNOWN_WRITE_DURATION: Duration = Duration::from_secs(300);

type CacheKey = [u8; 32];
type CachedOutput = (Arc<EntryOutput>, Duration);

#[derive(Default)]
pub struct SourceCache(Mutex<CacheState>);

#[derive(Default)]
struct CacheState {
    /// Replaced rather than cleared, so that a read in flight cannot insert what it saw before a write.
    outputs: Option<Cache<CacheKey, CachedOutput>>,
    active_write_count: usize,
    bypass_until: Option<Instant>,
}

struct PerEntryTtl;

impl Expiry<CacheKey, CachedOutput> for PerEntryTtl {
    fn expire_after_create(&self, _: &CacheKey, (_, ttl): &CachedOutput, _: Instant) -> Option<Duration> {
        Some(*ttl)
    }
}

/// Suspends caching until it is dropped.
pub struct WriteGuard {
    cache: Arc<SourceCache>,
    pub is_outcome_unknown: bool,
}

impl Drop for WriteGuard {
    fn drop(&mut self) {
        let mut state = self.cache.0.lock();
        state.active_write_count -= 1;
        if self.is_outcome_unknown {
            state.bypass_until = Some(Instant::now() + UNKNOWN_WRITE_DURATION);
        }
    }
}

impl SourceCache {
    pub fn clear(&self) {
        self.0.lock().outputs = None;
    }

    pub fn begin_write(self: Arc<Self>) -> WriteGuard {
        let mut state = self.0.lock();
        (state.outputs, state.active_write_count) = (None, state.active_write_count + 1);
        drop(state);
        WriteGuard { cache: self, is_outcome_unknown: false }
    }

    /// `identity` has everything that the output depends on. Errors are not cached. If the call that is fetching is
    /// cancelled, one that waits for it takes over.
    pub async fn get_or_fetch(
        &self,
        mut identity: Value,
        ttl: Duration,
        max_bytes: usize,
        fetch: impl Future<Output = Result<Arc<EntryOutput>, Error>>,
    ) -> Result<Arc<EntryOutput>, Error> {
        let Some(outputs) = self.get_outputs(max_bytes) else { return fetch.await };
        identity.sort_all_objects();
        let key = digest(&SHA256, json!(identity).to_string().as_bytes());
        let key = key.as_ref().try_into().expect("SHA-256 has 32 bytes");
        let entry = outputs.entry(key).or_try_insert_with(async { Ok((fetch.await?, ttl)) }).await;
        let entry = entry.map_err(Arc::<Error>::unwrap_or_clone)?;
        if entry.is_fresh() {
            // moka otherwise defers eviction, and would exceed `max_bytes` meanwhile.
            outputs.run_pending_tasks().await;
        }
        Ok(entry.into_value().0)
    }

    /// Returns `None` while a write may be in progress.
    fn get_outputs(&self, max_bytes: usize) -> Option<Cache<CacheKey, CachedOutput>> {
        let mut state = self.0.lock();
        if state.active_write_count > 0 || state.bypass_until.is_some_and(|time| Instant::now() < time) {
            return None;
        }
        let create_cache = || {
            Cache::builder()
                .max_capacity(max_bytes as u64)
                .weigher(|_, (output, _): &CachedOutput| (output.count_bytes() + ENTRY_OVERHEAD_BYTES) as u32)
                .eviction_policy(EvictionPolicy::lru())
                .expire_after(PerEntryTtl)
                .build()
        };
        Some(state.outputs.get_or_insert_with(create_cache).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether the source was called.
    async fn read_through(cache: &SourceCache, during_fetch: impl FnOnce()) -> bool {
        let mut was_fetched = false;
        let fetch = async {
            was_fetched = true;
            during_fetch();
            Ok(Arc::new(EntryOutput::Tool("value".into())))
        };
        assert!(cache.get_or_fetch(json!(1), Duration::from_secs(3600), 1 << 20, fetch).await.is_ok());
        was_fetched
    }

    #[tokio::test]
    async fn nothing_that_was_read_before_or_during_a_write_is_served_after_it() {
        let cache = Arc::new(SourceCache::default());
        assert!(read_through(&cache, || drop(cache.clone().begin_write())).await);
        assert_eq!([read_through(&cache, || ()).await, read_through(&cache, || ()).await], [true, false]);
        let write = cache.clone().begin_write();
        assert!(read_through(&cache, || drop(write)).await);
        assert_eq!([read_through(&cache, || ()).await, read_through(&cache, || ()).await], [true, false]);
    }

    #[tokio::test]
    async fn a_write_with_an_unknown_outcome_suspends_caching() {
        let cache = Arc::new(SourceCache::default());
        cache.clone().begin_write().is_outcome_unknown = true;
        assert_eq!([read_through(&cache, || ()).await, read_through(&cache, || ()).await], [true, true]);
    }
}
