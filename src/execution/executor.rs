//! Applies each stage to an invocation, in order.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, OnceLock},
};

use parking_lot::{Mutex, RwLock};
use tokio_util::task::TaskTracker;

use super::{
    admission::Admission,
    cache::SourceCache,
    change_tools::{create_not_found_error, get_inverse},
    invocation::{Invocation, record_result},
    run::{AdmittedCall, Completion},
    snapshot::ConfigSnapshot,
    write::WriteStages,
};
use crate::{
    auth::{Principal, rates::Rates},
    catalog::{CallState, ClientChannel, Context, Entry, EntryKind, Error, ErrorKind, Input},
    config::limits::{Limits, Rate},
    journal::{ChangeFilter, Journal},
    protocol::Object,
    runtime::{CallControl, MemoryBudget, run_on_thread},
    store::Store,
    telemetry::Metrics,
};

/// Holds everything that outlives a reload.
pub struct Executor {
    snapshot: RwLock<Arc<ConfigSnapshot>>,
    /// Set when a network listener starts.
    pub store: OnceLock<Store>,
    /// Without a `store`, it has only pending changes and the writes of built-in tools.
    pub journal: OnceLock<Journal>,
    pub rates: Rates,
    pub memory: Arc<MemoryBudget>,
    pub metrics: Arc<Metrics>,
    /// Writes in progress, which shutdown waits for.
    pub write_tasks: TaskTracker,
    admission: Admission,
    /// By source name.
    caches: Mutex<HashMap<Arc<str>, Arc<SourceCache>>>,
}

pub enum Outcome {
    Completed(Completion),
    /// Add the client's responses to the invocation, and execute it again.
    InputRequired(Vec<(String, Input)>),
    Failed(Error),
}

impl Executor {
    pub fn new(snapshot: ConfigSnapshot) -> Self {
        Self {
            memory: MemoryBudget::new(snapshot.settings.limits.get_memory_budget()).into(),
            snapshot: RwLock::new(snapshot.into()),
            store: OnceLock::new(),
            journal: OnceLock::new(),
            rates: Rates::default(),
            metrics: Arc::default(),
            write_tasks: TaskTracker::new(),
            admission: Admission::default(),
            caches: Mutex::default(),
        }
    }

    pub fn get_snapshot(&self) -> Arc<ConfigSnapshot> {
        self.snapshot.read().clone()
    }

    pub fn edit_snapshot<T>(&self, edit: impl FnOnce(&mut ConfigSnapshot) -> T) -> T {
        edit(Arc::make_mut(&mut self.snapshot.write()))
    }

    /// Returns the previous snapshot.
    pub fn replace_snapshot(&self, snapshot: Arc<ConfigSnapshot>) -> Arc<ConfigSnapshot> {
        self.caches.lock().values().for_each(|cache| cache.clear());
        std::mem::replace(&mut self.snapshot.write(), snapshot)
    }

    pub fn count_active_calls(&self) -> usize {
        self.admission.count_active_calls()
    }

    pub fn create_invocation(
        &self,
        principal: Arc<Principal>,
        entry: Arc<Entry>,
        arguments: Object,
        channel: ClientChannel,
    ) -> Invocation {
        let max_logged_bytes = self.snapshot.read().settings.limits.logged_arguments.0;
        Invocation::new(principal, entry, arguments, channel, self.metrics.clone(), max_logged_bytes)
    }

    /// Runs under the configuration of this moment, which may be newer than the invocation.
    pub async fn execute(&self, invocation: &mut Invocation) -> Outcome {
        let result = self.run_stages(invocation).await;
        record_result(&invocation.record, &invocation.entry, result.as_ref().map(drop));
        match result {
            Ok(completion) => Outcome::Completed(completion),
            Err(error) if error.kind() == ErrorKind::InputRequired => {
                Outcome::InputRequired(error.into_required_inputs())
            }
            Err(error) => Outcome::Failed(error),
        }
    }

    async fn run_stages(&self, invocation: &mut Invocation) -> Result<Completion, Error> {
        let snapshot = self.get_snapshot();
        let limits = &snapshot.settings.limits;
        authorize_invocation(invocation, &snapshot)?;
        self.check_rate(invocation, limits).await?;
        validate_arguments(invocation, limits).await?;
        if !invocation.entry.is_write() {
            return self.admit_call(invocation, limits)?.run_read().await;
        }
        Box::pin(self.run_write_stages(invocation, &snapshot)).await
    }

    async fn run_write_stages(
        &self,
        invocation: &mut Invocation,
        snapshot: &ConfigSnapshot,
    ) -> Result<Completion, Error> {
        if invocation.entry.policy.is_change_tool {
            self.substitute_inverse(invocation, snapshot).await?;
        }
        if invocation.entry.policy.upload_param.as_ref().is_some_and(|param| param.is_missing(&invocation.arguments)) {
            return self.create_upload_link(invocation, &snapshot.settings).await;
        }
        let (settings, journal) = (&snapshot.settings, self.journal.get().cloned());
        let should_record =
            self.store.get().is_some() || invocation.entry.policy.is_always_recorded || invocation.undoes.is_some();
        let call = self.admit_call(invocation, &settings.limits)?;
        WriteStages { invocation, settings, journal, should_record, tasks: &self.write_tasks }.run_write(call).await
    }

