//! Thread-local state of the current request. ureq gives a transport no other way to learn whose request it carries.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::Instant,
};

use crate::runtime::CallControl;

thread_local! {
    static SCOPE: RefCell<Option<RequestScope>> = const { RefCell::new(None) };
    static USES_POOLED_CONNECTION: Cell<bool> = const { Cell::new(false) };
}

pub struct RequestScope {
    pub control: Arc<CallControl>,
    pub is_write: bool,
    pub is_on_fiber: bool,
}

pub fn run_in_scope<T>(scope: RequestScope, work: impl FnOnce() -> T) -> T {
    struct ClearOnDrop;
    impl Drop for ClearOnDrop {
        fn drop(&mut self) {
            SCOPE.set(None);
        }
    }
    // A fiber never connects, so any connection that it uses is a pooled one.
    set_uses_pooled_connection(scope.is_on_fiber);
    SCOPE.set(Some(scope));
    let _clear = ClearOnDrop;
    work()
}

fn test_scope(predicate: impl FnOnce(&RequestScope) -> bool) -> bool {
    SCOPE.with_borrow(|scope| scope.as_ref().is_some_and(predicate))
}

pub fn is_on_fiber() -> bool {
    test_scope(|scope| scope.is_on_fiber)
}

pub fn is_stopped() -> bool {
    test_scope(|scope| scope.control.is_stopped())
}

/// Returns false if the request is a write that must not be sent.
pub fn try_commit_write() -> bool {
    test_scope(|scope| !scope.is_write || scope.control.try_commit())
}

pub fn get_deadline() -> Option<Instant> {
    SCOPE.with_borrow(|scope| scope.as_ref().map(|scope| scope.control.deadline))
}

/// DNS lookups block and TLS handshakes are slow, so neither may run on the event loop.
pub fn require_thread() -> Result<(), ureq::Error> {
    if is_on_fiber() { Err(ureq::Error::ConnectionFailed) } else { Ok(()) }
}

pub fn uses_pooled_connection() -> bool {
    USES_POOLED_CONNECTION.get()
}

pub fn set_uses_pooled_connection(value: bool) {
    USES_POOLED_CONNECTION.set(value);
}
