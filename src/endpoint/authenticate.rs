//! Accepts or rejects a request by its head alone, so that the body of an unauthenticated client is never buffered.

use std::{net::IpAddr, sync::Arc};

use http::{HeaderValue, Method, header, request::Parts};

use super::{
    challenge::{challenge_for_invalid_token, challenge_for_scope, challenge_for_token},
    cors,
    oauth::has_opaque_page_origin,
    request::{AuthenticatedRequest, ListenerKind},
    response::{HttpError, Response},
    route::{Route, find_route, is_review_path},
    state::Endpoint,
};
use crate::{
    auth::{AuthError, Principal},
    config::limits::ByteLimit,
    execution::ConfigSnapshot,
};

/// Anyone may send to these routes, and none needs more.
const MAX_PUBLIC_BODY_SIZE: ByteLimit = ByteLimit(16 << 10);

impl Endpoint {
    /// The error is the complete response: a rejection, or that of a CORS preflight.
    pub async fn authenticate_request(
        &self,
        head: &Parts,
        listener_kind: ListenerKind,
        address: Option<IpAddr>,
    ) -> Result<AuthenticatedRequest, Box<Response>> {
        let snapshot = self.server.get_snapshot();
        let settings = &snapshot.settings;
        let origin = match cors::check_origin(head, settings) {
            // The review page has its own, stricter check, and never allows CORS.
            _ if is_review_path(head.uri.path(), settings.get_endpoint_path()) => None,
            Err(_) if has_opaque_page_origin(head, settings.get_endpoint_path()) => None,
            origin => origin.map_err(|error| self.reject_request(error, Some(head)))?,
        };
        let reject = |error| cors::add_cors_headers(origin.clone(), self.reject_request(error, Some(head)));
        let route = find_route(head.uri.path(), listener_kind != ListenerKind::FastCgi, &snapshot).map_err(reject)?;
        if head.method == Method::OPTIONS {
            return Err(cors::add_cors_headers(origin, cors::build_preflight_response(head)).into());
        }
        let authorization = head.headers.get(header::AUTHORIZATION).cloned();
        let (principal, max_body_size) = if matches!(route, Route::Upload) && head.method == Method::PUT {
            (Box::pin(self.identify_uploader(head)).await.map_err(reject)?, settings.limits.request_size)
        } else if route.is_public() {
            (self.anonymous.clone(), MAX_PUBLIC_BODY_SIZE)
        } else {
            let principal =
                self.identify_caller(authorization.as_ref(), listener_kind, &snapshot).await.map_err(reject)?;
            if principal.is_anonymous() && listener_kind != ListenerKind::FastCgi {
                cors::check_host(head, settings).map_err(reject)?;
            }
            (principal, settings.limits.request_size)
        };
        Ok(AuthenticatedRequest { max_body_size, principal, route, origin, address, listener_kind, authorization })
    }

    /// For an open stream, whose token may have been revoked since.
    pub(super) async fn is_still_authenticated(&self, request: &AuthenticatedRequest) -> bool {
        let snapshot = self.server.get_snapshot();
        self.identify_caller(request.authorization.as_ref(), request.listener_kind, &snapshot).await.is_ok()
    }

    async fn identify_caller(
        &self,
        authorization: Option<&HeaderValue>,
        listener_kind: ListenerKind,
        snapshot: &ConfigSnapshot,
    ) -> Result<Arc<Principal>, HttpError> {
        let credentials = authorization.and_then(|value| value.to_str().ok()?.trim().split_once(' '));
        let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            let allows_anonymous = listener_kind == ListenerKind::UnauthenticatedHttp || snapshot.settings.anonymous;
            return if allows_anonymous { Ok(self.anonymous.clone()) } else { Err(challenge_for_token(snapshot)) };
        };
        if let Some(principal) = self.token_cache.get_cached_caller(token.trim()) {
            return Ok(principal);
        }
        let (records, authority) = (self.server.get_records(), snapshot.authority.clone());
        let result = Box::pin(self.token_cache.authenticate_token(token.trim(), records, authority)).await;
        result.map_err(|error| match error {
            AuthError::Unknown => challenge_for_invalid_token("The token is unknown or revoked.", snapshot),
            AuthError::Expired => challenge_for_invalid_token("The token has expired.", snapshot),
            AuthError::Invalid(reason) => challenge_for_invalid_token(reason, snapshot),
            AuthError::LacksScope => challenge_for_scope(snapshot, false),
            AuthError::Unavailable => HttpError::unavailable("Tokens cannot be checked right now. Try again later."),
        })
    }
}
