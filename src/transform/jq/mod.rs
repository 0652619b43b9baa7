//! `select`: a jq filter over an upstream response.
//!
//! jaq parses and interprets the filter. The values are ours, so that every allocation counts against the run's
//! memory limit and the parts of the input that a filter does not read are never parsed.

mod builtins;
mod compiler;
mod filter;
mod pick;
mod regex;
mod rewrite;
mod runtime;
#[cfg(test)]
mod tests;
mod value;

pub use compiler::FilterCompiler;
pub use filter::{Filter, FilterInput};
