mod client;
mod gate;
mod process;
mod upstream;

use std::time::{Duration, Instant};

pub use client::*;
pub use gate::Gate;
pub use process::*;
pub use serde_json::{Value, json};
pub use upstream::*;

/// Waits for something that happens in the background.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        sleep_ms(10);
    }
}

pub fn sleep_ms(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, expected: &str) {
    assert!(text.as_ref().contains(expected), "{expected:?} is not in {:?}", text.as_ref());
}

/// Runs `work` on `count` threads at once.
pub fn run_concurrently<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Runs a server of the Rust API until the tests end.
pub fn serve_in_background(server: mcpman::Server, transport: mcpman::Transport) {
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(server.serve(transport)).unwrap();
    });
}
