//! Enforces `TransformLimits` on the current thread.
//!
//! jaq and minijinja call operators and constructors that take no context and cannot fail, so the counters are
//! thread-local and a violation unwinds to `run_guarded`. That also keeps a filter's `try` from catching it.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use scoped_tls_hkt::scoped_thread_local;

use super::limits::{TransformError, TransformLimits};

/// Maximum nesting of a value. Comparing, writing and dropping a value recurse once for each level.
pub const MAX_VALUE_DEPTH: usize = 256;
/// Of a 2 MiB stack. The rest is for the caller and for library code, which does not call `count_step`.
const MAX_STACK_BYTES: usize = 1 << 20;
/// Small, because one step may scan a string of many megabytes.
const STEPS_PER_POLL: usize = 64;

struct Counters {
    used_bytes: Cell<usize>,
    max_bytes: Cell<usize>,
    step_count: Cell<usize>,
    stack_base: Cell<usize>,
}

thread_local! {
    static COUNTERS: Counters = const {
        Counters { used_bytes: Cell::new(0), max_bytes: Cell::new(0), step_count: Cell::new(0), stack_base: Cell::new(0) }
    };
}
scoped_thread_local!(static IS_CANCELLED: for<'a> &'a (dyn Fn() -> bool + 'a));

/// Everything else in this module must be called inside `work`. Calls do not nest.
pub fn run_guarded<T>(
    limits: &TransformLimits,
    work: impl FnOnce() -> Result<T, TransformError>,
) -> Result<T, TransformError> {
    COUNTERS.with(|counters| {
        counters.used_bytes.set(0);
        // String offsets are 32 bits wide.
        counters.max_bytes.set(limits.max_memory_bytes.min(u32::MAX as usize));
        counters.step_count.set(0);
        counters.stack_base.set(get_stack_address());
    });
    let outcome = IS_CANCELLED.set(limits.is_cancelled, || catch_unwind(AssertUnwindSafe(work)));
    outcome.unwrap_or_else(|payload| match payload.downcast::<TransformError>() {
        Ok(error) => Err(*error),
        Err(payload) => resume_unwind(payload),
    })
}

/// Makes `run_guarded` return `error`.
#[cold]
pub fn stop_run(error: TransformError) -> ! {
    resume_unwind(Box::new(error))
}

/// Checks the stack depth and, periodically, cancellation. Every unbounded loop or recursion must call it.
#[inline]
pub fn count_step() {
    let (step_count, stack_base) = COUNTERS.with(|counters| {
        counters.step_count.set(counters.step_count.get().wrapping_add(1));
        (counters.step_count.get(), counters.stack_base.get())
    });
    if stack_base.abs_diff(get_stack_address()) > MAX_STACK_BYTES {
        stop_run(TransformError::RecursionTooDeep);
    }
    if step_count.is_multiple_of(STEPS_PER_POLL) {
        check_cancellation();
    }
}

/// Call before library code that recurses deeply and cannot be interrupted.
pub fn check_before_library_call() {
    if COUNTERS.with(|counters| counters.stack_base.get()).abs_diff(get_stack_address()) > MAX_STACK_BYTES / 4 {
        stop_run(TransformError::RecursionTooDeep);
    }
    check_cancellation();
}

fn check_cancellation() {
    if IS_CANCELLED.with(|is_cancelled| is_cancelled()) {
        stop_run(TransformError::Cancelled);
    }
}

#[inline]
fn get_stack_address() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

pub fn get_available_bytes() -> usize {
    COUNTERS.with(|counters| counters.max_bytes.get().saturating_sub(counters.used_bytes.get()))
}

/// Call before library code that temporarily allocates up to `bytes`.
pub fn require_memory(bytes: usize) {
    drop(Reservation::new(bytes));
}

/// Bytes that count against `max_memory_bytes` until this is dropped. Reserve first, then allocate.
#[derive(Default)]
pub struct Reservation(usize);

impl Reservation {
    #[inline]
    pub fn new(bytes: usize) -> Self {
        let mut reservation = Self(0);
        reservation.grow(bytes);
        reservation
    }

    #[inline]
    pub fn grow(&mut self, bytes: usize) {
        COUNTERS.with(|counters| {
            let (used_bytes, max_bytes) = (counters.used_bytes.get().saturating_add(bytes), counters.max_bytes.get());
            if used_bytes > max_bytes {
                stop_run(TransformError::MemoryLimitExceeded { max_bytes });
            }
            counters.used_bytes.set(used_bytes);
        });
        self.0 += bytes;
    }
}

impl Clone for Reservation {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        COUNTERS.with(|counters| counters.used_bytes.set(counters.used_bytes.get().saturating_sub(self.0)));
    }
}
