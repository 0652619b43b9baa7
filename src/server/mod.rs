//! MCP's methods, the same for every transport.

mod client_requests;
mod decode;
mod discovery;
mod dispatch;
mod duplex;
mod handshake;
mod in_flight;
mod input;
mod invoke;
mod listeners;
mod lists;
mod peer;
mod request_context;
mod request_state;
mod state;
mod subscriptions;

pub use self::{
    decode::{DecodedRequest, RequestBody},
    handshake::find_initialize_request,
    listeners::ServerEvent,
    peer::{Peer, SessionHandle},
    state::Server,
};
