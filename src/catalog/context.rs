//! What a handler can do besides return a result.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::OwnedSemaphorePermit, time::timeout_at};

use super::{
    error::{Error, ErrorKind},
    input::Input,
    messages::MessageSender,
};
use crate::{
    config::{credential::Credential, limits::PositiveDuration},
    journal::{Caller, Inverse, Journal, Preview},
    protocol::{
        Object,
        client::{Client, Level},
        reply::encode_notification,
        revision::Revision,
    },
    runtime::{CallControl, FairSemaphore, MemoryBudget, MemoryPermit, MemoryPool, Permit, run_on_thread},
};

/// One run of a handler.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<CallState>);

/// What a handler may know about its caller.
pub trait CallerIdentity: Send + Sync {
    fn get_id(&self) -> &str;
    fn get_name(&self) -> &str;
    fn can_write(&self) -> bool;
    /// The caller's own credential for a source, if they signed in there.
    fn get_credential(&self, source_name: &str) -> Option<&Credential>;
}

/// The client that is waiting for a call.
#[derive(Clone)]
pub struct ClientChannel {
    pub client: Client,
    pub messages: MessageSender,
    pub progress: Option<Arc<ProgressReporter>>,
}

impl ClientChannel {
    /// For a call that a reviewer runs.
    pub fn new_absent() -> Self {
        let client = Client::new(Revision::NEWEST_WITH_SESSIONS, &Value::Null);
        Self { client, messages: MessageSender::Closed, progress: None }
    }
}

/// The write that a handler is making.
pub struct ActiveChange {
    id: Option<String>,
    preview: Preview,
    inverse: Mutex<Option<Inverse>>,
}

pub struct CallState {
    pub caller: Arc<dyn CallerIdentity>,
    pub channel: ClientChannel,
    pub input_responses: Object,
    pub timeout: PositiveDuration,
    pub control: Arc<CallControl>,
    pub memory: Arc<MemoryBudget>,
    /// Accounts for the handler's output until the executor has reserved memory for the response.
    pub output_memory: Mutex<MemoryPermit>,
    pub upstream_time: Mutex<Duration>,
    pub change: OnceLock<Box<ActiveChange>>,
    /// For `list_changes`.
    pub journal: Option<Box<(Journal, Caller)>>,
    /// A thread that outlives its cancelled call keeps the context, and so still counts as a call in flight.
    pub _call_permits: [Permit; 4],
}

/// Shared by every run of one request, because progress may only increase.
pub struct ProgressReporter {
    token: Value,
    last_progress: Mutex<f64>,
}

impl ProgressReporter {
    pub fn from_token(token: &Value) -> Option<Arc<Self>> {
        let is_valid = token.is_string() || token.is_number();
        is_valid.then(|| Arc::new(Self { token: token.clone(), last_progress: f64::MIN.into() }))
    }
}

impl Context {
    /// `token:NAME`; or `anonymous`; or `owner` on stdio.
    pub fn caller(&self) -> &str {
        self.0.caller.get_name()
    }

    /// For work on another thread: true once the call was cancelled or timed out.
    /// An async handler need not check, since it is dropped.
    pub fn is_cancelled(&self) -> bool {
        self.0.control.is_stopped()
    }

    /// Reports progress, if the client requested that and `done` has increased.
    pub async fn progress(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let Some(ProgressReporter { token, last_progress }) = self.0.channel.progress.as_deref() else { return };
        if !done.is_finite() || done <= *last_progress.lock() {
            return;
        }
        *last_progress.lock() = done;
        let mut params = json!({ "progressToken": token, "progress": done });
        if let Some(total) = total.filter(|total| total.is_finite()) {
            params["total"] = total.into();
        }
        if let Some(message) = message {
            params["message"] = message.into();
        }
        self.send_notification("notifications/progress", params).await;
    }

    /// Sends a log message, if the client accepts that level.
    pub async fn log(&self, level: Level, data: impl Into<Value>) {
        if self.0.channel.client.log_level.is_some_and(|min_level| level >= min_level) {
            self.send_notification("notifications/message", json!({ "level": level, "data": data.into() })).await;
        }
    }

