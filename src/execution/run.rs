//! Runs an admitted call's handler within its timeout, and reserves memory for its response.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{AbortHandle, Abortable},
};
use serde_json::json;
use tokio::time::{timeout, timeout_at};
use tokio_util::task::TaskTracker;

use super::{cache::SourceCache, invocation::record_result, recorder::ChangeRecorder};
use crate::{
    catalog::{Context, Entry, EntryOutput, Error, ErrorKind},
    journal::Preview,
    protocol::Object,
    runtime::{CallControl, MemoryPermit, SMALL_BUFFER_BYTES, run_on_thread},
    telemetry::CallRecord,
};

/// Lets a source report its own timeout first, since it knows more about the cause.
const TIMEOUT_GRACE: Duration = Duration::from_millis(250);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// A response has the output twice, once with JSON escapes.
const RESPONSE_BYTES_PER_OUTPUT_BYTE: usize = 3;

pub struct Completion {
    pub output: Arc<EntryOutput>,
    /// Covers the serialized response.
    pub memory: MemoryPermit,
}

pub struct AdmittedCall {
    pub entry: Arc<Entry>,
    pub arguments: Arc<Object>,
    pub context: Context,
    pub record: Arc<CallRecord>,
    /// Present if the call writes to a source or may be served from its cache.
    pub cache: Option<Arc<SourceCache>>,
    pub max_cache_bytes: usize,
}

impl Drop for AdmittedCall {
    fn drop(&mut self) {
        self.context.0.control.finish();
        self.record.add_upstream_time(*self.context.0.upstream_time.lock());
    }
}

/// Cancels a write when its caller stops waiting, unless it has committed.
struct CancelOnDrop(Arc<CallControl>, AbortHandle);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if self.0.try_cancel() {
            self.1.abort();
        }
    }
}

impl AdmittedCall {
    /// Dropping the future cancels the call.
    pub async fn run_read(self) -> Result<Completion, Error> {
        let output = match self.cache.as_ref().zip(self.entry.policy.cache_ttl) {
            None => self.run_handler().await?,
            Some((cache, ttl)) => {
                let (caller, source_name) = (&self.context.0.caller, self.entry.policy.source_name.as_deref());
                // What a signed-in user reads depends on their credential, and a tool may show more to a writer.
                let user = source_name.and_then(|name| caller.get_credential(name)).map(|_| caller.get_id());
                let identity = json!([self.entry.fingerprint, user, caller.can_write(), self.arguments]);
                let output = Box::pin(cache.get_or_fetch(identity, ttl.0, self.max_cache_bytes, self.run_handler()));
                self.enforce_timeout(output).await?
            }
        };
        let memory = match self.estimate_response_bytes(&output) {
            ..=SMALL_BUFFER_BYTES => MemoryPermit::default(),
            byte_count => Box::pin(self.context.reserve_memory(&self.context.0.memory.responses, byte_count)).await?,
        };
        self.validate_output(Completion { output, memory }).await
    }

    /// A committed write runs to its end in a task of `tasks`, even if the future is dropped. Stopping it half-way would
    /// do more harm than finishing it with nobody waiting.
    pub async fn run_write(
        self,
        tasks: &TaskTracker,
        recorder: Option<Arc<ChangeRecorder>>,
    ) -> Result<Completion, Error> {
        let (abort_handle, abort_registration) = AbortHandle::new_pair();
        let _cancel = CancelOnDrop(self.context.0.control.clone(), abort_handle);
        let task = tasks.spawn(async move {
            if let Some(recorder) = recorder.clone() {
                let timeout = self.context.0.timeout.0;
                run_on_thread(move || recorder.record_start(timeout)).await?;
            }
            let result = Abortable::new(self.send_write(), abort_registration).await;
            result.iter().for_each(|result| record_result(&self.record, &self.entry, result.as_ref().map(drop)));
            let result = result.unwrap_or_else(|_| Err(Error::new("The call was cancelled before it was sent.")));
            if let Some(recorder) = recorder {
                let (result, inverse) = (result.clone(), self.context.take_inverse());
                run_on_thread(move || recorder.record_end(result.as_deref(), inverse)).await;
            }
            result.map(|output| (self, output))
        });
        let (call, output) = task.await??;
        // No deadline applies here, because the change was made and its result must not become an error.
        let (state, byte_count) = (&call.context.0, call.estimate_response_bytes(&output));
        let memory = state.memory.responses.reserve(state.caller.get_id(), byte_count).await;
        call.validate_output(Completion { output, memory }).await
    }

