//! The JSON value that filters operate on, with jq's operators.

mod access;
mod arithmetic;
mod container;
mod members;
mod number;
mod order;
mod text;
mod tree;
mod writer;

pub use access::{find_subarray, resolve_index, resolve_slice};
pub use number::Number;
pub use text::Text;
pub use tree::{Items, Value, ValueResult, build_type_error};
pub use writer::JsonWriter;