    async fn send_notification(&self, method: &str, params: Value) {
        if !self.0.control.is_finished() {
            self.0.channel.messages.send(encode_notification(method, params)).await;
        }
    }

    /// The id of this write in the journal, which `undo_change` takes.
    pub fn get_change_id(&self) -> Option<&str> {
        self.0.change.get()?.id.as_deref()
    }

    /// The preview that was made just before this write.
    pub fn get_preview(&self) -> Option<&Preview> {
        self.0.change.get().map(|change| &change.preview)
    }

    /// Sets the call that undoes this write, in place of the preview's. It is stored when the handler ends.
    pub fn set_inverse(&self, inverse: Inverse) {
        if let Some(change) = self.0.change.get() {
            *change.inverse.lock() = Some(inverse);
        }
    }

    pub fn can_ask(&self, input: &Input) -> bool {
        input.find_missing_capability(self.0.channel.client).is_none()
    }

    /// Returns the client's response to `input`.
    ///
    /// Until there is one, this returns an error to propagate with `?`. The client is then asked, and the handler runs
    /// again from its start, so ask before you change anything. `key` distinguishes a handler's input requests.
    pub fn ask(&self, key: &str, input: Input) -> Result<&Value, Error> {
        Ok(self.ask_all([(key, input)])?[0])
    }

    /// Like [`Context::ask`], with several input requests in one round trip.
    pub fn ask_all<'k>(&self, inputs: impl IntoIterator<Item = (&'k str, Input)>) -> Result<Vec<&Value>, Error> {
        let (mut responses, mut missing_inputs) = (Vec::new(), Vec::new());
        for (key, input) in inputs {
            let Some(response) = self.0.input_responses.get(key) else {
                missing_inputs.push((key.to_owned(), input));
                continue;
            };
            input.check_response(response).map_err(|reason| {
                let message = format!("The client's response to {key:?} is not valid: {reason}.");
                Error::with_kind(ErrorKind::InvalidInput, message)
            })?;
            responses.push(response);
        }
        if missing_inputs.is_empty() { Ok(responses) } else { Err(Error::from_required_inputs(missing_inputs)) }
    }
}

/// For sources and the executor.
impl Context {
    pub(crate) fn begin_change(&self, id: Option<String>, preview: Preview) {
        self.0.change.get_or_init(|| ActiveChange { id, preview, inverse: Mutex::default() }.into());
    }

    pub(crate) fn take_inverse(&self) -> Option<Inverse> {
        self.0.change.get()?.inverse.lock().take()
    }

    /// Waits for one of a source's connections.
    pub(crate) async fn acquire_permit(&self, permits: &FairSemaphore) -> Result<OwnedSemaphorePermit, Error> {
        if let Some(permit) = permits.try_acquire() {
            return Ok(permit);
        }
        let permit = Box::pin(timeout_at(self.0.control.deadline.into(), permits.acquire(self.0.caller.get_id())));
        permit.await.map_err(|_| {
            let message = "The source is busy with other calls, so this one was not sent. Try again shortly.";
            Error::with_kind(ErrorKind::Overloaded, message)
        })
    }

    pub(crate) async fn reserve_memory(&self, pool: &MemoryPool, byte_count: usize) -> Result<MemoryPermit, Error> {
        let permit = timeout_at(self.0.control.deadline.into(), pool.reserve(self.0.caller.get_id(), byte_count));
        permit.await.map_err(|_| {
            let message = format!("No memory became available within {} (limits.memory). Retry later.", self.0.timeout);
            Error::with_kind(ErrorKind::Overloaded, message)
        })
    }

    /// Keeps `byte_count` bytes of `permit` until the call's response has its own reservation.
    pub(crate) fn retain_output_memory(&self, mut permit: MemoryPermit, byte_count: usize) {
        permit.shrink_to(byte_count);
        *self.0.output_memory.lock() = permit;
    }

    pub(crate) async fn run_blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let context = self.clone();
        run_on_thread(move || work(&context)).await
    }

    pub(crate) fn add_upstream_time(&self, started: Instant) {
        *self.0.upstream_time.lock() += started.elapsed();
    }
}
