//! Errors of the authorization server.

use std::{borrow::Cow, io};

use serde::Serialize;

/// Serialized as the `error` of an OAuth response.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    AccessDenied,
    InvalidClient,
    InvalidClientMetadata,
    InvalidGrant,
    InvalidRedirectUri,
    InvalidRequest,
    InvalidTarget,
    SlowDown,
    TemporarilyUnavailable,
    UnsupportedGrantType,
}

#[derive(Debug)]
pub struct OAuthError {
    pub code: ErrorCode,
    /// Shown to the user, or sent as `error_description`.
    pub message: Cow<'static, str>,
}

impl OAuthError {
    pub fn new(code: ErrorCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn invalid_request(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorCode::InvalidRequest, message)
    }

    pub fn temporarily_unavailable() -> Self {
        Self::new(ErrorCode::TemporarilyUnavailable, "Sign-in is temporarily unavailable. Try again shortly.")
    }
}

impl From<io::Error> for OAuthError {
    fn from(error: io::Error) -> Self {
        log::error!("cannot process an OAuth request: {error}");
        Self::temporarily_unavailable()
    }
}
