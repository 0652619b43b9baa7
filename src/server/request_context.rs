//! One request, with everything that is needed to respond to it.

use super::{peer::Peer, state::Server};
use crate::{
    execution::ConfigSnapshot,
    protocol::{client::Client, message::Request, reply::ResultWriter},
    runtime::MemoryPermit,
};

pub struct RequestContext<'a> {
    pub server: &'a Server,
    pub snapshot: &'a ConfigSnapshot,
    pub peer: &'a Peer,
    pub client: Client,
    pub request: Request,
    /// Covers the parsed `request`. It is empty for a small one.
    pub request_memory: MemoryPermit,
    pub result: ResultWriter,
    /// Covers `result`.
    pub response_memory: MemoryPermit,
}
