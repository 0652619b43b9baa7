//! Runs a query against one committed version of a database, and repeats it if a writer invalidates the read.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::{
    connection::{Reader, ValueSize},
    error::QueryError,
    file::{DatabaseFile, FileId, FileState, Version},
    interrupt::StopCondition,
    strategy::{AccessMode, Action, Attempts, is_consistent, select_action},
};

const RETRY_INTERVAL: Duration = Duration::from_millis(1);
const VERSION_CHECK_INTERVAL: Duration = Duration::from_millis(10);
const STARTUP_TIMEOUT: Duration = Duration::from_secs(5);
/// With a rollback journal, how long a query is repeated after the first conflicting commit.
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// With a rollback journal, how long a query may block commits. Far below common busy timeouts.
const MAX_LOCK_DURATION: Duration = Duration::from_millis(250);
/// The files are inspected one after another, so a writer's normal work can briefly look like damage. New -wal and -shm
/// files are also briefly unreadable under a strict umask.
const MAX_DAMAGE_OBSERVATIONS: usize = 50;

pub type CancellationCheck = Arc<dyn Fn() -> bool + Send + Sync>;

pub struct Database {
    path: PathBuf,
    max_memory_bytes: usize,
    /// Only connections in `AccessMode::Immutable`, which hold no lock.
    idle_readers: Mutex<Vec<(Reader, Version)>>,
    /// The last WAL with frames, and the database file that it belonged to.
    last_wal: Mutex<Option<(Version, FileId)>>,
}

/// The parameters of one attempt.
struct Attempt<'a> {
    file: &'a Arc<DatabaseFile>,
    state: FileState,
    mode: AccessMode,
    value_size: ValueSize,
    /// When the query yields to the writer.
    yield_deadline: Option<Instant>,
    is_cancelled: &'a CancellationCheck,
}

impl Database {
    pub fn new(path: &Path, max_memory_bytes: usize) -> Self {
        Self { path: path.into(), max_memory_bytes, idle_readers: Mutex::default(), last_wal: Mutex::default() }
    }

    /// Like `read`, for start-up and commands, which have no call to cancel.
    pub fn inspect<T>(&self, query: impl Fn(&Connection) -> T) -> anyhow::Result<T> {
        let deadline = Instant::now() + STARTUP_TIMEOUT;
        let is_cancelled: CancellationCheck = Arc::new(move || Instant::now() >= deadline);
        self.read_with_retries(&is_cancelled, ValueSize::Large, |connection| Ok(query(connection)))
            .with_context(|| self.describe_open_failure())
    }

    pub fn describe_open_failure(&self) -> String {
        format!("cannot open the database {}", self.path.display())
    }

    /// `query` may run several times. Only the result of a consistent read is returned.
    pub fn read<T>(
        &self,
        is_cancelled: &CancellationCheck,
        query: impl Fn(&Connection) -> Result<T, QueryError>,
    ) -> Result<T, QueryError> {
        self.read_with_retries(is_cancelled, ValueSize::Small, query)
    }

    fn read_with_retries<T>(
        &self,
        is_cancelled: &CancellationCheck,
        mut value_size: ValueSize,
        query: impl Fn(&Connection) -> Result<T, QueryError>,
    ) -> Result<T, QueryError> {
        let started = Instant::now();
        let mut file = Arc::new(DatabaseFile::open(&self.path)?);
        let (mut conflict_count, mut damage_count, mut retry_deadline) = (0, 0, None);
        loop {
            let state = file.read_state()?;
            let attempts = Attempts { elapsed: started.elapsed(), conflict_count, is_locked: file.is_locked() };
            let outcome = self.check_damage(&state).and_then(|()| match select_action(&state, &attempts) {
                Action::Lock if file.try_lock()? => Ok(None),
                Action::Lock | Action::Wait => Err(QueryError::Locked),
                Action::Read(mode) => {
                    let yield_deadline = match (state.is_wal_mode, attempts.is_locked) {
                        (true, _) => None,
                        (false, true) => Some(Instant::now() + MAX_LOCK_DURATION),
                        (false, false) => retry_deadline,
                    };
                    let attempt = Attempt { file: &file, state, mode, value_size, yield_deadline, is_cancelled };
                    self.run_attempt(&attempt, &query).map(Some)
                }
            });
            let error = match outcome {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => continue,
                Err(error) => error,
            };
            let can_retry = match error {
                QueryError::Locked => true,
                QueryError::ValueTooLarge => std::mem::replace(&mut value_size, ValueSize::Large) == ValueSize::Small,
                QueryError::ConcurrentWrite if state.is_wal_mode => {
                    conflict_count += 1;
                    true
                }
                QueryError::ConcurrentWrite => {
                    conflict_count += 1;
                    let now = Instant::now();
                    !attempts.is_locked && now < *retry_deadline.get_or_insert(now + RETRY_PERIOD)
                }
                QueryError::HotJournal | QueryError::ForeignWal | QueryError::Unavailable(_) => {
                    damage_count += 1;
                    damage_count < MAX_DAMAGE_OBSERVATIONS
                }
                _ => false,
            };
            if !can_retry {
                return Err(error);
            }
            if is_cancelled() {
                return Err(if matches!(error, QueryError::ValueTooLarge) { QueryError::Interrupted } else { error });
            }
            // In WAL mode the lock is kept: it preserves the next WAL, whose protocol isolates the next attempt.
            if !state.is_wal_mode {
                file.unlock();
            }
            if !matches!(error, QueryError::ValueTooLarge) {
                std::thread::sleep(RETRY_INTERVAL);
            }
            if file.is_replaced() {
                file = Arc::new(DatabaseFile::open(&self.path)?);
            }
        }
    }

