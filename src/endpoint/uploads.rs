//! The upload links: a file picker for GET, and the file itself for PUT.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, StatusCode, request::Parts};
use serde_json::json;

use super::{
    page::{Template, render_page},
    response::{Body, HttpError, Response, build_response},
    state::Endpoint,
};
use crate::{
    auth::Principal,
    catalog::{Error, ErrorKind},
};

fn get_token(head: &Parts) -> &str {
    head.uri.path().rsplit('/').next().unwrap_or_default()
}

fn convert_error(error: Error) -> HttpError {
    let status = match error.kind() {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::ApprovalPending => StatusCode::ACCEPTED,
        ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        _ if error.is_store_failure() || error.kind() == ErrorKind::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
        _ if error.is_outcome_unknown() => StatusCode::BAD_GATEWAY,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    };
    HttpError::new(status, error.to_string())
}

impl Endpoint {
    /// The link is the credential, so no file is buffered for an unknown one.
    pub(super) async fn identify_uploader(&self, head: &Parts) -> Result<Arc<Principal>, HttpError> {
        self.server.executor.authenticate_upload_link(get_token(head)).await.map(Arc::new).map_err(convert_error)
    }

    pub(super) async fn serve_upload(&self, head: &Parts, file: Bytes) -> Result<Response, HttpError> {
        match head.method {
            Method::PUT => {
                let result =
                    self.server.executor.complete_upload(get_token(head), file).await.map_err(convert_error)?;
                Ok(build_response(StatusCode::OK, "application/json", Body::Whole(result.into())))
            }
            Method::GET => {
                let error = self.server.executor.authenticate_upload_link(get_token(head)).await.err();
                let settings = &self.server.get_snapshot().settings;
                let values = json!({
                    "title": "Upload a file",
                    "server": settings.info.name,
                    "max_bytes": settings.limits.request_size.0,
                    "max_size": settings.limits.request_size.to_string(),
                    "error_message": error.as_ref().map(Error::to_string),
                });
                Ok(render_page(Template::Upload, error.map_or(StatusCode::OK, |_| StatusCode::NOT_FOUND), values))
            }
            _ => Err(HttpError::method_not_allowed("Send the file with PUT.", "GET, PUT")),
        }
    }
}
