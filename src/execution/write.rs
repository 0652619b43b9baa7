//! The stages of a write: preview, approval, journal, then the call itself.

use std::sync::Arc;

use super::{
    approval::{ApprovalDecision, build_elicitation, decide_approval, derive_pending_key},
    invocation::{ApprovalMode, Invocation, mask_arguments},
    recorder::ChangeRecorder,
    run::{AdmittedCall, Completion},
};
use crate::{
    auth::seal::seal_value,
    catalog::{Error, ErrorKind},
    config::Settings,
    journal::{Change, ChangeFilter, ChangeState, Journal, Preview, ProposalError},
    protocol::{Object, truncate_text},
    runtime::run_on_thread,
    store::get_unix_time,
};

pub const SECRETS_SEAL_PURPOSE: &str = "pending change";
const MAX_SUMMARY_BYTES: usize = 300;

pub struct WriteStages<'a> {
    pub invocation: &'a mut Invocation,
    pub settings: &'a Settings,
    pub journal: Option<Journal>,
    /// If not set, only a pending change is stored.
    pub should_record: bool,
    pub tasks: &'a tokio_util::task::TaskTracker,
}

impl WriteStages<'_> {
    pub async fn run_write(self, call: AdmittedCall) -> Result<Completion, Error> {
        let mut change = self.build_change(call.preview_change().await?);
        let (decision, responded_id) = decide_approval(self.invocation, &change)?;
        let pending_id = match decision {
            ApprovalDecision::NotRequired => None,
            _ => self.find_pending_id(&change, responded_id.clone()).await?,
        };
        let is_withdrawn =
            decision == ApprovalDecision::Declined || (decision == ApprovalDecision::Elicit && responded_id.is_some());
        if let Some((id, journal)) = pending_id.clone().filter(|_| is_withdrawn).zip(self.journal.clone())
            && !run_on_thread(move || journal.withdraw_change(&id)).await.map_err(Error::from_journal_error)?
        {
            return Err(Error::new("This change was decided meanwhile on the review page."));
        }
        match decision {
            ApprovalDecision::Declined => return Err(Error::new("The user did not confirm, so nothing was changed.")),
            ApprovalDecision::Defer => return Err(self.defer_change(change).await?),
            ApprovalDecision::Elicit => {
                // The change is pending while its dialog is open, so it stays so if the client cancels or disconnects.
                let pending_id = match self.should_record {
                    true => self.store_proposal(change.clone()).await.ok(),
                    false => pending_id.filter(|_| !is_withdrawn),
                };
                let input = run_on_thread(move || build_elicitation(&change, pending_id.as_deref())).await;
                return Err(Error::from_required_inputs(vec![input]));
            }
            ApprovalDecision::NotRequired | ApprovalDecision::Accepted => {}
        }
        let is_pending = pending_id.is_some();
        change.id = pending_id.unwrap_or(change.id);
        let journal = self.journal.filter(|_| self.should_record || is_pending);
        call.context.begin_change(journal.is_some().then(|| change.id.clone()), change.preview.clone());
        let (limits, has_secrets) = (self.settings.limits.clone(), !collect_secrets(self.invocation).is_empty());
        self.invocation.change_id = Some(change.id.clone());
        let recorder =
            journal.map(|journal| Arc::new(ChangeRecorder { journal, change, is_pending, limits, has_secrets }));
        call.run_write(self.tasks, recorder).await
    }

    /// Fails if `responded_id` was decided elsewhere, since the call would otherwise run or be proposed a second time.
    async fn find_pending_id(&self, change: &Change, responded_id: Option<String>) -> Result<Option<String>, Error> {
        let Some(journal) = self.journal.clone() else { return Ok(None) };
        let proposal = derive_pending_key(self.invocation, change);
        run_on_thread(move || {
            let responded = responded_id.map(|id| journal.get_change(&id, ChangeFilter::All)).transpose();
            match responded.map_err(Error::from_journal_error)?.flatten() {
                Some(Change { id, state: ChangeState::Pending, .. }) => Ok(Some(id)),
                Some(Change { id, state, .. }) => {
                    Err(Error::new(format!("Change {id} was decided meanwhile: its state is {state}.")))
                }
                None => journal.find_proposal(&proposal).map_err(Error::from_journal_error),
            }
        })
        .await
    }

    fn build_change(&self, preview: Option<Preview>) -> Change {
        let Invocation { principal, entry, arguments, approval, undoes, .. } = &*self.invocation;
        let arguments: Object =
            mask_arguments(entry, arguments).map(|(name, value)| (name.into(), value.clone())).collect();
        let mut implicit_arguments = entry.policy.implicit_arguments.clone();
        implicit_arguments.retain(|name, _| !arguments.contains_key(name));
        let mut preview =
            preview.unwrap_or_else(|| Preview { summary: entry.describe_call(&arguments), ..Default::default() });
        preview.summary = truncate_text(&preview.summary, MAX_SUMMARY_BYTES).replace(['\n', '\t'], " ");
        let caller = principal.to_caller();
        Change {
            id: caller.generate_change_id(),
            state: ChangeState::Pending,
            caller,
            tool: entry.name.to_string(),
            fingerprint: entry.fingerprint.clone(),
            arguments,
            implicit_arguments,
            queue_name: None,
            sealed_secrets: None,
            preview,
            deadline: get_unix_time() + self.settings.limits.pending_timeout.0.as_secs(),
            reviewer: match approval {
                ApprovalMode::PendingApproved { reviewer_name, .. } | ApprovalMode::Preapproved { reviewer_name } => {
                    Some(reviewer_name.clone())
                }
                ApprovalMode::AskCaller | ApprovalMode::RequireReview { .. } => None,
            },
            outcome: None,
            undoes: undoes.clone(),
            undone_by: None,
        }
    }

    /// Returns the id of the pending change.
    async fn store_proposal(&self, mut change: Change) -> Result<String, Error> {
        let journal =
            self.journal.clone().ok_or(Error::new("The user must confirm this call, so nothing was changed."))?;
        let proposal = derive_pending_key(self.invocation, &change);
        let (limits, secrets) = (self.settings.limits.clone(), collect_secrets(self.invocation));
        let max_count = limits.pending_changes;
        let propose = move || {
            if !secrets.is_empty() {
                change.sealed_secrets = Some(seal_value(&journal.records, SECRETS_SEAL_PURPOSE, &secrets)?);
            }
            journal.propose_change(change, &proposal, &limits)
        };
        run_on_thread(propose).await.map_err(Error::from_journal_error)?.map_err(|error| {
            let reason = match error {
                ProposalError::TooMany => format!("{max_count} of your changes are pending (limits.pending_changes)"),
                ProposalError::TooLarge(size) => {
                    format!("your pending changes would exceed {size} (limits.history_size / 8)")
                }
            };
            Error::new(format!(
                "Nothing was changed: this call needs approval, and {reason}. Ask the user to review them."
            ))
        })
    }

    /// Returns the error that tells the model about the pending change.
    async fn defer_change(self, change: Change) -> Result<Error, Error> {
        let id = self.store_proposal(change).await?;
        let action = match &self.settings.public_url {
            Some(url) => format!("open {}/changes/{id}", url.as_str().trim_end_matches('/')),
            None => format!("run `mcpman changes show {id}`, then `mcpman changes approve {id}`"),
        };
        let message = format!(
            "Nothing has changed yet. Change {id} is pending until the user approves it, and will then run by itself. \
             Do not repeat the call. Ask the user to {action}"
        );
        self.invocation.change_id = Some(id);
        Ok(Error::with_kind(ErrorKind::ApprovalPending, message))
    }
}

fn collect_secrets(Invocation { entry, arguments, .. }: &Invocation) -> Object {
    let secrets = arguments.iter().filter(|(name, _)| entry.is_secret_argument(name));
    secrets.map(|(name, value)| (name.clone(), value.clone())).collect()
}
