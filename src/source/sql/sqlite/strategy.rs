//! Decides how to read a database in a given state, and whether such a read was consistent.
//!
//! Reads are optimistic where possible, because a lock affects the application: with a rollback journal it blocks
//! commits, and in WAL mode it makes the last connection skip its final checkpoint and leave the WAL behind.

use std::time::Duration;

use super::file::FileState;

/// How long a query waits for a WAL database to become readable without a lock.
const OPTIMISTIC_PERIOD: Duration = Duration::from_millis(50);
/// A newer WAL probably belongs to an application that connects per request, and is about to be deleted.
const SHORT_LIVED_WAL_AGE: Duration = Duration::from_secs(1);
/// With a rollback journal, the number of invalidated attempts after which a query locks the file.
const MAX_OPTIMISTIC_CONFLICTS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessMode {
    /// Reads the database file only. SQLite takes no lock, so the caller validates the read.
    Immutable,
    /// Follows SQLite's WAL protocol, with the application's -shm file mapped read-only.
    SharedWalIndex,
    /// Indexes the WAL in memory, since there is no -shm file. The caller validates the read.
    PrivateWalIndex,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Read(AccessMode),
    Lock,
    Wait,
}

/// What one query has done so far.
#[derive(Default)]
pub struct Attempts {
    pub elapsed: Duration,
    pub conflict_count: usize,
    pub is_locked: bool,
}

pub fn select_action(state: &FileState, attempts: &Attempts) -> Action {
    if state.has_exclusive_lock {
        return Action::Wait;
    }
    if state.version.size == 0 {
        // `cp` truncates its target first. SQLite would delete the WAL of an empty file in any other mode.
        return if state.is_settled { Action::Read(AccessMode::Immutable) } else { Action::Wait };
    }
    if !state.is_wal_mode {
        let is_starved = attempts.conflict_count >= MAX_OPTIMISTIC_CONFLICTS && !attempts.is_locked;
        return if is_starved { Action::Lock } else { Action::Read(AccessMode::Immutable) };
    }
    if attempts.is_locked {
        // The lock stops the application from deleting the WAL, which SQLite would then create under our uid.
        return Action::Read(match state.wal {
            Some(wal) if state.has_shm && (wal.has_frames || wal.version.size == 0) => AccessMode::SharedWalIndex,
            Some(wal) if wal.has_frames => AccessMode::PrivateWalIndex,
            _ => AccessMode::Immutable,
        });
    }
    let is_optimistic = attempts.elapsed < OPTIMISTIC_PERIOD;
    let can_wait = match state.wal.filter(|wal| wal.has_frames) {
        Some(wal) => wal.created_at.and_then(|time| time.elapsed().ok()).is_some_and(|age| age < SHORT_LIVED_WAL_AGE),
        None if state.is_settled && (is_optimistic || attempts.conflict_count == 0) => {
            return Action::Read(AccessMode::Immutable);
        }
        None => true,
    };
    if can_wait && is_optimistic { Action::Wait } else { Action::Lock }
}

/// Whether a read between the states `before` and `after` saw exactly one committed version.
pub fn is_consistent(mode: AccessMode, before: &FileState, after: &FileState) -> bool {
    let is_file_unchanged = before.version == after.version;
    let has_no_writer = !after.has_exclusive_lock && (before.wal, before.has_shm) == (after.wal, after.has_shm);
    match mode {
        AccessMode::SharedWalIndex => true,
        AccessMode::Immutable => is_file_unchanged && (before.is_settled || has_no_writer),
        AccessMode::PrivateWalIndex => is_file_unchanged && has_no_writer,
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::{super::file::Wal, AccessMode::*, Action::*, *};

    fn build_state(is_wal_mode: bool, wal_age: Option<Duration>) -> FileState {
        let wal =
            wal_age.map(|age| Wal { has_frames: true, created_at: Some(SystemTime::now() - age), ..Wal::default() });
        let mut state = FileState { is_settled: true, is_wal_mode, wal, has_shm: wal.is_some(), ..Default::default() };
        state.version.size = 4096;
        state
    }

    #[test]
    fn a_wal_is_opened_only_under_the_lock() {
        let (first, locked) = (Attempts::default(), Attempts { is_locked: true, ..Attempts::default() });
        let state = build_state(true, Some(Duration::from_secs(60)));
        assert_eq!(select_action(&state, &first), Lock);
        assert_eq!(select_action(&state, &locked), Read(SharedWalIndex));
        assert_eq!(select_action(&FileState { has_shm: false, ..state }, &locked), Read(PrivateWalIndex));
        assert_eq!(select_action(&build_state(true, None), &locked), Read(Immutable));
    }

    #[test]
    fn a_short_lived_wal_or_a_recent_checkpoint_is_awaited_briefly() {
        let late = Attempts { elapsed: OPTIMISTIC_PERIOD, ..Attempts::default() };
        let unsettled = FileState { is_settled: false, ..build_state(true, None) };
        for state in [build_state(true, Some(Duration::ZERO)), unsettled] {
            assert_eq!((select_action(&state, &Attempts::default()), select_action(&state, &late)), (Wait, Lock));
        }
    }

    #[test]
    fn a_rollback_journal_database_is_locked_only_after_many_conflicts() {
        let select = |conflict_count| {
            select_action(&build_state(false, None), &Attempts { conflict_count, ..Attempts::default() })
        };
        assert_eq!((select(MAX_OPTIMISTIC_CONFLICTS - 1), select(MAX_OPTIMISTIC_CONFLICTS)), (Read(Immutable), Lock));
    }

    #[test]
    fn an_unchanged_version_is_sufficient_only_if_the_timestamp_had_settled() {
        let settled = build_state(true, None);
        let with_writer = build_state(true, Some(Duration::ZERO));
        assert!(is_consistent(Immutable, &settled, &with_writer));
        assert!(!is_consistent(Immutable, &FileState { is_settled: false, ..settled }, &with_writer));
        assert!(!is_consistent(PrivateWalIndex, &settled, &with_writer));
    }
}
