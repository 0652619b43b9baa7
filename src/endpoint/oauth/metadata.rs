//! The metadata documents of RFC 8414 and RFC 9728.

use serde_json::{Value, json};

use crate::{
    auth::Authority,
    config::access::{READ_SCOPE, WRITE_SCOPE},
    execution::ConfigSnapshot,
};

pub fn build_resource_metadata(snapshot: &ConfigSnapshot) -> Value {
    let authority = snapshot.authority.as_ref();
    json!({
        "resource": snapshot.settings.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/')),
        "resource_name": snapshot.settings.info.name,
        "authorization_servers": [authority.map(Authority::get_issuer_url)],
        "scopes_supported": authority.map(|authority| authority.list_scopes(snapshot.catalog.has_writes())),
        "bearer_methods_supported": ["header"],
    })
}

pub fn build_issuer_metadata(url: &str) -> Value {
    json!({
        "issuer": url,
        "authorization_endpoint": format!("{url}/oauth/authorize"),
        "token_endpoint": format!("{url}/oauth/token"),
        "registration_endpoint": format!("{url}/oauth/register"),
        "revocation_endpoint": format!("{url}/oauth/revoke"),
        "scopes_supported": [READ_SCOPE, WRITE_SCOPE],
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    })
}
