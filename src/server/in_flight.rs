//! The requests that `notifications/cancelled` can cancel.

use std::{collections::HashMap, pin::pin};

use futures_util::future::poll_immediate;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::{protocol::message::Id, store::SessionId};

#[derive(Default)]
pub struct InFlightRequests(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    next_key: u64,
    /// Dropping the sender cancels the request.
    by_key: HashMap<u64, (SessionId, Id, oneshot::Sender<()>)>,
}

struct Registration<'a> {
    requests: &'a InFlightRequests,
    key: u64,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.requests.0.lock().by_key.remove(&self.key);
    }
}

impl InFlightRequests {
    /// Returns `None` if the request is cancelled. That needs a session: without one, ids are not unique, and a client
    /// could cancel another's request.
    pub async fn run_cancellable<T>(
        &self,
        session_id: Option<SessionId>,
        id: &Id,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let mut work = pin!(work);
        let Some(session_id) = session_id else { return Some(work.await) };
        if let Some(output) = poll_immediate(&mut work).await {
            return Some(output);
        }
        let (sender, cancellation) = oneshot::channel();
        let _registration = {
            let mut registry = self.0.lock();
            let key = registry.next_key;
            registry.next_key += 1;
            registry.by_key.insert(key, (session_id, id.clone(), sender));
            Registration { requests: self, key }
        };
        tokio::select! {
            biased;
            _ = cancellation => None,
            output = work => Some(output),
        }
    }

    pub fn cancel_request(&self, session_id: SessionId, request_id: &Value) {
        self.0.lock().by_key.retain(|_, (owner, id, _)| *owner != session_id || !id.matches(request_id));
    }
}
