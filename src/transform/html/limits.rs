//! Resource limits of one conversion.

use std::fmt;

/// Rendering recurses once per level.
pub const MAX_DEPTH: usize = 200;
pub const MAX_ATTRIBUTE_COUNT: usize = 1000;
/// Ratio of the DOM's size, or the output's, to the input size.
const MAX_EXPANSION_FACTOR: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LimitError {
    Depth,
    AttributeCount,
    Expansion { factor: usize },
}

impl fmt::Display for LimitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Depth => write!(f, "the HTML is nested deeper than the maximum depth of {MAX_DEPTH} levels"),
            Self::AttributeCount => write!(f, "an HTML tag has more than {MAX_ATTRIBUTE_COUNT} attributes"),
            Self::Expansion { factor } => write!(f, "the HTML would expand to more than {factor} times its size"),
        }
    }
}

impl std::error::Error for LimitError {}

#[derive(Clone, Copy)]
pub struct SizeLimit {
    max_bytes: usize,
    input_bytes: usize,
}

impl SizeLimit {
    pub fn for_dom(input_bytes: usize) -> Self {
        // The DOM's offsets are 32 bits wide, and it may exceed the limit by one input chunk.
        Self { max_bytes: (MAX_EXPANSION_FACTOR * (input_bytes + 1000)).min(1 << 30), input_bytes }
    }

    /// Large inputs get a lower factor, so that megabytes of input cannot produce hundreds.
    pub fn for_output(input_bytes: usize) -> Self {
        Self { max_bytes: Self::for_dom(input_bytes).max_bytes.min(4 * input_bytes + (4 << 20)), input_bytes }
    }

    pub fn check_size(self, bytes: usize) -> Result<(), LimitError> {
        if bytes > self.max_bytes {
            let factor = (self.max_bytes / self.input_bytes.max(1)).min(MAX_EXPANSION_FACTOR);
            return Err(LimitError::Expansion { factor });
        }
        Ok(())
    }
}
