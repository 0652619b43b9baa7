//! Responses with a `WWW-Authenticate` challenge.

use http::{StatusCode, header};

use super::{response::HttpError, route::RESOURCE_METADATA_PATH};
use crate::execution::ConfigSnapshot;

pub fn challenge_for_token(snapshot: &ConfigSnapshot) -> HttpError {
    let message = "This server needs a token. Send it as Authorization: Bearer TOKEN.";
    build_challenge(StatusCode::UNAUTHORIZED, message, None, snapshot.catalog.has_writes(), snapshot)
}

pub fn challenge_for_invalid_token(message: &'static str, snapshot: &ConfigSnapshot) -> HttpError {
    build_challenge(StatusCode::UNAUTHORIZED, message, Some("invalid_token"), snapshot.catalog.has_writes(), snapshot)
}

pub fn challenge_for_scope(snapshot: &ConfigSnapshot, needs_write_scope: bool) -> HttpError {
    let message = if needs_write_scope {
        "This tool needs write access, and the token's scope only allows reading."
    } else {
        "The token's scope does not allow reading."
    };
    build_challenge(StatusCode::FORBIDDEN, message, Some("insufficient_scope"), needs_write_scope, snapshot)
}

fn build_challenge(
    status: StatusCode,
    message: &'static str,
    error_code: Option<&str>,
    includes_write_scope: bool,
    snapshot: &ConfigSnapshot,
) -> HttpError {
    let mut challenge = String::from("Bearer realm=\"mcpman\"");
    challenge.extend(error_code.map(|code| format!(", error=\"{code}\"")));
    if let (Some(authority), Some(url)) = (&snapshot.authority, &snapshot.settings.public_url) {
        let (origin, path) = (url.origin().ascii_serialization(), snapshot.settings.get_endpoint_path());
        challenge += &format!(", resource_metadata=\"{origin}{RESOURCE_METADATA_PATH}{path}\"");
        let scopes = authority.list_scopes(includes_write_scope).join(" ");
        challenge.extend((!scopes.is_empty()).then(|| format!(", scope=\"{scopes}\"")));
    }
    HttpError::new(status, message).with_header(header::WWW_AUTHENTICATE, &challenge)
}
