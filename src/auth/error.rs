//! Authentication errors.

use std::io;

/// Why a bearer token is rejected.
pub enum AuthError {
    Unknown,
    Expired,
    Invalid(&'static str),
    LacksScope,
    /// The store or the identity provider failed, so the token's validity is unknown.
    Unavailable,
}

impl From<io::Error> for AuthError {
    fn from(error: io::Error) -> Self {
        log::error!("cannot check a token: {error}");
        Self::Unavailable
    }
}
