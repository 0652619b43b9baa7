//! Runs blocking ureq code on the event loop, on a separate stack that is suspended whenever its socket would block.
//!
//! A hand-over to another thread and back costs more CPU time than all the rest of a small call.

use std::{
    cell::{Cell, RefCell},
    io::ErrorKind,
    ptr::NonNull,
    sync::Arc,
};

use generator::{Generator, Gn, co_yield_with};
use tokio::{io::Interest, net::TcpStream, time::timeout_at};

use super::{
    attempt::AttemptResult,
    scope::{self, RequestScope},
};
use crate::runtime::CallControl;

/// Only the pages that are touched use memory.
const STACK_WORDS: usize = 1 << 17;

enum FiberState {
    Blocked(Arc<TcpStream>, Interest),
    Finished(AttemptResult),
}

struct Fiber(Generator<'static, (), FiberState>);

thread_local! {
    static IS_ENABLED: Cell<bool> = const { Cell::new(false) };
    /// Reusable stacks. Their count is the peak request concurrency.
    static IDLE_FIBERS: RefCell<Vec<Fiber>> = const { RefCell::new(Vec::new()) };
}

/// A suspended fiber must resume on the same thread. So only the code that creates a current-thread runtime, and
/// drives it from one thread, may call this. An embedder's runtime gives no such guarantee.
pub fn enable_fibers_on_this_thread() {
    // Cancellation unwinds the fiber's stack.
    IS_ENABLED.set(cfg!(panic = "unwind"));
}

pub fn is_enabled() -> bool {
    IS_ENABLED.get()
}

impl Fiber {
    fn new(code: impl FnOnce() -> FiberState + Send + 'static) -> Self {
        if let Some(mut fiber) = IDLE_FIBERS.with_borrow_mut(Vec::pop) {
            fiber.0.init_code(code);
            return fiber;
        }
        let mut generator = Gn::new_opt(STACK_WORDS, code);
        // Any local data makes the generator a coroutine, which can yield from a nested call.
        generator.set_local_data(NonNull::dangling().as_ptr());
        Self(generator)
    }
}

/// Dropping the future unwinds `step`, which closes its connection.
pub async fn run_on_fiber(
    control: &Arc<CallControl>,
    step: impl FnOnce() -> AttemptResult + Send + 'static,
) -> AttemptResult {
    let mut fiber = Fiber::new(|| FiberState::Finished(step()));
    loop {
        let scope = RequestScope { control: control.clone(), is_write: false, is_on_fiber: true };
        let (socket, interest) = match scope::run_in_scope(scope, || fiber.0.resume()).expect("the fiber panicked") {
            FiberState::Blocked(socket, interest) => (socket, interest),
            FiberState::Finished(result) => {
                IDLE_FIBERS.with_borrow_mut(|fibers| fibers.push(fiber));
                return result;
            }
        };
        // After a timeout the socket code finds the deadline passed, and returns the error itself.
        _ = timeout_at(control.deadline.into(), socket.ready(interest)).await;
        _ = socket.try_io(interest, || Err::<(), _>(ErrorKind::WouldBlock.into()));
    }
}

/// Suspends the current fiber until `socket` has a new readiness event or the deadline passes.
pub fn wait_for_socket(socket: Arc<TcpStream>, interest: Interest) {
    co_yield_with(FiberState::Blocked(socket, interest));
}
