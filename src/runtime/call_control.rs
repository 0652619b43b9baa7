//! The deadline and cancellation state of one call, shared with the threads that work on it.

use std::{
    sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst},
    time::{Duration, Instant},
};

const UNCOMMITTED: u8 = 0;
const COMMITTED: u8 = 1;
const CANCELLED: u8 = 2;

/// A write is either cancelled or committed, never both. So a cancelled write is never sent, and a committed one is
/// never interrupted.
pub struct CallControl {
    pub deadline: Instant,
    write_state: AtomicU8,
    is_finished: AtomicBool,
}

impl CallControl {
    pub fn new(timeout: Duration) -> Self {
        Self { deadline: Instant::now() + timeout, write_state: UNCOMMITTED.into(), is_finished: false.into() }
    }

    /// Whether remaining work is useless: the call has finished, was cancelled or has passed its deadline.
    pub fn is_stopped(&self) -> bool {
        self.is_finished() || self.write_state.load(SeqCst) == CANCELLED || Instant::now() >= self.deadline
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(SeqCst)
    }

    pub fn finish(&self) {
        self.is_finished.store(true, SeqCst);
    }

    /// Must return true before the first side effect.
    pub fn try_commit(&self) -> bool {
        self.is_committed() || (!self.is_stopped() && self.try_enter(COMMITTED))
    }

    pub fn is_committed(&self) -> bool {
        self.write_state.load(SeqCst) == COMMITTED
    }

    /// Returns false if the call has already committed.
    pub fn try_cancel(&self) -> bool {
        self.try_enter(CANCELLED)
    }

    fn try_enter(&self, state: u8) -> bool {
        let result = self.write_state.compare_exchange(UNCOMMITTED, state, SeqCst, SeqCst);
        result.is_ok() || result == Err(state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_either_committed_or_cancelled() {
        let [committed, cancelled] = [(); 2].map(|()| CallControl::new(Duration::from_secs(60)));
        assert_eq!([committed.try_commit(), committed.try_cancel(), committed.is_stopped()], [true, false, false]);
        assert_eq!([cancelled.try_cancel(), cancelled.try_commit(), cancelled.is_stopped()], [true, false, true]);
    }

    #[test]
    fn a_write_cannot_commit_after_its_deadline() {
        assert!(!CallControl::new(Duration::ZERO).try_commit());
    }
}
