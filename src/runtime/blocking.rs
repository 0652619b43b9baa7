//! Moves blocking work off the event loop.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

/// A release after every job would make consecutive 1 MB calls 60% more expensive, through page faults.
const MIN_RELEASE_INTERVAL: Duration = Duration::from_secs(1);

thread_local! {
    static LAST_RELEASE_TIME: Cell<Instant> = Cell::new(Instant::now());
}

/// Runs `work` on the blocking thread pool. A panic in `work` resumes in the caller.
pub async fn run_on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let work = move || {
        let result = work();
        release_thread_memory_if_due();
        result
    };
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The allocator caches free pages for each thread, and under steady load no pool thread exits. Each would otherwise
/// accumulate megabytes.
fn release_thread_memory_if_due() {
    if LAST_RELEASE_TIME.get().elapsed() >= MIN_RELEASE_INTERVAL {
        mimalloc::collect(true);
        LAST_RELEASE_TIME.set(Instant::now());
    }
}
