//! The async runtime of a command.

use std::time::Duration;

use anyhow::Result;

use crate::daemon;

const MEMORY_RELEASE_INTERVAL: Duration = Duration::from_secs(5);

pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = daemon::create_runtime()?;
    runtime.spawn(release_memory_periodically());
    let result = runtime.block_on(future);
    // Only cancelled calls can still be running.
    runtime.shutdown_background();
    result
}

/// The allocator otherwise returns free memory to the kernel only while it is in use, so an idle daemon would keep its peak.
async fn release_memory_periodically() {
    loop {
        tokio::time::sleep(MEMORY_RELEASE_INTERVAL).await;
        mimalloc::collect(true);
    }
}
