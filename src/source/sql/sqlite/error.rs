//! Why a query returned no rows.

use std::{fmt, io};

use rusqlite::{ErrorCode, ffi};

use crate::{
    protocol::truncate_text,
    source::sql::operation::{MAX_MESSAGE_LENGTH, READ_ONLY_HINT},
};

pub const COLLATE_HINT: &str = "add COLLATE BINARY or COLLATE NOCASE to each comparison, ORDER BY and GROUP BY term";

#[derive(Debug)]
pub enum QueryError {
    /// The file is unreadable. The message is for the operator, since it may contain a path.
    Unavailable(String),
    /// The statement is invalid or failed. The message is for the author of the SQL.
    Statement(String),
    /// A value exceeds the connection's length limit.
    ValueTooLarge,
    /// Another process holds a conflicting lock.
    Locked,
    /// The file changed during the query, so the rows may be inconsistent.
    ConcurrentWrite,
    /// The call was cancelled or timed out.
    Interrupted,
    HotJournal,
    ForeignWal,
}

impl fmt::Display for QueryError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unavailable(message) | Self::Statement(message) => message,
            Self::ValueTooLarge => "string or blob too big",
            Self::Locked => "another process has locked the database",
            Self::ConcurrentWrite => {
                "it yielded to an application that is writing to the database; retry it, or narrow it so that it runs faster"
            }
            Self::Interrupted => "interrupted",
            Self::HotJournal => {
                "its -journal file contains an interrupted transaction; open it with write access to roll that back"
            }
            Self::ForeignWal => {
                "it was replaced, but the -wal file of the previous database remains and would corrupt it; \
                 stop the application and move the -wal and -shm files away"
            }
        })
    }
}

impl std::error::Error for QueryError {}

impl From<io::Error> for QueryError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<rusqlite::Error> for QueryError {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::SqlInputError { error, msg, .. } | rusqlite::Error::SqliteFailure(error, Some(msg)) => {
                (error, msg)
            }
            rusqlite::Error::SqliteFailure(error, None) => (error, error.to_string()),
            other => return Self::Statement(other.to_string()),
        };
        let message = truncate_text(&message, MAX_MESSAGE_LENGTH).into_owned();
        match (code.code, code.extended_code.get()) {
            // A writer is initializing the WAL index, which a read-only connection cannot do.
            (_, ffi::SQLITE_READONLY_RECOVERY | ffi::SQLITE_READONLY_CANTINIT) => Self::Locked,
            (ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed, _) => Self::Locked,
            (ErrorCode::OperationInterrupted, _) => Self::Interrupted,
            (ErrorCode::TooBig, _) => Self::ValueTooLarge,
            (ErrorCode::CannotOpen, _) => {
                Self::Unavailable(format!("{message}; mcpman needs read access to it and to its -wal and -shm files"))
            }
            (ErrorCode::AuthorizationForStatementDenied | ErrorCode::ReadOnly, _) => {
                Self::Statement(format!("{message}; {READ_ONLY_HINT}"))
            }
            (ErrorCode::OutOfMemory, _) => {
                Self::Statement("it needs more memory than is allowed; narrow it, or add a LIMIT".into())
            }
            (_, ffi::SQLITE_ERROR_MISSING_COLLSEQ) => Self::Statement(format!("{message}; {COLLATE_HINT}")),
            _ => Self::Statement(message),
        }
    }
}
