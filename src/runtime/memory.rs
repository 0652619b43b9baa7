//! The memory budget, `limits.memory`.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::fair_semaphore::{SemaphoreMap, acquire_permits};

/// A buffer up to this size needs no reservation, because the limits on calls and connections bound the total. It is
/// also small enough to process on the event loop.
pub const SMALL_BUFFER_BYTES: usize = 64 << 10;

/// One pool for each stage of a call. A call reserves from the pools in this order and at most once from each, so
/// waiting calls cannot deadlock.
pub struct MemoryBudget {
    pub request_bodies: MemoryPool,
    pub parsed_requests: MemoryPool,
    pub upstream_bodies: MemoryPool,
    pub transforms: MemoryPool,
    pub responses: MemoryPool,
}

impl MemoryBudget {
    pub fn new(total_bytes: usize) -> Self {
        let create_pool = |sixteenths: usize| MemoryPool::new(total_bytes / 16 * sixteenths);
        Self {
            request_bodies: create_pool(2),
            parsed_requests: create_pool(3),
            upstream_bodies: create_pool(2),
            transforms: create_pool(6),
            responses: create_pool(3),
        }
    }
}

pub struct MemoryPool {
    total: Arc<Semaphore>,
    /// No owner (a caller or a source) can reserve more, so a stalled one leaves capacity for the others.
    pub share_bytes: usize,
    shares: SemaphoreMap,
}

impl MemoryPool {
    fn new(capacity_bytes: usize) -> Self {
        let share_bytes = (capacity_bytes / 4 * 3).min(u32::MAX as usize);
        Self { total: Arc::new(Semaphore::new(capacity_bytes)), share_bytes, shares: SemaphoreMap::new(share_bytes) }
    }

    /// Waits until `byte_count` bytes are available. A count above `share_bytes` reserves the whole share.
    pub async fn reserve(&self, owner: &str, byte_count: usize) -> MemoryPermit {
        if byte_count <= SMALL_BUFFER_BYTES {
            return MemoryPermit::default();
        }
        let count = byte_count.min(self.share_bytes) as u32;
        // Boxed, so that the futures of small calls stay small.
        Box::pin(async move {
            let share = acquire_permits(self.shares.get_or_create(owner), count).await;
            MemoryPermit(Some(Box::new([share, acquire_permits(self.total.clone(), count).await])))
        })
        .await
    }
}

/// Releases its bytes when dropped.
#[derive(Default)]
pub struct MemoryPermit(Option<Box<[OwnedSemaphorePermit; 2]>>);

impl MemoryPermit {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn shrink_to(&mut self, byte_count: usize) {
        for permit in self.0.iter_mut().flat_map(|permits| permits.iter_mut()) {
            drop(permit.split(permit.num_permits().saturating_sub(byte_count)));
        }
    }

    /// Keeps the size of `bytes` reserved until the last clone of the result is dropped.
    pub fn attach_to(mut self, bytes: Bytes) -> Bytes {
        if self.is_empty() {
            return bytes;
        }
        self.shrink_to(bytes.len());
        Bytes::from_owner(ReservedBytes { bytes, _permit: self })
    }
}

struct ReservedBytes {
    bytes: Bytes,
    _permit: MemoryPermit,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    fn try_reserve(pool: &MemoryPool, owner: &str, byte_count: usize) -> Option<MemoryPermit> {
        pool.reserve(owner, byte_count).now_or_never()
    }

    #[test]
    fn one_owner_cannot_exhaust_a_pool() {
        let pool = MemoryPool::new(4 * MIB);
        let _share = try_reserve(&pool, "a", 100 * MIB).unwrap();
        assert!(try_reserve(&pool, "a", MIB).is_none());
        let _rest = try_reserve(&pool, "b", MIB).unwrap();
        assert!(try_reserve(&pool, "c", MIB).is_none());
        assert!(try_reserve(&pool, "a", SMALL_BUFFER_BYTES).is_some());
    }

    #[test]
    fn an_attached_permit_shrinks_to_its_buffer_and_lives_as_long() {
        let pool = MemoryPool::new(4 * MIB);
        let bytes = try_reserve(&pool, "a", 3 * MIB).unwrap().attach_to(vec![0; MIB].into());
        assert!(try_reserve(&pool, "a", 2 * MIB).is_some() && try_reserve(&pool, "a", 3 * MIB).is_none());
        drop(bytes);
        assert!(try_reserve(&pool, "a", 3 * MIB).is_some());
    }
}
