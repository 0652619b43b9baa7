//! The other end of a request.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    auth::Principal,
    catalog::messages::MessageSender,
    protocol::client::Client,
    store::{Session, SessionId},
};

#[derive(Clone)]
pub struct Peer {
    pub principal: Arc<Principal>,
    /// What is known about the client before the request itself is read.
    pub client: Client,
    pub session: Option<SessionHandle>,
    pub messages: MessageSender,
    /// Cancelled when the client can send nothing more, so that nothing waits for it.
    pub disconnect_token: CancellationToken,
}

#[derive(Clone)]
pub struct SessionHandle {
    pub id: SessionId,
    /// The state of a session that ends with its connection. Other sessions are in the store.
    pub(super) local_state: Option<Arc<Mutex<Session>>>,
}

impl SessionHandle {
    pub fn new_stored(id: SessionId) -> Self {
        Self { id, local_state: None }
    }
}
