//! Stops a running statement. `sqlite3_interrupt` is not used, because it is lost if the statement has not started.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rusqlite::ffi;

use super::error::QueryError;

/// Returns an error once the statement must stop.
pub type StopCondition = Box<dyn FnMut() -> Result<(), QueryError> + Send>;

/// Shared by one connection's progress handler, SQL functions and collations.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    condition: Option<StopCondition>,
    reason: OnceLock<QueryError>,
}

impl Interrupt {
    pub fn set_condition(&self, condition: StopCondition) {
        self.0.lock().condition = Some(condition);
    }

    /// Drops the condition, and returns the reason if the statement was stopped.
    pub fn reset(&self) -> Option<QueryError> {
        std::mem::take(&mut *self.0.lock()).reason.take()
    }

    pub fn trigger(&self, create_reason: impl FnOnce() -> QueryError) {
        self.0.lock().reason.get_or_init(create_reason);
    }

    pub fn should_stop(&self) -> bool {
        let mut state = self.0.lock();
        if let Some(Err(reason)) = state.condition.as_mut().map(|condition| condition()) {
            _ = state.reason.set(reason);
        }
        state.reason.get().is_some()
    }

    /// For SQL functions: SQLite calls the progress handler only between loop iterations.
    pub fn check(&self) -> rusqlite::Result<()> {
        if self.should_stop() {
            return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_INTERRUPT), None));
        }
        Ok(())
    }
}
