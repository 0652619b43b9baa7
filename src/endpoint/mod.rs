//! The rules of MCP over HTTP, written once for FastCGI and for plain HTTP.

mod authenticate;
mod challenge;
mod cors;
mod events;
mod legacy_sse;
mod oauth;
mod page;
mod request;
mod response;
mod review;
mod route;
mod router;
mod state;
mod status;
mod streamable;
mod uploads;

pub use self::{
    request::{AuthenticatedRequest, ListenerKind},
    response::{Body, RequestReadError, Response},
    state::Endpoint,
};
