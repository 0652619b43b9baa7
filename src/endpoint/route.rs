//! The paths that are served.

use http::StatusCode;

use super::{oauth::Step, response::HttpError};
use crate::execution::ConfigSnapshot;

pub const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
const ISSUER_METADATA_PATH: &str = "/.well-known/oauth-authorization-server";

#[derive(Clone, Copy)]
pub enum Route {
    Mcp,
    LegacySse,
    Metrics,
    Health,
    ResourceMetadata,
    OAuth(Step),
    /// The review pages, which authenticate by cookie.
    Review,
    /// An upload link, whose path is its credential.
    Upload,
}

impl Route {
    pub fn is_public(self) -> bool {
        !matches!(self, Self::Mcp | Self::LegacySse | Self::Metrics)
    }
}

pub fn is_review_path(path: &str, endpoint_path: &str) -> bool {
    let rest = path.strip_prefix(endpoint_path).and_then(|rest| rest.strip_prefix("/changes"));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A plain HTTP listener `serves_root` too.
pub fn find_route(path: &str, serves_root: bool, snapshot: &ConfigSnapshot) -> Result<Route, HttpError> {
    let endpoint_path = snapshot.settings.get_endpoint_path();
    let is_well_known = |name| {
        path.strip_prefix(name).is_some_and(|rest: &str| ["", endpoint_path].contains(&rest.trim_end_matches('/')))
    };
    let route = match path.strip_prefix(endpoint_path) {
        Some("" | "/") => Some(Route::Mcp),
        Some("/sse") => Some(Route::LegacySse),
        Some("/metrics") => Some(Route::Metrics),
        Some("/health") => Some(Route::Health),
        Some("/oauth/register") => Some(Route::OAuth(Step::Register)),
        Some("/oauth/authorize") => Some(Route::OAuth(Step::Authorize)),
        Some("/oauth/wordpress") => Some(Route::OAuth(Step::WordPressCallback)),
        Some("/oauth/token") => Some(Route::OAuth(Step::Token)),
        Some("/oauth/revoke") => Some(Route::OAuth(Step::Revoke)),
        Some(rest) if rest.starts_with("/uploads/") => Some(Route::Upload),
        _ if is_review_path(path, endpoint_path) => Some(Route::Review),
        _ if is_well_known(ISSUER_METADATA_PATH) => Some(Route::OAuth(Step::Metadata)),
        _ if is_well_known(RESOURCE_METADATA_PATH) => snapshot.authority.as_ref().map(|_| Route::ResourceMetadata),
        _ => (path == "/" && serves_root).then_some(Route::Mcp),
    };
    let is_enabled = |route: &Route| !matches!(route, Route::OAuth(_)) || snapshot.get_issuer().is_some();
    route.filter(is_enabled).ok_or_else(|| {
        let endpoint_path = if endpoint_path.is_empty() { "/" } else { endpoint_path };
        HttpError::new(
            StatusCode::NOT_FOUND,
            format!("There is nothing at this path. The MCP endpoint is {endpoint_path}."),
        )
    })
}
