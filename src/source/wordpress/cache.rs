//! Caches what many calls look up and what rarely changes: names, post types and the time zone.

use std::{sync::Arc, time::Duration};

use moka::{future::Cache, policy::EvictionPolicy};
use serde_json::Value;

/// The longest time for which a renamed author or term keeps its old name.
const TTL: Duration = Duration::from_secs(60);
const MAX_BYTES: u64 = 2 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 400;

/// Whose view of the site a value is from. WordPress shows each user other authors and files.
#[derive(Clone, Eq, Hash, PartialEq)]
pub enum Viewer {
    Anonymous,
    /// The user of the source's credential.
    Source,
    /// A caller who signed in, by its ID.
    SignedIn(Arc<str>),
}

pub struct LookupCache(Cache<(Viewer, String), Arc<Value>>);

impl Default for LookupCache {
    fn default() -> Self {
        Self::with_ttl(TTL)
    }
}

impl LookupCache {
    fn with_ttl(ttl: Duration) -> Self {
        let count_bytes = |(_, key): &(Viewer, String), value: &Arc<Value>| {
            (key.len() + value.to_string().len() + ENTRY_OVERHEAD_BYTES) as u32
        };
        let builder = Cache::builder().max_capacity(MAX_BYTES).weigher(count_bytes);
        Self(builder.eviction_policy(EvictionPolicy::lru()).time_to_live(ttl).build())
    }

    pub async fn get_value(&self, viewer: &Viewer, key: &str) -> Option<Arc<Value>> {
        self.0.get(&(viewer.clone(), key.into())).await
    }

    pub async fn insert_value(&self, viewer: &Viewer, key: &str, value: Value) -> Arc<Value> {
        let value = Arc::new(value);
        self.0.insert((viewer.clone(), key.into()), value.clone()).await;
        value
    }

    /// Returns the slug of the type that a post was last seen with. It only selects the route to try first, and
    /// WordPress still checks each request, so all viewers share it.
    pub async fn get_type_hint(&self, id: u64) -> Option<String> {
        Some(self.get_value(&Viewer::Anonymous, &format_type_key(id)).await?.as_str()?.into())
    }

    pub async fn insert_type_hint(&self, id: u64, slug: &str) {
        self.insert_value(&Viewer::Anonymous, &format_type_key(id), slug.into()).await;
    }
}

fn format_type_key(id: u64) -> String {
    format!("type of {id}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_value_is_served_only_to_its_viewer_and_until_it_expires() {
        let (cache, viewer) = (LookupCache::with_ttl(Duration::from_secs(1)), Viewer::SignedIn("a".into()));
        cache.insert_value(&viewer, "key", 1.into()).await;
        assert_eq!(cache.get_value(&viewer, "key").await.as_deref(), Some(&1.into()));
        for other in [Viewer::Anonymous, Viewer::Source, Viewer::SignedIn("b".into())] {
            assert_eq!(cache.get_value(&other, "key").await, None);
        }
        tokio::time::sleep(Duration::from_millis(1100)).await;
        assert_eq!(cache.get_value(&viewer, "key").await, None);
    }
}
