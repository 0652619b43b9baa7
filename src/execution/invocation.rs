//! One call of a tool, prompt or resource.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::{
    auth::Principal,
    catalog::{ClientChannel, Entry, Error, ErrorKind},
    journal::{Change, UndoTarget},
    protocol::Object,
    telemetry::{CallOutcome, CallRecord, Metrics, format_arguments},
};

static MASKED: LazyLock<Value> = LazyLock::new(|| "[masked]".into());

#[derive(Default)]
pub enum ApprovalMode {
    /// The caller's client is asked, if the call needs confirmation.
    #[default]
    AskCaller,
    /// The reviewer approved this pending change.
    PendingApproved { reviewer_name: String, change: Box<Change> },
    /// The reviewer requested the call, which needs no further confirmation.
    Preapproved { reviewer_name: String },
    /// The reviewer requested the call, and will see its preview as a pending change.
    RequireReview { reviewer_name: String },
}

/// Owns its data, so it can outlive the request that created it. Dropping it logs the call.
pub struct Invocation {
    pub principal: Arc<Principal>,
    pub entry: Arc<Entry>,
    /// As sent, until the executor has validated them.
    pub arguments: Arc<Object>,
    /// An argument whose number was rounded when the request was parsed.
    pub inexact_argument: Option<String>,
    /// If set, the arguments are validated on a thread.
    pub validates_on_thread: bool,
    pub channel: ClientChannel,
    /// The client's responses to input requests so far, by key.
    pub input_responses: Object,
    /// Set once an earlier round of this call has counted against the rate limit.
    pub is_rate_counted: bool,
    pub(super) approval: ApprovalMode,
    pub(super) undoes: Option<UndoTarget>,
    /// Set once a write has started or become pending.
    pub(super) change_id: Option<String>,
    pub(super) is_validated: bool,
    pub(super) record: Arc<CallRecord>,
}

impl Invocation {
    pub(super) fn new(
        principal: Arc<Principal>,
        entry: Arc<Entry>,
        arguments: Object,
        channel: ClientChannel,
        metrics: Arc<Metrics>,
        max_logged_bytes: usize,
    ) -> Self {
        let logged_arguments = format_arguments(mask_arguments(&entry, &arguments), max_logged_bytes);
        let record =
            CallRecord::new(metrics, &principal.name, entry.kind.as_str(), entry.name.clone(), logged_arguments);
        Self {
            principal,
            entry,
            arguments: arguments.into(),
            inexact_argument: None,
            validates_on_thread: false,
            channel,
            input_responses: Object::new(),
            is_rate_counted: false,
            approval: ApprovalMode::AskCaller,
            undoes: None,
            change_id: None,
            is_validated: false,
            record: record.into(),
        }
    }

    /// For a failure outside the executor, such as a client that does not respond to an input request.
    pub fn record_error(&self, error: &Error) {
        record_result(&self.record, &self.entry, Err(error));
    }

    pub fn record_input_required(&self) {
        self.record.set_outcome(CallOutcome::InputRequired, None);
    }
}

pub(super) fn mask_arguments<'a>(
    entry: &'a Entry,
    arguments: &'a Object,
) -> impl Iterator<Item = (&'a str, &'a Value)> + Clone {
    arguments.iter().map(|(name, value)| (name.as_str(), if entry.is_secret_argument(name) { &MASKED } else { value }))
}

pub(super) fn record_result(record: &CallRecord, entry: &Entry, result: Result<(), &Error>) {
    match result {
        Ok(()) => record.set_outcome(CallOutcome::Ok, None),
        Err(error) => match error.kind() {
            // `invoke_with_input` records the final outcome.
            ErrorKind::InputRequired => {}
            ErrorKind::ApprovalPending => record.set_outcome(CallOutcome::Pending, None),
            ErrorKind::InvalidArguments => record.set_outcome(CallOutcome::Invalid, Some(&error.to_string())),
            // An upstream's message may quote an argument.
            _ if !entry.policy.secret_arguments.is_empty() => record.set_outcome(CallOutcome::Error, None),
            _ => record.set_outcome(CallOutcome::Error, Some(&error.to_string())),
        },
    }
}
