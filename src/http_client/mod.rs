//! Outgoing HTTP on `ureq`: connection pooling, TLS, DNS and the address policy.

mod agent;
mod attempt;
mod blocking_client;
mod client;
mod connection;
mod error;
mod fiber;
mod resolver;
pub mod roots;
mod scope;
mod socket;

pub use self::{
    agent::{ClientSettings, MAX_REQUEST_LINE_BYTES},
    attempt::HttpRequest,
    blocking_client::BlockingClient,
    client::{HttpClient, HttpResponse, RequestOptions},
    error::UpstreamError,
    fiber::enable_fibers_on_this_thread,
};