    async fn send_write(&self) -> Result<Arc<EntryOutput>, Error> {
        if self.entry.policy.source_name.is_none() && !self.context.0.control.try_commit() {
            return Err(self.create_error(ErrorKind::TimedOut, "timed out before it started"));
        }
        let mut write_guard = self.cache.clone().map(SourceCache::begin_write);
        let result = self.run_handler().await;
        if let Some(guard) = &mut write_guard {
            guard.is_outcome_unknown = result.as_ref().is_err_and(Error::is_outcome_unknown);
        }
        result
    }

    pub async fn preview_change(&self) -> Result<Option<Preview>, Error> {
        let handler = self.entry.handler.clone();
        self.run_guarded(async { handler.preview_change(self.arguments.clone(), self.context.clone()).await }).await
    }

    async fn run_handler(&self) -> Result<Arc<EntryOutput>, Error> {
        let handler = async { self.entry.handler.clone().call(self.arguments.clone(), self.context.clone()).await };
        self.run_guarded(handler).await.map(Arc::new)
    }

    /// Applies the timeout, and turns a panic into an error.
    async fn run_guarded<T>(&self, handler: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let handler = AssertUnwindSafe(handler).catch_unwind().map(|result| {
            result.unwrap_or_else(|_| Err(self.create_error(ErrorKind::Failed, "failed with an internal error")))
        });
        let reports_progress = self.entry.policy.sends_no_client_messages && self.context.0.channel.progress.is_some();
        if reports_progress {
            Box::pin(self.enforce_timeout(self.report_progress_until(handler))).await
        } else {
            self.enforce_timeout(handler).await
        }
    }

    async fn enforce_timeout<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let result = timeout_at((self.context.0.control.deadline + TIMEOUT_GRACE).into(), work).await;
        result.unwrap_or_else(|_| {
            Err(self.create_error(ErrorKind::TimedOut, &format!("timed out after {}", self.context.0.timeout)))
        })
    }

    /// Reports the elapsed seconds, which keeps a client from timing out.
    async fn report_progress_until<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, mut seconds) = (pin!(work), 0.0);
        loop {
            if let Ok(output) = timeout(PROGRESS_INTERVAL, &mut work).await {
                return output;
            }
            seconds += PROGRESS_INTERVAL.as_secs_f64();
            self.context.progress(seconds, None, Some("Waiting for the source to respond")).await;
        }
    }

    fn create_error(&self, kind: ErrorKind, failure_description: &str) -> Error {
        // Cancelling first makes sure that a thread does not send the write after all.
        let is_committed = !self.context.0.control.try_cancel();
        Error::with_kind(kind, format!("The call {failure_description}.")).with_unknown_outcome(is_committed)
    }

    fn estimate_response_bytes(&self, output: &EntryOutput) -> usize {
        let response_bytes = RESPONSE_BYTES_PER_OUTPUT_BYTE * output.count_bytes();
        match output {
            EntryOutput::Tool(output) if self.entry.has_output_schema() => {
                response_bytes + output.estimate_tree_bytes()
            }
            _ => response_bytes,
        }
    }

    async fn validate_output(&self, completion: Completion) -> Result<Completion, Error> {
        if !self.entry.has_output_schema() {
            return Ok(completion);
        }
        let (entry, is_small) = (self.entry.clone(), completion.memory.is_empty());
        let validate = move || match &*completion.output {
            EntryOutput::Tool(output) => entry.validate_output(output).map(|()| completion),
            _ => Ok(completion),
        };
        if is_small { validate() } else { Box::pin(run_on_thread(validate)).await }
    }
}
