//! A semaphore whose waiting callers take permits in round-robin order.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// One semaphore for each key, which exists while it has holders or waiters.
pub(super) struct SemaphoreMap {
    permit_count: usize,
    by_key: Mutex<HashMap<Box<str>, Weak<Semaphore>>>,
}

impl SemaphoreMap {
    pub fn new(permit_count: usize) -> Self {
        Self { permit_count, by_key: Mutex::default() }
    }

    pub fn get_or_create(&self, key: &str) -> Arc<Semaphore> {
        let mut by_key = self.by_key.lock();
        by_key.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(self.permit_count));
            by_key.retain(|_, semaphore| semaphore.strong_count() > 0);
            by_key.insert(key.into(), Arc::downgrade(&semaphore));
            semaphore
        })
    }
}

pub(super) async fn acquire_permits(semaphore: Arc<Semaphore>, count: u32) -> OwnedSemaphorePermit {
    semaphore.acquire_many_owned(count).await.expect("the semaphore is never closed")
}

pub struct FairSemaphore {
    permits: Arc<Semaphore>,
    /// Limits each caller to one position in the queue for `permits`.
    queue_positions: SemaphoreMap,
}

impl FairSemaphore {
    pub fn new(permit_count: usize) -> Self {
        Self { permits: Arc::new(Semaphore::new(permit_count)), queue_positions: SemaphoreMap::new(1) }
    }

    pub fn try_acquire(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().try_acquire_owned().ok()
    }

    pub async fn acquire(&self, caller_id: &str) -> OwnedSemaphorePermit {
        let _position = acquire_permits(self.queue_positions.get_or_create(caller_id), 1).await;
        acquire_permits(self.permits.clone(), 1).await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_caller_does_not_wait_behind_the_whole_backlog_of_another() {
        let (semaphore, order) = (FairSemaphore::new(1), Mutex::new(String::new()));
        let held = semaphore.try_acquire();
        let waiters = join_all(["a", "a", "a", "b"].map(async |caller_id| {
            let _permit = semaphore.acquire(caller_id).await;
            order.lock().push_str(caller_id);
        }));
        tokio::join!(biased; waiters, async { drop(held) });
        assert_eq!(*order.lock(), "abaa");
    }
}
