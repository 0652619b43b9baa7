//! The resource limits of one filter run or template render, and the ways in which it can fail.

use std::fmt;

#[derive(Clone, Copy)]
pub struct TransformLimits<'a> {
    pub max_output_bytes: usize,
    /// Covers intermediate values and the output, but not the caller's copy of the input.
    pub max_memory_bytes: usize,
    /// Polled during the run. It should also return true once the deadline has passed.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// Displays as a clause, to follow "`select` failed: ".
#[derive(Clone, Debug, PartialEq)]
pub enum TransformError {
    Cancelled,
    OutputTooLarge {
        max_bytes: usize,
    },
    MemoryLimitExceeded {
        max_bytes: usize,
    },
    ValueTooDeep {
        max_depth: usize,
    },
    RecursionTooDeep,
    /// A template's instructions and allocations together exceeded its budget.
    WorkLimitExceeded,
    /// The filter or template raised an error. The message may quote the input, so redact it.
    Evaluation(String),
}

impl fmt::Display for TransformError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("it ran out of time or was cancelled"),
            Self::OutputTooLarge { max_bytes } => write!(f, "its output is too large (limit: {max_bytes} bytes)"),
            Self::MemoryLimitExceeded { max_bytes } => write!(f, "it exceeded the memory limit of {max_bytes} bytes"),
            Self::ValueTooDeep { max_depth } => write!(f, "a value is nested deeper than {max_depth} levels"),
            Self::RecursionTooDeep => f.write_str("it recurses too deeply"),
            Self::WorkLimitExceeded => f.write_str("it runs too many steps or builds too much data"),
            Self::Evaluation(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for TransformError {}
