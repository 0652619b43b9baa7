//! `/mcp/health` and `/mcp/metrics`

use bytes::Bytes;
use http::StatusCode;

use super::{
    challenge::challenge_for_token,
    request::AuthenticatedRequest,
    response::{Body, HttpError, Response, build_response},
    state::Endpoint,
};
use crate::auth::{AuthMethod, tokens::METRICS};

impl Endpoint {
    pub(super) async fn get_health(&self) -> Result<Response, HttpError> {
        if !self.get_store().is_healthy().await {
            return Err(HttpError::unavailable("The store is unreachable, full or read-only. Try again later."));
        }
        Ok(build_response(StatusCode::OK, "text/plain", Body::Whole(Bytes::from_static(b"ok\n"))))
    }

    /// The metrics contain every tool name, so they require a token whose `--tools` names `metrics`.
    pub(super) async fn get_metrics(&self, authenticated: &AuthenticatedRequest) -> Result<Response, HttpError> {
        match authenticated.principal.auth_method {
            AuthMethod::None => return Err(challenge_for_token(&self.server.get_snapshot())),
            AuthMethod::Token if authenticated.principal.permissions.lists_name(METRICS) => {}
            _ => {
                return Err(HttpError::new(
                    StatusCode::FORBIDDEN,
                    "This needs a token from `mcpman token add NAME --tools metrics`.",
                ));
            }
        }
        let report = self.server.render_metrics(self.get_store().sessions.count_sessions().await.ok());
        Ok(build_response(
            StatusCode::OK,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Body::Whole(report.into()),
        ))
    }
}
