//! A reviewer's approval, rejection or undo of a stored change.

use std::sync::Arc;

use super::{
    change_tools::{create_not_found_error, get_inverse},
    executor::{Executor, Outcome},
    invocation::{ApprovalMode, Invocation},
    write::SECRETS_SEAL_PURPOSE,
};
use crate::{
    auth::{AuthError, Principal, Reviewer, restore_principal, seal::open_value},
    catalog::{ClientChannel, Error, ErrorKind},
    journal::{Caller, Change, ChangeState, Journal},
    protocol::Object,
    runtime::run_on_thread,
};

impl Executor {
    /// Runs a pending change. The error says why it was not applied, and is also recorded.
    pub async fn approve_change(&self, id: &str, reviewer: &Reviewer) -> Result<(), Error> {
        let change = self.find_pending_change(id, reviewer).await?;
        let Err(error) = self.run_pending_change(change, reviewer).await else { return Ok(()) };
        // Only a permanent error sets the state to `failed`. After any other, the change can be approved again.
        let is_final = matches!(error.kind(), ErrorKind::Conflict | ErrorKind::InvalidArguments | ErrorKind::NotFound);
        let (id, reason, reviewer_name) = (id.to_owned(), error.to_string(), reviewer.name.clone());
        let record_reason = move |journal: &Journal| {
            journal.update_if_pending(&id, |change| {
                change.set_outcome(&reason, change.sealed_secrets.is_some());
                if is_final {
                    (change.state, change.sealed_secrets) = (ChangeState::Failed, None);
                    change.reviewer = Some(reviewer_name.clone());
                }
            })
        };
        // The error of the call is the more useful one.
        _ = self.run_journal_task(record_reason).await;
        Err(error)
    }

    pub async fn reject_change(&self, id: &str, reviewer: &Reviewer) -> Result<(), Error> {
        let (change, reviewer_name) = (self.find_pending_change(id, reviewer).await?, reviewer.name.clone());
        let is_rejected =
            self.run_journal_task(move |journal| journal.reject_change(&change.id, &reviewer_name)).await?;
        is_rejected.then_some(()).ok_or_else(|| Error::conflict(format!("Change {id} was decided meanwhile.")))
    }

    /// Returns the id of the new change. Unless `is_confirmed`, that is pending, so that its preview can be shown.
    pub async fn undo_change(&self, id: &str, reviewer: &Reviewer, is_confirmed: bool) -> Result<String, Error> {
        let change = self.find_change(id, reviewer).await?;
        let caller = change.caller.clone();
        let (inverse, target) = get_inverse(change)?;
        let principal = match self.restore_caller(caller).await {
            // The owner must be able to undo what a revoked caller did.
            Err(error) if error.kind() == ErrorKind::Conflict && reviewer.person.is_none() => Principal::new_owner(),
            principal => principal?,
        };
        let mut invocation = self.create_reviewed_invocation(principal, &inverse.tool, inverse.arguments)?;
        let reviewer_name = reviewer.name.clone();
        invocation.approval = if is_confirmed {
            ApprovalMode::Preapproved { reviewer_name }
        } else {
            ApprovalMode::RequireReview { reviewer_name }
        };
        invocation.undoes = Some(target);
        match self.execute_without_client(&mut invocation).await {
            Err(error) if error.kind() != ErrorKind::ApprovalPending => Err(error),
            _ => Ok(invocation.change_id.unwrap_or_default()),
        }
    }

    pub async fn find_change(&self, id: &str, reviewer: &Reviewer) -> Result<Change, Error> {
        let (id, reviewer) = (id.to_owned(), reviewer.clone());
        let change = self.run_journal_task(move |journal| journal.get_change(&id, reviewer.to_filter())).await?;
        change.ok_or_else(create_not_found_error)
    }

    async fn find_pending_change(&self, id: &str, reviewer: &Reviewer) -> Result<Change, Error> {
        let change = self.find_change(id, reviewer).await?;
        if change.state != ChangeState::Pending {
            return Err(Error::conflict(format!("Change {id} is not pending: its state is {}.", change.state)));
        }
        Ok(change)
    }

    async fn run_pending_change(&self, change: Change, reviewer: &Reviewer) -> Result<(), Error> {
        let (principal, mut arguments) = (self.restore_caller(change.caller.clone()).await?, change.arguments.clone());
        if let Some(sealed) = change.sealed_secrets.clone() {
            let open = move |journal: &Journal| open_value::<Object>(&journal.records, SECRETS_SEAL_PURPOSE, &sealed);
            let secrets = self.run_journal_task(open).await?;
            arguments.extend(secrets.ok_or(Error::conflict("Its secret arguments were sealed with another key."))?);
        }
        let mut invocation = self.create_reviewed_invocation(principal, &change.tool, arguments)?;
        if invocation.entry.fingerprint != change.fingerprint {
            return Err(Error::new("The tool was redefined after this change was requested, so it did not run."));
        }
        invocation.undoes = change.undoes.clone();
        invocation.approval =
            ApprovalMode::PendingApproved { reviewer_name: reviewer.name.clone(), change: change.into() };
        self.execute_without_client(&mut invocation).await
    }

    pub(super) async fn restore_caller(&self, caller: Caller) -> Result<Principal, Error> {
        let (snapshot, records) = (self.get_snapshot(), self.get_journal()?.records);
        let principal = run_on_thread(move || restore_principal(&caller, &records, snapshot.authority.as_ref())).await;
        principal.map_err(|error| match error {
            AuthError::Unavailable => Error::new("The caller's access cannot be verified right now. Try again later."),
            _ => Error::conflict("The caller's access was revoked or has expired, so nothing was changed."),
        })
    }

    fn create_reviewed_invocation(
        &self,
        principal: Principal,
        tool: &str,
        arguments: Object,
    ) -> Result<Invocation, Error> {
        let entry = self.get_snapshot().find_write_tool(tool)?;
        let mut invocation = self.create_invocation(Arc::new(principal), entry, arguments, ClientChannel::new_absent());
        // The call counted when it was requested, and a reviewer's own action has no rate.
        (invocation.is_rate_counted, invocation.validates_on_thread) = (true, true);
        Ok(invocation)
    }

    async fn execute_without_client(&self, invocation: &mut Invocation) -> Result<(), Error> {
        match self.execute(invocation).await {
            Outcome::Completed(_) => Ok(()),
            Outcome::Failed(error) => Err(error),
            Outcome::InputRequired(_) => {
                Err(Error::new("The tool needs input from its client, which is not connected."))
            }
        }
    }
}
