//! The entry points for a transport, after `authenticate_request`.

use std::sync::Arc;

use http::request::Parts;
use tokio::time::timeout;

use super::{
    cors,
    request::AuthenticatedRequest,
    response::{RequestReadError, Response},
    route::Route,
    state::Endpoint,
};
use crate::{runtime::MemoryPermit, server::RequestBody};

impl Endpoint {
    /// A transport calls this before it buffers more than `SMALL_BUFFER_BYTES` of a body.
    pub async fn reserve_body_memory(
        &self,
        request: &AuthenticatedRequest,
        content_length: Option<usize>,
    ) -> Result<MemoryPermit, RequestReadError> {
        // Decoding makes one copy.
        let byte_count = 2 * content_length.unwrap_or(request.max_body_size.0);
        let permit = self.server.executor.memory.request_bodies.reserve(&request.principal.id, byte_count);
        let permit = timeout(self.server.get_snapshot().settings.limits.timeout.0, permit).await;
        permit.map_err(|_| RequestReadError::MemoryExhausted)
    }

    /// Dropping the future or the response's body cancels the request.
    pub async fn handle_request(
        self: &Arc<Self>,
        request: AuthenticatedRequest,
        head: &Parts,
        body: RequestBody,
    ) -> Response {
        let result = match request.route {
            Route::Mcp => self.serve_streamable_http(&request, head, body).await,
            Route::LegacySse => Box::pin(self.serve_legacy_sse(&request, head, body)).await,
            Route::Metrics => Box::pin(self.get_metrics(&request)).await,
            Route::Health => Box::pin(self.get_health()).await,
            Route::ResourceMetadata => Ok(self.serve_resource_metadata()),
            Route::Upload => Box::pin(self.serve_upload(head, body.memory.attach_to(body.bytes))).await,
            Route::Review => Box::pin(self.serve_review(&request, head, body.bytes)).await,
            Route::OAuth(step) => Box::pin(self.serve_oauth(step, &request, head, body.bytes)).await,
        };
        cors::add_cors_headers(request.origin, result.unwrap_or_else(|error| self.reject_request(error, Some(head))))
    }

    pub fn reject_unreadable_request(&self, error: RequestReadError, head: Option<&Parts>) -> Response {
        let settings = &self.server.get_snapshot().settings;
        let origin = head.and_then(|head| cors::check_origin(head, settings).ok()?);
        cors::add_cors_headers(origin, self.reject_request(error.to_http_error(&settings.limits), head))
    }
}
