//! What is known about a request once its head has been accepted.

use std::{net::IpAddr, sync::Arc};

use http::HeaderValue;

use super::route::Route;
use crate::{auth::Principal, config::limits::ByteLimit};

#[derive(Clone, Copy, PartialEq)]
pub enum ListenerKind {
    FastCgi,
    Http,
    /// Loopback HTTP with `--no-auth`.
    UnauthenticatedHttp,
}

#[derive(Clone)]
pub struct AuthenticatedRequest {
    pub max_body_size: ByteLimit,
    pub(super) principal: Arc<Principal>,
    pub(super) route: Route,
    pub(super) origin: Option<HeaderValue>,
    /// Used for rate limits only, since it can be forged.
    pub(super) address: Option<IpAddr>,
    pub(super) listener_kind: ListenerKind,
    pub(super) authorization: Option<HeaderValue>,
}
