//! Counts concurrent users of a resource against a limit that a reload may change.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

#[derive(Clone, Default)]
pub struct ConcurrencyLimiter(Arc<AtomicUsize>);

/// Counts as one user until dropped.
pub struct Permit(ConcurrencyLimiter);

impl ConcurrencyLimiter {
    pub fn try_acquire(&self, max_count: usize) -> Option<Permit> {
        self.0.fetch_update(Relaxed, Relaxed, |count| (count < max_count).then_some(count + 1)).ok()?;
        Some(Permit(self.clone()))
    }

    pub fn count_permits(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}
