//! Broadcasts changes, and limits the streams that wait for them.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::broadcast;

use crate::{
    auth::Principal,
    config::limits::Limits,
    runtime::{ConcurrencyLimiter, Permit},
    store::SessionId,
};

#[derive(Clone)]
pub enum ServerEvent {
    Tools,
    Prompts,
    Resources,
    ResourceUpdated(Arc<str>),
    /// The session ended, or a newer stream replaced its stream.
    StreamEnded(SessionId),
}

/// One permit of `limits.streams`, and those of a listener.
type StreamPermits = (Permit, [Permit; 2]);

pub struct Listeners {
    changes: broadcast::Sender<ServerEvent>,
    /// All open event streams, listening or not.
    pub streams: ConcurrencyLimiter,
    pub(super) duplex_listeners: ConcurrencyLimiter,
    http_listeners: ConcurrencyLimiter,
    by_caller: Mutex<HashMap<Arc<str>, ConcurrencyLimiter>>,
    by_session: Mutex<HashMap<SessionId, Weak<StreamPermits>>>,
}

impl Default for Listeners {
    fn default() -> Self {
        let (streams, duplex_listeners, http_listeners, by_caller, by_session) = Default::default();
        Self { changes: broadcast::Sender::new(64), streams, duplex_listeners, http_listeners, by_caller, by_session }
    }
}

impl Listeners {
    pub fn broadcast_event(&self, change: ServerEvent) {
        _ = self.changes.send(change);
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<ServerEvent> {
        self.changes.subscribe()
    }

    pub(super) fn try_acquire_listener(&self, principal: &Principal, limits: &Limits) -> Option<[Permit; 2]> {
        let mut by_caller = self.by_caller.lock();
        by_caller.retain(|_, limiter| limiter.count_permits() > 0);
        let max_per_caller = if principal.is_anonymous() { limits.listeners } else { limits.listeners_per_token };
        Some([
            by_caller.entry(principal.id.clone()).or_default().try_acquire(max_per_caller)?,
            self.http_listeners.try_acquire(limits.listeners)?,
        ])
    }

    /// A message may be sent on only one stream of a session. So an older stream, which is usually dead, is ended, and
    /// the new one inherits its permits.
    pub fn try_open_session_stream(
        &self,
        id: SessionId,
        principal: &Principal,
        limits: &Limits,
    ) -> Option<Arc<StreamPermits>> {
        let mut by_session = self.by_session.lock();
        if let Some(permits) = by_session.get(&id).and_then(Weak::upgrade) {
            self.broadcast_event(ServerEvent::StreamEnded(id));
            return Some(permits);
        }
        let permits =
            Arc::new((self.streams.try_acquire(limits.streams)?, self.try_acquire_listener(principal, limits)?));
        by_session.retain(|_, permits| permits.strong_count() > 0);
        by_session.insert(id, Arc::downgrade(&permits));
        Some(permits)
    }
}
