//! The state that all requests share.

use std::{io, sync::Arc};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    client_requests::PendingClientRequests,
    in_flight::InFlightRequests,
    listeners::{Listeners, ServerEvent},
    peer::{Peer, SessionHandle},
};
use crate::{
    catalog::EntryKind,
    config::Storage,
    execution::{ConfigSnapshot, Executor},
    journal::Journal,
    store::{Records, Session},
};

pub struct Server {
    pub executor: Executor,
    pub listeners: Listeners,
    pub(super) in_flight: InFlightRequests,
    pub(super) client_requests: PendingClientRequests,
    /// Used where there is no store.
    in_memory_records: Records,
    /// Cancelled when shutdown begins.
    pub shutdown_token: CancellationToken,
    /// Listeners and connections, which shutdown waits for.
    pub connection_tasks: TaskTracker,
}

impl Server {
    pub fn new(snapshot: ConfigSnapshot) -> Arc<Self> {
        Arc::new(Self {
            executor: Executor::new(snapshot),
            listeners: Listeners::default(),
            in_flight: InFlightRequests::default(),
            client_requests: PendingClientRequests::default(),
            in_memory_records: Records::default(),
            shutdown_token: CancellationToken::new(),
            connection_tasks: TaskTracker::new(),
        })
    }

    pub fn get_snapshot(&self) -> Arc<ConfigSnapshot> {
        self.executor.get_snapshot()
    }

    /// For a server without a network listener. Nothing is created until a change is stored.
    pub fn open_journal(&self, storage: &Storage) -> anyhow::Result<()> {
        let records = Records::open(storage)?;
        self.executor.journal.get_or_init(|| Journal::new(records));
        Ok(())
    }

    pub fn get_records(&self) -> Records {
        self.executor.store.get().map_or(&self.in_memory_records, |store| &store.records).clone()
    }

    /// Also notifies the listeners of each list that changed.
    pub fn replace_snapshot(&self, snapshot: ConfigSnapshot) {
        let current = Arc::new(snapshot);
        let previous = self.executor.replace_snapshot(current.clone());
        let has_changed = |kind: &EntryKind| {
            let [before, after] =
                [&previous, &current].map(|it| it.catalog.iter_entries(*kind).map(|entry| &entry.listing));
            !before.eq(after) || (*kind == EntryKind::Tool && !previous.catalog.has_same_discovery(&current.catalog))
        };
        for (change, kinds) in [
            (ServerEvent::Tools, &[EntryKind::Tool][..]),
            (ServerEvent::Prompts, &[EntryKind::Prompt]),
            (ServerEvent::Resources, &[EntryKind::Resource, EntryKind::ResourceTemplate]),
        ] {
            if kinds.iter().any(has_changed) {
                self.listeners.broadcast_event(change);
            }
        }
    }

    /// Applies `update` to the peer's session, and returns the session if there is one.
    pub(super) async fn update_session(
        &self,
        peer: &Peer,
        update: impl Fn(&mut Session) + Send + Sync + 'static,
    ) -> io::Result<Option<Session>> {
        match (&peer.session, self.executor.store.get()) {
            (Some(SessionHandle { local_state: Some(session), .. }), _) => {
                let mut session = session.lock();
                update(&mut session);
                Ok(Some(session.clone()))
            }
            (Some(handle), Some(store)) => store.sessions.update_session(handle.id, update).await,
            _ => Ok(None),
        }
    }

    /// Returns the metrics in the OpenMetrics text format.
    pub fn render_metrics(&self, session_count: Option<usize>) -> String {
        self.executor.metrics.render_report(&[
            ("sessions", "Sessions in the store", session_count),
            ("streams", "Open event streams", Some(self.listeners.streams.count_permits())),
            ("calls_in_flight", "Calls that are running", Some(self.executor.count_active_calls())),
        ])
    }
}
