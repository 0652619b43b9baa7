//! The connection pool for one origin.

use std::sync::{Arc, OnceLock};

use http::response::Parts;
use tokio::{sync::OwnedSemaphorePermit, time::timeout_at};
use ureq::Agent;

use super::{
    agent::ClientSettings,
    attempt::{self, AttemptError, AttemptResult, HttpRequest},
    error::UpstreamError,
    fiber,
    scope::{self, RequestScope},
};
use crate::runtime::{CallControl, MemoryPermit, MemoryPool, SMALL_BUFFER_BYTES, run_on_thread};

pub struct HttpClient {
    pub(super) settings: ClientSettings,
    /// Built by the first request, because loading the system's certificates would slow every start.
    agent: OnceLock<Agent>,
}

pub struct RequestOptions<'a> {
    pub control: &'a Arc<CallControl>,
    /// A write commits `control` before its first byte, and is never retried.
    pub is_write: bool,
    /// Applies after decompression.
    pub max_body_bytes: usize,
    /// A thread that outlives its cancelled call keeps this until it releases its connection.
    pub connection_permit: &'a Arc<OwnedSemaphorePermit>,
    pub memory: &'a MemoryPool,
    pub memory_owner: &'a str,
}

pub struct HttpResponse {
    pub head: Parts,
    pub body: Vec<u8>,
    pub memory: MemoryPermit,
}

impl HttpClient {
    pub fn new(settings: ClientSettings) -> Arc<Self> {
        Arc::new(Self { settings, agent: OnceLock::new() })
    }

    /// A read that finds a pooled connection runs on a fiber. Everything else runs on a thread.
    pub async fn send_request(
        self: &Arc<Self>,
        request: HttpRequest,
        options: &RequestOptions<'_>,
    ) -> Result<HttpResponse, UpstreamError> {
        let max_bytes = options.max_body_bytes;
        let can_use_fiber = !options.is_write && fiber::is_enabled();
        let (request, prefix_bytes) = (Arc::new(request), max_bytes.min(SMALL_BUFFER_BYTES));
        let mut result = Err(AttemptError::ThreadRequired);
        if let Some(agent) = self.agent.get().filter(|_| can_use_fiber) {
            let (agent, request) = (agent.clone(), request.clone());
            let send = move || attempt::send_once(&agent, &request, false)?.read_body(prefix_bytes);
            result = fiber::run_on_fiber(options.control, send).await;
        }
        if let Err(error @ (AttemptError::ThreadRequired | AttemptError::StaleConnection(_))) = &result {
            let (client, can_retry) = (self.clone(), !options.is_write);
            let is_retry = matches!(error, AttemptError::StaleConnection(_));
            let send = move || client.send_with_retry(&request, is_retry, can_retry)?.read_body(prefix_bytes);
            result = Box::pin(run_step_on_thread(options, send)).await;
        }
        let mut response = result?;

        let mut memory = MemoryPermit::default();
        if !response.is_complete() {
            let expected_bytes = response.content_length.unwrap_or(max_bytes as u64);
            if expected_bytes > max_bytes as u64 {
                return Err(UpstreamError::ResponseTooLarge);
            }
            let reservation = options.memory.reserve(options.memory_owner, expected_bytes as usize);
            let reservation = Box::pin(timeout_at(options.control.deadline.into(), reservation));
            memory = reservation.await.map_err(|_| UpstreamError::MemoryExhausted)?;
            let read = move || response.read_body(max_bytes);
            response = if can_use_fiber {
                Box::pin(fiber::run_on_fiber(options.control, read)).await?
            } else {
                Box::pin(run_step_on_thread(options, read)).await?
            };
            if !response.is_complete() {
                return Err(UpstreamError::ResponseTooLarge);
            }
            memory.shrink_to(response.body.capacity());
        }
        Ok(HttpResponse { head: response.head, body: response.body, memory })
    }

    /// Blocks. If `can_retry`, a request that finds its pooled connection closed is sent once more on a new one.
    pub(super) fn send_with_retry(&self, request: &HttpRequest, is_retry: bool, can_retry: bool) -> AttemptResult {
        let agent = self.agent.get_or_init(|| self.settings.build_agent());
        match attempt::send_once(agent, request, is_retry) {
            Err(AttemptError::StaleConnection(_)) if can_retry && !is_retry => attempt::send_once(agent, request, true),
            result => result,
        }
    }
}

async fn run_step_on_thread(
    options: &RequestOptions<'_>,
    step: impl FnOnce() -> AttemptResult + Send + 'static,
) -> AttemptResult {
    let scope = RequestScope { control: options.control.clone(), is_write: options.is_write, is_on_fiber: false };
    let connection_permit = options.connection_permit.clone();
    run_on_thread(move || {
        let _connection_permit = connection_permit;
        scope::run_in_scope(scope, step)
    })
    .await
}
