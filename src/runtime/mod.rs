//! Primitives that bound time, concurrency and memory.

mod blocking;
mod call_control;
mod fair_semaphore;
mod limiter;
mod memory;

pub use self::{
    blocking::run_on_thread,
    call_control::CallControl,
    fair_semaphore::FairSemaphore,
    limiter::{ConcurrencyLimiter, Permit},
    memory::{MemoryBudget, MemoryPermit, MemoryPool, SMALL_BUFFER_BYTES},
};