    fn check_damage(&self, state: &FileState) -> Result<(), QueryError> {
        if state.version.size == 0 {
            return Ok(());
        }
        if state.has_hot_journal {
            return Err(QueryError::HotJournal);
        }
        let Some(wal) = state.wal.filter(|wal| wal.has_frames) else { return Ok(()) };
        let belongs_to_other_file = self.last_wal.lock().is_some_and(|(last, owner)| {
            (last.id, last.header) == (wal.version.id, wal.version.header) && owner != state.version.id
        });
        if belongs_to_other_file || !state.is_wal_mode { Err(QueryError::ForeignWal) } else { Ok(()) }
    }

    fn run_attempt<T>(
        &self,
        attempt: &Attempt,
        query: impl Fn(&Connection) -> Result<T, QueryError>,
    ) -> Result<T, QueryError> {
        let Attempt { file, state, mode, value_size, .. } = *attempt;
        let is_reusable = mode == AccessMode::Immutable && state.is_settled && value_size == ValueSize::Small;
        let idle = if is_reusable { self.take_idle_reader(&state.version) } else { None };
        let (reader, outcome) = match idle.map_or_else(|| self.open_reader(attempt), Ok) {
            Ok(reader) => {
                let outcome = reader.run(build_stop_condition(attempt), query);
                (Some(reader).filter(|_| is_reusable), outcome)
            }
            Err(error) => (None, Err(error)),
        };
        // An inconsistent read also invalidates an error, such as "database disk image is malformed".
        let after = file.read_state()?;
        if file.is_replaced() {
            return Err(QueryError::ConcurrentWrite);
        }
        if let Some(wal) = after.wal.filter(|wal| wal.has_frames) {
            *self.last_wal.lock() = Some((wal.version, after.version.id));
        }
        if !is_consistent(mode, &state, &after) && !matches!(outcome, Err(QueryError::Interrupted)) {
            return Err(QueryError::ConcurrentWrite);
        }
        self.idle_readers.lock().extend(reader.map(|reader| (reader, state.version)));
        outcome
    }

    fn take_idle_reader(&self, version: &Version) -> Option<Reader> {
        let mut idle_readers = self.idle_readers.lock();
        idle_readers.retain(|(_, opened_version)| opened_version == version);
        idle_readers.pop().map(|(reader, _)| reader)
    }

    fn open_reader(&self, attempt: &Attempt) -> Result<Reader, QueryError> {
        let Attempt { file, state, mode, value_size, .. } = *attempt;
        let connection = Reader::connect(&file.path, mode)?;
        // SQLite opened the path, and has read nothing yet. `mode` is unsafe for any file but the inspected one.
        if file.is_replaced() {
            return Err(QueryError::ConcurrentWrite);
        }
        Reader::initialize(connection, mode, value_size, self.max_memory_bytes).map_err(|error| match error {
            // The file may be an incomplete copy.
            QueryError::Statement(_) if !state.is_settled && !file.is_locked() => QueryError::Locked,
            QueryError::Statement(message) => QueryError::Unavailable(message),
            other => other,
        })
    }
}

fn build_stop_condition(attempt: &Attempt) -> StopCondition {
    let Attempt { state: FileState { version, .. }, mode, yield_deadline, .. } = *attempt;
    let (file, is_cancelled) = (attempt.file.clone(), attempt.is_cancelled.clone());
    let mut next_check = Instant::now() + VERSION_CHECK_INTERVAL;
    Box::new(move || {
        let now = Instant::now();
        if now < next_check {
            return Ok(());
        }
        next_check = now + VERSION_CHECK_INTERVAL;
        if is_cancelled() {
            return Err(QueryError::Interrupted);
        }
        let is_invalidated = mode != AccessMode::SharedWalIndex && file.read_version()? != version;
        if is_invalidated || yield_deadline.is_some_and(|deadline| now >= deadline) {
            return Err(QueryError::ConcurrentWrite);
        }
        Ok(())
    })
}