    /// Turns a call of `undo_change` into the call that undoes its change.
    async fn substitute_inverse(&self, invocation: &mut Invocation, snapshot: &ConfigSnapshot) -> Result<(), Error> {
        let (id, caller) =
            (invocation.arguments["id"].as_str().unwrap_or_default().to_owned(), invocation.principal.to_caller());
        let change =
            self.run_journal_task(move |journal| journal.get_change(&id, ChangeFilter::Caller(&caller))).await?;
        let (inverse, target) = get_inverse(change.ok_or_else(create_not_found_error)?)?;
        invocation.entry = snapshot.find_write_tool(&inverse.tool)?;
        (invocation.arguments, invocation.undoes) = (inverse.arguments.into(), Some(target));
        (invocation.is_validated, invocation.validates_on_thread) = (false, true);
        authorize_invocation(invocation, snapshot)?;
        validate_arguments(invocation, &snapshot.settings.limits).await
    }

    pub fn get_journal(&self) -> Result<Journal, Error> {
        self.journal.get().cloned().ok_or(Error::new("This server has no journal."))
    }

    pub(super) async fn run_journal_task<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Journal) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let journal = self.get_journal()?;
        run_on_thread(move || work(&journal)).await.map_err(Error::from_store_error)
    }

    async fn check_rate(&self, invocation: &mut Invocation, limits: &Limits) -> Result<(), Error> {
        if std::mem::replace(&mut invocation.is_rate_counted, true) {
            return Ok(());
        }
        let (entry, kind) = (&invocation.entry, invocation.entry.kind.as_str());
        let (key, rate) = ((invocation.principal.id.clone(), kind, entry.name.clone()), entry.policy.rate);
        self.count_call(key, rate.unwrap_or(limits.rate)).await
    }

    /// Fails if `rate` is exceeded. `key` has the caller's id, and the kind and name of what it calls.
    pub async fn count_call(&self, key: (Arc<str>, &'static str, Arc<str>), rate: Rate) -> Result<(), Error> {
        let kind = key.1;
        let result = self.rates.count_call(key, rate, self.store.get()).await;
        result.map_err(Error::from_store_error)?.map_err(|delay| {
            self.metrics.count_rejection("rate");
            let seconds = delay.as_secs_f64().ceil();
            let message = format!("The rate limit for this {kind} is reached. Retry in {seconds} s.");
            Error::with_kind(ErrorKind::RateLimited, message)
        })
    }

    fn admit_call(&self, invocation: &Invocation, limits: &Limits) -> Result<AdmittedCall, Error> {
        let Invocation { principal, entry, .. } = invocation;
        let source_name = entry.policy.source_name.clone().unwrap_or_default();
        let call_permits = self.admission.try_admit(&principal.id, &source_name, limits.calls).ok_or_else(|| {
            self.metrics.count_rejection("busy");
            let message =
                format!("The concurrent call limit is reached (limits.calls = {}). Retry in 1 s.", limits.calls);
            Error::with_kind(ErrorKind::Overloaded, message)
        })?;
        let timeout = entry.policy.timeout.unwrap_or(limits.timeout);
        let state = CallState {
            caller: principal.clone(),
            channel: invocation.channel.clone(),
            input_responses: invocation.input_responses.clone(),
            timeout,
            control: Arc::new(CallControl::new(timeout.0)),
            memory: self.memory.clone(),
            output_memory: Mutex::default(),
            upstream_time: Mutex::default(),
            change: OnceLock::new(),
            journal: self
                .journal
                .get()
                .filter(|_| entry.policy.is_change_tool)
                .map(|journal| (journal.clone(), principal.to_caller()).into()),
            _call_permits: call_permits,
        };
        let uses_cache = entry.policy.source_name.is_some() && (entry.is_write() || entry.policy.cache_ttl.is_some());
        Ok(AdmittedCall {
            entry: entry.clone(),
            arguments: invocation.arguments.clone(),
            context: Context(state.into()),
            record: invocation.record.clone(),
            cache: uses_cache.then(|| self.caches.lock().entry(source_name).or_default().clone()),
            max_cache_bytes: limits.cache_size.0,
        })
    }
}

/// A reload may have happened while the invocation waited for input.
fn authorize_invocation(invocation: &mut Invocation, snapshot: &ConfigSnapshot) -> Result<(), Error> {
    let Invocation { principal, entry, undoes, .. } = invocation;
    let current = snapshot.catalog.get_entry(entry.kind, &entry.key);
    *entry = current.filter(|current| current.fingerprint == entry.fingerprint).cloned().ok_or_else(|| {
        let kind = entry.kind.as_str();
        Error::new(format!("The {kind} was removed or redefined while this call waited, so nothing was changed."))
    })?;
    let is_allowed = match undoes {
        None => principal.can_use(entry),
        Some(target) => {
            let original = snapshot.catalog.get_entry(EntryKind::Tool, &target.original_tool);
            original.is_some_and(|tool| principal.can_use(tool))
                && (entry.policy.is_internal || principal.can_use(entry))
        }
    };
    if !is_allowed {
        return Err(Error::new(format!(
            "The caller may not use this {}, so nothing was changed.",
            entry.kind.as_str()
        )));
    }
    Ok(())
}

async fn validate_arguments(invocation: &mut Invocation, limits: &Limits) -> Result<(), Error> {
    if std::mem::replace(&mut invocation.is_validated, true) {
        return Ok(());
    }
    let (entry, inexact_name) = (invocation.entry.clone(), invocation.inexact_argument.take());
    let (arguments, max_depth) = (std::mem::take(Arc::make_mut(&mut invocation.arguments)), limits.json_depth);
    let validate = move || entry.arguments.validate(arguments, inexact_name.as_deref(), max_depth);
    let result = if invocation.validates_on_thread { Box::pin(run_on_thread(validate)).await } else { validate() };
    *Arc::make_mut(&mut invocation.arguments) = result?;
    Ok(())
}
