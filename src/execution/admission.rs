//! Limits the calls in flight, so that no caller and no source can lock out the others.
//!
//! Each call occupies one of the web server's workers. `limits.calls` is open to everyone. Once it is reached, there are
//! `limits.calls / 2` further permits, for a caller that has fewer than `limits.calls / 4` calls to the same source.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::runtime::{ConcurrencyLimiter, Permit};

/// Limiters without permits are removed when there are this many.
const MAX_TRACKED_KEYS: usize = 1024;

/// A caller id and a source name, where `None` matches all.
type LimiterKey = (Option<Arc<str>>, Option<Arc<str>>);

#[derive(Default)]
pub struct Admission {
    total: ConcurrencyLimiter,
    /// For each caller and source: the limiters of the pair, of the caller and of the source.
    shares: Mutex<Limiters>,
}

#[derive(Default)]
struct Limiters {
    by_key: HashMap<LimiterKey, ConcurrencyLimiter>,
    /// Saves two of three lookups in `by_key`.
    by_pair: HashMap<(Arc<str>, Arc<str>), [ConcurrencyLimiter; 3]>,
}

impl Admission {
    /// Entries that have no source share the empty `source_name`.
    pub fn try_admit(&self, caller_id: &Arc<str>, source_name: &Arc<str>, max_calls: usize) -> Option<[Permit; 4]> {
        let Limiters { by_key, by_pair } = &mut *self.shares.lock();
        if by_pair.len() >= MAX_TRACKED_KEYS.max(4 * self.count_active_calls()) {
            by_pair.retain(|_, [pair, ..]| pair.count_permits() > 0);
            by_key.retain(|_, limiter| limiter.count_permits() > 0);
        }
        let [pair, caller, source] = by_pair.entry((caller_id.clone(), source_name.clone())).or_insert_with(|| {
            let mut get_limiter = |key: LimiterKey| by_key.entry(key).or_default().clone();
            let pair = ConcurrencyLimiter::default();
            [pair, get_limiter((Some(caller_id.clone()), None)), get_limiter((None, Some(source_name.clone())))]
        });
        let reserved_call_count = max_calls / 4;
        let max_pair_calls = if self.count_active_calls() < max_calls { max_calls } else { reserved_call_count };
        Some([
            pair.try_acquire(max_pair_calls)?,
            caller.try_acquire(max_calls + reserved_call_count)?,
            source.try_acquire(max_calls + reserved_call_count)?,
            self.total.try_acquire(max_calls + 2 * reserved_call_count)?,
        ])
    }

    pub fn count_active_calls(&self) -> usize {
        self.total.count_permits()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit_all(admission: &Admission, caller_id: &str, source_name: &str) -> Vec<[Permit; 4]> {
        std::iter::from_fn(|| admission.try_admit(&caller_id.into(), &source_name.into(), 64)).collect()
    }

    #[test]
    fn a_saturated_source_leaves_a_reserve_for_other_sources_however_many_callers_wait() {
        let admission = Admission::default();
        let held = [("a", "hung"), ("b", "hung"), ("c", "hung"), ("a", "other")]
            .map(|(caller_id, source_name)| admit_all(&admission, caller_id, source_name));
        assert_eq!(held.each_ref().map(Vec::len), [64, 16, 0, 16]);
        drop(held);
        assert_eq!(admission.count_active_calls(), 0);
    }

    #[test]
    fn a_greedy_caller_leaves_a_reserve_for_other_callers_however_many_sources_it_uses() {
        let admission = Admission::default();
        let held = [("a", "x"), ("a", "y"), ("a", "z"), ("b", "z"), ("c", "z")]
            .map(|(caller_id, source_name)| admit_all(&admission, caller_id, source_name));
        assert_eq!(held.map(|permits| permits.len()), [64, 16, 0, 16, 0]);
    }

    #[test]
    fn idle_callers_are_forgotten_and_active_ones_are_not() {
        let admission = Admission::default();
        let _held = admit_all(&admission, "active", "x");
        (0..3000).for_each(|index| assert_eq!(admit_all(&admission, &index.to_string(), "y").len(), 16));
        assert!(admission.shares.lock().by_key.len() <= MAX_TRACKED_KEYS + 2);
        assert!(admit_all(&admission, "active", "x").is_empty());
    }
}
