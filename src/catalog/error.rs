//! Why a call did not return a result.

use std::fmt;

use super::input::Input;

/// A failure. A handler's message goes to the model, so it should say what the model can do about it.
///
/// Common standard errors convert into it with `?`. Convert any other with [`Error::other`].
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    write_outcome: WriteOutcome,
    required_inputs: Vec<(String, Input)>,
}

/// Whether the write of a failed call took effect.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteOutcome {
    NotApplied,
    Unknown,
    /// Only processing its response failed.
    Applied,
}

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    Failed,
    InvalidArguments,
    NotFound,
    /// The object was modified after it was read.
    Conflict,
    /// The call was stored as a pending change.
    ApprovalPending,
    /// [`Context::ask`](super::Context::ask) has no response yet.
    InputRequired,
    /// The client's response to an input request is not valid.
    InvalidInput,
    RateLimited,
    /// A limit on concurrency or memory was reached.
    Overloaded,
    TimedOut,
    StoreUnavailable,
    /// A write was not sent, because it could not be recorded.
    JournalUnavailable,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self::with_kind(ErrorKind::Failed, message)
    }

    /// Uses the text of any other error as the message.
    pub fn other(error: impl fmt::Display) -> Self {
        Self::new(format!("{error:#}"))
    }

    /// For a resource, clients are told that it does not exist. For a tool, this is like [`Error::new`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::with_kind(ErrorKind::NotFound, message)
    }

    pub fn bad_arguments(message: impl Into<String>) -> Self {
        Self::with_kind(ErrorKind::InvalidArguments, message)
    }

    /// A pending change whose preview fails with this, or with invalid arguments, cannot be approved again.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::with_kind(ErrorKind::Conflict, message)
    }

    /// For a write that was sent and may have taken effect. Any other error is recorded as `failed`.
    pub fn outcome_unknown(message: impl Into<String>) -> Self {
        Self::new(message).with_unknown_outcome(true)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn with_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), write_outcome: WriteOutcome::NotApplied, required_inputs: Vec::new() }
    }

    /// Logs the cause, which clients must not see.
    pub(crate) fn from_store_error(cause: std::io::Error) -> Self {
        log::error!("cannot use the store: {cause}");
        Self::with_kind(ErrorKind::StoreUnavailable, "The server's store cannot be used right now. Try again later.")
    }

    /// A model must learn that its write was not sent, so this is a tool error, unlike other failures of the store.
    pub(crate) fn from_journal_error(cause: std::io::Error) -> Self {
        log::error!("cannot use the journal: {cause}");
        let message =
            "The change cannot be recorded in the server's journal, so it was not sent. The log has the cause.";
        Self::with_kind(ErrorKind::JournalUnavailable, message)
    }

    pub(crate) fn is_store_failure(&self) -> bool {
        matches!(self.kind, ErrorKind::StoreUnavailable | ErrorKind::JournalUnavailable)
    }

    pub(crate) fn from_required_inputs(required_inputs: Vec<(String, Input)>) -> Self {
        Self { required_inputs, ..Self::with_kind(ErrorKind::InputRequired, "input from the client is required") }
    }

    pub(crate) fn into_required_inputs(self) -> Vec<(String, Input)> {
        self.required_inputs
    }

    /// If `is_outcome_unknown`, the message warns against repeating the write.
    pub(crate) fn with_unknown_outcome(self, is_outcome_unknown: bool) -> Self {
        if is_outcome_unknown { Self { write_outcome: WriteOutcome::Unknown, ..self } } else { self }
    }

    pub(crate) fn with_applied_outcome(self, is_applied: bool) -> Self {
        if is_applied { Self { write_outcome: WriteOutcome::Applied, ..self } } else { self }
    }

    pub(crate) fn get_write_outcome(&self) -> WriteOutcome {
        self.write_outcome
    }

    pub(crate) fn is_outcome_unknown(&self) -> bool {
        self.write_outcome == WriteOutcome::Unknown
    }
}

impl std::error::Error for Error {}

/// A blanket conversion from every standard error would conflict with `From<Error> for Error`.
macro_rules! implement_from {
    ($($source:ty),*) => {
        $(impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::other(error)
            }
        })*
    };
}

implement_from!(
    anyhow::Error,
    Box<dyn std::error::Error>,
    Box<dyn std::error::Error + Send + Sync>,
    serde_json::Error,
    std::env::VarError,
    std::fmt::Error,
    std::io::Error,
    std::num::ParseFloatError,
    std::num::ParseIntError,
    std::num::TryFromIntError,
    std::str::Utf8Error,
    std::string::FromUtf8Error,
    tokio::task::JoinError
);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if self.is_outcome_unknown() {
            f.write_str(" The change may have happened all the same; check before you try again.")?;
        }
        Ok(())
    }
}

/// `main` prints its error with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
