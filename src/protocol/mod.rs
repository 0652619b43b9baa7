//! JSON-RPC and MCP types, and every difference between revisions. No I/O and no clock.

pub mod client;
pub mod content;
pub mod error;
pub mod json;
pub mod json_scanner;
pub mod json_tokens;
pub mod message;
pub mod mirror;
pub mod reply;
pub mod revision;

mod text;

pub use self::text::{Object, truncate_text};
