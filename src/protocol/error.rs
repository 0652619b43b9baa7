//! JSON-RPC errors.

use serde::Serialize;
use serde_json::{Value, json};

use super::{revision::Revision, text::truncate_text};

#[derive(Debug, Serialize)]
pub struct RpcError {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
    #[serde(skip)]
    pub status_hint: HttpStatusHint,
}

/// The HTTP status of a response, on a transport that has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HttpStatusHint {
    Ok,
    BadRequest,
    NotFound,
    Unavailable,
}

impl RpcError {
    fn new(code: i32, status_hint: HttpStatusHint, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, status_hint }
    }

    fn with_data(self, data: Value) -> Self {
        Self { data: Some(Box::new(data)), ..self }
    }

    pub fn parse(reason: impl std::fmt::Display) -> Self {
        Self::new(-32700, HttpStatusHint::BadRequest, format!("The request is not acceptable JSON: {reason}."))
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(-32600, HttpStatusHint::BadRequest, message)
    }

    pub fn unknown_method(method: &str, revision: Revision) -> Self {
        // In a session, 404 would mean that the session has ended.
        let status_hint = if revision.is_stateless() { HttpStatusHint::NotFound } else { HttpStatusHint::Ok };
        Self::new(
            -32601,
            status_hint,
            format!("Revision {} has no method {:?}.", revision.as_str(), truncate_text(method, 100)),
        )
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(-32602, HttpStatusHint::Ok, message)
    }

    pub fn missing_meta(key: &str) -> Self {
        Self::new(-32602, HttpStatusHint::BadRequest, format!("params._meta needs a valid {key}."))
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(-32603, HttpStatusHint::Ok, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(-32603, HttpStatusHint::Unavailable, message)
    }

    pub fn memory_exhausted() -> Self {
        Self::unavailable("No memory for this request became available in time (limits.memory). Retry later.")
    }

    pub fn resource_not_found(uri: &str, revision: Revision) -> Self {
        Self::new(revision.get_resource_not_found_code(), HttpStatusHint::Ok, "Resource not found.")
            .with_data(json!({ "uri": truncate_text(uri, 2048) }))
    }

    pub fn header_mismatch(message: String) -> Self {
        Self::new(-32020, HttpStatusHint::BadRequest, message)
    }

    pub fn missing_capability(capability: &str) -> Self {
        Self::new(-32021, HttpStatusHint::BadRequest, format!("This needs a client that supports {capability}."))
            .with_data(json!({ "requiredCapabilities": { capability: {} } }))
    }

    pub fn unsupported_revision(requested: &str) -> Self {
        Self::new(-32022, HttpStatusHint::BadRequest, "Unsupported protocol version.")
            .with_data(json!({ "supported": Revision::NEWEST_FIRST, "requested": truncate_text(requested, 100) }))
    }
}
