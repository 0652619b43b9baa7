//! mcpman's parsers, compiled from its own source files, because they are not in its public API.

#![allow(dead_code)]

#[path = "../../../src/protocol/mod.rs"]
pub mod protocol;

#[path = "../../../src/config"]
pub mod config {
    pub mod limits;
}

#[path = "../../../src/transport/fastcgi"]
pub mod fastcgi {
    pub mod assembler;
    pub mod cgi;
    pub mod record;
}

#[path = "../../../src/transform"]
pub mod transform {
    pub mod blocks;
    pub mod html;
}

/// Replaces the `endpoint` module, which depends on the whole server.
pub mod endpoint {
    #[derive(Debug)]
    pub enum RequestReadError {
        HeadersTooLarge,
        BodyTooLarge(crate::config::limits::ByteLimit),
        Malformed(&'static str),
    }
}

/// Returns the maximum nesting depth of arrays and objects in `value`.
pub fn compute_depth(value: &serde_json::Value) -> usize {
    match value {
        serde_json::Value::Array(items) => 1 + items.iter().map(compute_depth).max().unwrap_or(0),
        serde_json::Value::Object(members) => 1 + members.values().map(compute_depth).max().unwrap_or(0),
        _ => 0,
    }
}
