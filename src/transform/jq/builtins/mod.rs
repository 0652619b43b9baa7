//! The functions that filters can call.

mod collections;
mod matching;
mod paths;
mod registry;
mod strings;

pub use registry::{list_definitions, list_natives};
