//! The result of the store's write probe. Anyone may request it, so probes run one at a time at a bounded rate.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{sync::Mutex, time::Instant};

const MIN_PROBE_INTERVAL: Duration = Duration::from_millis(250);
/// For a hung file system. Redis commands have a shorter timeout of their own.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct HealthMonitor {
    /// When the last probe ended. Locked while a probe runs.
    last_probe_time: Arc<Mutex<Option<Instant>>>,
    is_failing: AtomicBool,
}

impl HealthMonitor {
    /// Returns whether the store is healthy. Runs `probe` unless a recent or concurrent one gives the result.
    pub async fn check_health(self: &Arc<Self>, probe: impl Future<Output = io::Result<()>> + Send + 'static) -> bool {
        let (arrival_time, lock) = (Instant::now(), self.last_probe_time.clone());
        // While the store fails, one request at a time waits, since each occupies an Apache worker.
        let guard = if self.is_failing.load(Relaxed) {
            lock.try_lock_owned().ok()
        } else {
            tokio::time::timeout(PROBE_TIMEOUT, lock.lock_owned()).await.ok()
        };
        let Some(mut last_probe_time) = guard else { return false };
        let is_healthy = !self.is_failing.load(Relaxed);
        // An earlier failure is not reused, so a recovery shows immediately.
        let max_age = if is_healthy { MIN_PROBE_INTERVAL } else { Duration::ZERO };
        if last_probe_time.is_some_and(|time| arrival_time < time + max_age) {
            return is_healthy;
        }
        let monitor = self.clone();
        // A task, so that a client that disconnects cannot release the lock early.
        let task = tokio::spawn(async move {
            if let Some(time) = *last_probe_time {
                tokio::time::sleep_until(time + MIN_PROBE_INTERVAL).await;
            }
            let result = probe.await;
            *last_probe_time = Some(Instant::now());
            monitor.record_result(result)
        });
        match tokio::time::timeout(PROBE_TIMEOUT, task).await {
            Ok(result) => result.unwrap_or(false),
            Err(elapsed) => self.record_result(Err(elapsed.into())),
        }
    }

    /// Logs only a change, so that requests cannot flood the log.
    fn record_result(&self, result: io::Result<()>) -> bool {
        match (self.is_failing.swap(result.is_err(), Relaxed), &result) {
            (false, Err(error)) => log::error!("the store failed its health check: {error}"),
            (true, Ok(())) => log::info!("the store passes its health check again"),
            _ => {}
        }
        result.is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_flood_of_requests_runs_one_probe_for_each_interval() {
        for is_healthy in [true, false] {
            let (monitor, probe_count) = (Arc::new(HealthMonitor::default()), Arc::new(AtomicU32::new(0)));
            let start_time = Instant::now();
            for _ in 0..3 {
                let requests = (0..200).map(|_| {
                    let probe_count = probe_count.clone();
                    monitor.check_health(async move {
                        probe_count.fetch_add(1, Relaxed);
                        if is_healthy { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
                    })
                });
                assert_eq!(join_all(requests).await, [is_healthy; 200]);
            }
            assert!(MIN_PROBE_INTERVAL * (probe_count.load(Relaxed) - 1) <= start_time.elapsed());
        }
    }
}
