//! Records a write in the journal before it is sent, and its outcome afterwards. Every method blocks.

use std::{io, time::Duration};

use crate::{
    catalog::{EntryOutput, Error, ErrorKind, WriteOutcome},
    config::limits::Limits,
    journal::{Change, ChangeFilter, ChangeState, Inverse, Journal},
    store::get_unix_time,
};

/// An uploaded file would otherwise displace much history.
const MAX_RECORDED_ARGUMENT_BYTES: usize = 64 << 10;
/// Covers the time to store the outcome.
const DEADLINE_MARGIN_SECONDS: u64 = 5;

pub struct ChangeRecorder {
    pub journal: Journal,
    pub change: Change,
    /// The change is stored already, and this run must claim it.
    pub is_pending: bool,
    pub limits: Limits,
    pub has_secrets: bool,
}

impl ChangeRecorder {
    /// The write may be sent only if this succeeds.
    pub fn record_start(&self, timeout: Duration) -> Result<(), Error> {
        let deadline = get_unix_time() + timeout.as_secs() + DEADLINE_MARGIN_SECONDS;
        let mut started = Change { state: ChangeState::Unknown, deadline, ..self.change.clone() };
        started.shorten_arguments(MAX_RECORDED_ARGUMENT_BYTES);
        let is_claimed = match self.is_pending {
            true => self.journal.update_if_pending(&started.id, |change| *change = started.clone()),
            false => self.journal.insert_change(&started).map(|()| true),
        };
        if !is_claimed.map_err(Error::from_journal_error)? {
            return Err(Error::new(format!("Change {} was decided meanwhile, so this call did not run.", started.id)));
        }
        let error = match self.claim_undo_target() {
            Ok(true) => return Ok(()),
            Ok(false) => Error::conflict("That change is undone already, or is being undone."),
            Err(error) => Error::from_journal_error(error),
        };
        self.record_end(Err(&error), None);
        Err(error)
    }

    /// Of concurrent undos of one change, only one may run. A failed or interrupted one releases `undone_by`.
    fn claim_undo_target(&self) -> io::Result<bool> {
        let Some(target) = &self.change.undoes else { return Ok(true) };
        let previous_id = self.journal.get_change(&target.id, ChangeFilter::All)?.and_then(|change| change.undone_by);
        if let Some(id) = &previous_id
            && let Some(previous) = self.journal.get_change(id, ChangeFilter::All)?
            && (previous.is_running() || previous.state == ChangeState::Applied)
        {
            return Ok(false);
        }
        let claim = |change: &mut Change| {
            (change.can_undo() && change.undone_by == previous_id)
                .then(|| change.undone_by = Some(self.change.id.clone()))
        };
        Ok(self.journal.update_change(&target.id, claim)?.flatten().is_some())
    }

    /// If this fails, the change stays `unknown`. The caller still gets the true result.
    pub fn record_end(&self, result: Result<&EntryOutput, &Error>, inverse: Option<Inverse>) {
        if let Err(error) = self.store_outcome(result, inverse) {
            log::error!("cannot record the outcome of change {}: {error}", self.change.id);
        }
    }

    fn store_outcome(&self, result: Result<&EntryOutput, &Error>, inverse: Option<Inverse>) -> io::Result<()> {
        let (state, text) = match result {
            // The handler will run again, and is recorded then.
            Err(error) if error.kind() == ErrorKind::InputRequired && self.change.reviewer.is_none() => {
                return self.journal.remove_change(&self.change.id);
            }
            Ok(EntryOutput::Tool(output)) => (ChangeState::Applied, output.to_text()),
            Ok(_) => (ChangeState::Applied, String::new()),
            Err(error) => match error.get_write_outcome() {
                WriteOutcome::NotApplied => (ChangeState::Failed, error.to_string()),
                WriteOutcome::Unknown => (ChangeState::Unknown, error.to_string()),
                WriteOutcome::Applied => (ChangeState::Applied, error.to_string()),
            },
        };
        self.journal.update_change(&self.change.id, |change| {
            change.state = state;
            change.set_outcome(&text, self.has_secrets);
            change.preview.inverse = inverse.clone().or(change.preview.inverse.take());
        })?;
        if let Some(target) = self.change.undoes.as_ref().filter(|_| state == ChangeState::Applied) {
            self.journal.update_change(&target.id, |change| change.state = ChangeState::Undone)?;
        }
        self.journal.sweep_if_due(&self.limits)
    }
}
