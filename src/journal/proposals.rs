//! The index of pending changes: one queue for each caller, which enforces its limits and merges repeated calls.
//!
//! A proposal is queued before its change is stored, and dequeued after it is decided. The change's own record says
//! whether it is pending, and a sweep repairs what a crash left in between.

use std::io;

use serde::{Deserialize, Serialize};

use super::{
    change::{Change, ChangeState, parse_id_time},
    storage::{ChangeFilter, Journal},
};
use crate::{
    config::limits::{ByteLimit, Limits},
    store::{RecordKind, get_unix_time},
};

/// One caller's pending changes may take this fraction of `limits.history_size`, in addition to it.
const QUEUE_SIZE_DIVISOR: usize = 8;
/// A proposal that still has no record after this long was interrupted.
const ORPHAN_AGE_SECONDS: u64 = 120;

/// Identifies a call among the pending ones.
#[derive(Clone)]
pub struct PendingChangeKey {
    /// A valid record name.
    pub queue_name: String,
    pub call_hash: String,
}

pub enum ProposalError {
    TooMany,
    TooLarge(ByteLimit),
}

#[derive(Default, Serialize, Deserialize)]
struct Queue {
    entries: Vec<QueueEntry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct QueueEntry {
    id: String,
    call_hash: String,
    byte_count: usize,
    expires: u64,
}

impl Journal {
    /// Stores `change` as pending, unless the same call is pending already. Returns the id of either.
    pub fn propose_change(
        &self,
        mut change: Change,
        proposal: &PendingChangeKey,
        limits: &Limits,
    ) -> io::Result<Result<String, ProposalError>> {
        let now = get_unix_time();
        self.prune_queue(&proposal.queue_name, |entry| entry.expires < now || entry.call_hash == proposal.call_hash)?;
        change.queue_name = Some(proposal.queue_name.clone());
        let (byte_count, max_bytes) = (serde_json::to_vec(&change)?.len(), limits.history_size.0 / QUEUE_SIZE_DIVISOR);
        let queued =
            self.records.update(RecordKind::Proposals, &proposal.queue_name, |queue: &mut Option<Queue>| {
                let entries = &mut queue.get_or_insert_default().entries;
                if let Some(entry) = entries.iter().find(|entry| entry.call_hash == proposal.call_hash) {
                    return Ok(entry.id.clone());
                }
                if entries.len() >= limits.pending_changes {
                    return Err(ProposalError::TooMany);
                }
                if byte_count + entries.iter().map(|entry| entry.byte_count).sum::<usize>() > max_bytes {
                    return Err(ProposalError::TooLarge(ByteLimit(max_bytes)));
                }
                entries.push(QueueEntry {
                    id: change.id.clone(),
                    call_hash: proposal.call_hash.clone(),
                    byte_count,
                    expires: change.deadline,
                });
                Ok(change.id.clone())
            })?;
        if let Ok(id) = &queued {
            // This does nothing if the record exists, and repairs a proposal that was interrupted.
            change.id = id.clone();
            self.records.create(RecordKind::Changes, id, &change)?;
        }
        Ok(queued)
    }

    /// Returns the id of the pending change for this call.
    pub fn find_proposal(&self, proposal: &PendingChangeKey) -> io::Result<Option<String>> {
        let mut entries = self.read_queue(&proposal.queue_name)?.into_iter();
        let Some(entry) = entries.find(|entry| entry.call_hash == proposal.call_hash) else { return Ok(None) };
        let change = self.get_change(&entry.id, ChangeFilter::All)?;
        Ok(change.filter(|change| change.state == ChangeState::Pending).map(|change| change.id))
    }

    /// Returns false, and does nothing, unless the change is pending. So exactly one decision takes effect.
    pub fn update_if_pending(&self, id: &str, mut edit: impl FnMut(&mut Change)) -> io::Result<bool> {
        let update = |change: &mut Change| {
            let queue_name = (change.state == ChangeState::Pending).then(|| change.queue_name.clone())?;
            edit(change);
            Some(queue_name.filter(|_| change.state != ChangeState::Pending))
        };
        let Some(left_queue) = self.update_change(id, update)?.flatten() else { return Ok(false) };
        // The decision stands even if this fails.
        left_queue.into_iter().for_each(|queue_name| _ = self.dequeue_changes(&queue_name, &[id.into()]));
        Ok(true)
    }

    pub fn reject_change(&self, id: &str, reviewer_name: &str) -> io::Result<bool> {
        self.update_if_pending(id, |change| {
            change.discard_proposal(ChangeState::Rejected);
            change.reviewer = Some(reviewer_name.into());
        })
    }

    /// For a pending change that its own client declined. It leaves no record, or a client could flood the history.
    pub fn withdraw_change(&self, id: &str) -> io::Result<bool> {
        let is_rejected = self.update_if_pending(id, |change| change.discard_proposal(ChangeState::Rejected))?;
        if is_rejected {
            self.remove_change(id)?;
        }
        Ok(is_rejected)
    }

    /// Oldest first, and lazily.
    pub fn iter_pending(&self, filter: ChangeFilter) -> io::Result<impl Iterator<Item = io::Result<Change>>> {
        let mut ids = self.list_queued_ids()?;
        filter.retain_candidates(&mut ids);
        ids.sort();
        let changes = self.read_changes(ids.into_iter(), filter);
        Ok(changes.filter(|change| !change.as_ref().is_ok_and(|change| change.state != ChangeState::Pending)))
    }

    pub(super) fn list_queued_ids(&self) -> io::Result<Vec<String>> {
        let queues = self.records.list_records::<Queue>(RecordKind::Proposals)?;
        Ok(queues.into_iter().flat_map(|(_, queue)| queue.entries).map(|entry| entry.id).collect())
    }

    /// Removes the proposals that are no longer pending, and stores the expiry of those that have expired.
    pub(super) fn prune_queue(&self, queue_name: &str, is_checked: impl Fn(&QueueEntry) -> bool) -> io::Result<()> {
        let mut ended_ids = Vec::new();
        for QueueEntry { id, .. } in self.read_queue(queue_name)?.into_iter().filter(is_checked) {
            let is_orphan = parse_id_time(&id).is_none_or(|time| time + ORPHAN_AGE_SECONDS < get_unix_time());
            let state = match self.update_change(&id, |change| change.state) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => None,
                state => state?,
            };
            if state.map_or(is_orphan, |state| state != ChangeState::Pending) {
                ended_ids.push(id);
            }
        }
        self.dequeue_changes(queue_name, &ended_ids)
    }

    fn dequeue_changes(&self, queue_name: &str, ended_ids: &[String]) -> io::Result<()> {
        self.records.update(RecordKind::Proposals, queue_name, |queue: &mut Option<Queue>| {
            queue.take_if(|Queue { entries }| {
                entries.retain(|entry| !ended_ids.contains(&entry.id));
                entries.is_empty()
            });
        })
    }

    fn read_queue(&self, queue_name: &str) -> io::Result<Vec<QueueEntry>> {
        Ok(self.records.get::<Queue>(RecordKind::Proposals, queue_name)?.unwrap_or_default().entries)
    }
}
