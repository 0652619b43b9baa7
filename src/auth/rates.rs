//! Rate limits, per caller and tool. The burst size equals the number of calls in one period.

use std::{
    collections::HashMap,
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{config::limits::Rate, store::Store};

/// The principal id, and the kind and name of the called entry.
pub type RateKey = (Arc<str>, &'static str, Arc<str>);

/// The theoretical arrival time of each key, as in the generic cell rate algorithm.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<RateKey, Instant>>);

impl Rates {
    /// Counts a call, or returns the delay until it would be allowed. With Redis, all daemons share the count.
    pub async fn count_call(
        &self,
        key: RateKey,
        rate: Rate,
        store: Option<&Store>,
    ) -> io::Result<Result<(), Duration>> {
        let (Some(redis), Rate::Limited { calls, per }) = (store.and_then(|store| store.redis.as_ref()), rate) else {
            return Ok(self.count_call_in_memory(key, rate, Instant::now()));
        };
        Box::pin(redis.count_call(&format!("{}:{}:{}", key.0, key.1, key.2), per, per / calls)).await
    }

    fn count_call_in_memory(&self, key: RateKey, rate: Rate, now: Instant) -> Result<(), Duration> {
        let Rate::Limited { calls, per } = rate else { return Ok(()) };
        let mut arrival_times = self.0.lock();
        let arrival_time = arrival_times.entry(key).or_insert(now);
        // A reload may have shortened the period.
        let next_arrival_time = (*arrival_time).clamp(now, now + per) + per / calls;
        if next_arrival_time > now + per {
            return Err(next_arrival_time - (now + per));
        }
        *arrival_time = next_arrival_time;
        Ok(())
    }

    pub fn remove_expired(&self, now: Instant) {
        self.0.lock().retain(|_, arrival_time| *arrival_time > now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_and_later_calls_are_limited_to_the_rate() {
        let (rates, start) = (Rates::default(), Instant::now());
        let rate = Rate::Limited { calls: 3, per: Duration::from_secs(60) };
        let count_call = |seconds| {
            rates.count_call_in_memory(("a".into(), "tool", "b".into()), rate, start + Duration::from_secs(seconds))
        };
        assert_eq!([count_call(0), count_call(0), count_call(0)], [Ok(()); 3]);
        assert_eq!(count_call(5), Err(Duration::from_secs(15)));
        assert_eq!([count_call(20), count_call(20)], [Ok(()), Err(Duration::from_secs(20))]);
    }
}
