//! Rate limit counters that all daemons share.

use std::{io, sync::LazyLock, time::Duration};

use redis::Script;

use super::client::{Idempotency, Redis};

/// The algorithm of `auth::rates`, in microseconds on the clock of Redis.
static COUNT_CALL: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time, period, cost = redis.call('TIME'), tonumber(ARGV[1]), tonumber(ARGV[2])
        local now = time[1] * 1000000 + time[2]
        local backlog = math.min(math.max((redis.call('GET', KEYS[1]) or 0) - now, 0), period) + cost
        if backlog > period then return backlog - period end
        redis.call('SET', KEYS[1], string.format('%d', now + backlog), 'PX', string.format('%d', backlog / 1000 + 1))
        return 0",
    )
});

impl Redis {
    /// Counts a call that uses `cost` of each `period`, or returns the delay until it would be allowed.
    pub async fn count_call(&self, name: &str, period: Duration, cost: Duration) -> io::Result<Result<(), Duration>> {
        let mut script = COUNT_CALL.key(self.build_key(&format!("rate:{name}")));
        let script = &*script.arg(period.as_micros() as u64).arg(cost.as_micros() as u64);
        let command = |mut connection| async move { script.invoke_async(&mut connection).await };
        let delay_micros = self.run_command(Idempotency::NonIdempotent, command).await?;
        Ok(if delay_micros == 0 { Ok(()) } else { Err(Duration::from_micros(delay_micros)) })
    }
}
