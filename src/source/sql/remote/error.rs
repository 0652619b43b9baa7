//! Why a database server returned no rows.

use std::{fmt, io};

use crate::{
    protocol::truncate_text,
    source::sql::{operation::MAX_MESSAGE_LENGTH, result::ColumnNamesTooLong},
};

#[derive(Debug)]
pub enum DatabaseError {
    /// No connection was established. The message is for the operator, since it may name a host or an account.
    ConnectFailed(String),
    /// An established connection broke. The message is for the operator.
    ConnectionLost(String),
    /// The statement was refused or failed. The message is for the author of the SQL.
    Statement(String),
    /// The server sent a row or message above `max_row_bytes`, so the connection cannot be read any further.
    MessageTooLarge,
    /// With the reason, and the statements that create a reading account.
    PrivilegedAccount(String),
    TimedOut,
}

impl DatabaseError {
    pub fn from_statement_message(message: &str) -> Self {
        Self::Statement(truncate_text(message.trim_end_matches('.'), MAX_MESSAGE_LENGTH).into())
    }
}

impl fmt::Display for DatabaseError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::ConnectFailed(message)
            | Self::ConnectionLost(message)
            | Self::Statement(message)
            | Self::PrivilegedAccount(message) => message,
            Self::MessageTooLarge => "the database's response is too large",
            Self::TimedOut => "the database did not respond in time",
        })
    }
}

impl std::error::Error for DatabaseError {}

impl From<ColumnNamesTooLong> for DatabaseError {
    fn from(error: ColumnNamesTooLong) -> Self {
        Self::Statement(error.to_string())
    }
}

impl From<io::Error> for DatabaseError {
    fn from(error: io::Error) -> Self {
        Self::ConnectionLost(error.to_string())
    }
}
