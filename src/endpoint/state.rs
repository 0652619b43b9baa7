//! The state that all HTTP requests share.

use std::{collections::HashMap, sync::Arc};

use http::request::Parts;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::response::{HttpError, Response};
use crate::{
    auth::{Principal, TokenCache},
    journal::Journal,
    runtime::{ConcurrencyLimiter, FairSemaphore},
    server::{DecodedRequest, Server},
    store::{SessionId, Store},
};

pub struct Endpoint {
    pub server: Arc<Server>,
    pub(super) token_cache: TokenCache,
    pub(super) pages: ConcurrencyLimiter,
    /// Bounds the memory of the diffs that are being rendered.
    pub(super) review_renders: FairSemaphore,
    pub(super) anonymous: Arc<Principal>,
    pub(super) legacy_sse_sessions: Mutex<HashMap<SessionId, LegacySseSession>>,
}

#[derive(Clone)]
pub(super) struct LegacySseSession {
    pub caller_id: Arc<str>,
    pub requests: mpsc::Sender<DecodedRequest>,
}

impl Endpoint {
    /// `store` is used unless the server has one already.
    pub fn new(server: Arc<Server>, store: Store) -> Arc<Self> {
        let store = server.executor.store.get_or_init(|| store);
        server.executor.journal.get_or_init(|| Journal::new(store.records.clone()));
        Arc::new(Self {
            server,
            token_cache: TokenCache::default(),
            pages: ConcurrencyLimiter::default(),
            review_renders: FairSemaphore::new(2),
            anonymous: Arc::new(Principal::new_anonymous()),
            legacy_sse_sessions: Mutex::default(),
        })
    }

    pub fn get_store(&self) -> &Store {
        self.server.executor.store.get().expect("`new` set it")
    }

    pub(super) fn reject_request(&self, error: HttpError, head: Option<&Parts>) -> Response {
        self.server.executor.metrics.count_rejection(error.get_metric_label());
        error.into_response(head)
    }
}
