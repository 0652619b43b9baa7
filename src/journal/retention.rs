//! Enforces `limits.history_age` and `limits.history_size`.

use std::{collections::HashSet, io, sync::atomic::Ordering::Relaxed};

use super::{
    change::parse_id_time,
    storage::{ChangeFilter, Journal},
};
use crate::{
    config::limits::Limits,
    store::{RecordKind, get_unix_time},
};

/// A sweep leaves this fraction of `limits.history_size` free, and is due again once half of that has been written.
const HEADROOM_DIVISOR: usize = 16;

impl Journal {
    pub fn sweep_if_due(&self, limits: &Limits) -> io::Result<()> {
        let is_due = self.unswept_bytes.load(Relaxed) > limits.history_size.0 / HEADROOM_DIVISOR / 2;
        if is_due { self.sweep_history(limits) } else { Ok(()) }
    }

    /// Removes the oldest changes. Pending ones are neither counted nor removed.
    pub fn sweep_history(&self, limits: &Limits) -> io::Result<()> {
        self.unswept_bytes.store(0, Relaxed);
        self.records.list_names(RecordKind::Proposals)?.iter().try_for_each(|name| self.prune_queue(name, |_| true))?;
        // In this order, since a proposal is queued before it is stored.
        let mut sizes = self.records.list_sizes(RecordKind::Changes)?;
        let queued_ids = HashSet::<_>::from_iter(self.list_queued_ids()?);
        sizes.retain(|(id, _)| !queued_ids.contains(id));
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let now = get_unix_time();
        let cutoff_time = now.saturating_sub(limits.history_age.0.as_secs());
        let (max_bytes, mut total_bytes) = (limits.history_size.0 - limits.history_size.0 / HEADROOM_DIVISOR, 0);
        let mut removed_ids = Vec::new();
        for (index, (id, byte_count)) in sizes.into_iter().enumerate() {
            total_bytes += byte_count;
            let is_over_size = total_bytes > max_bytes && index > 0;
            let Some(time) = parse_id_time(&id).filter(|time| *time < cutoff_time || is_over_size) else { continue };
            // An id has the time of the proposal, which may be long before its approval.
            let may_be_running = time + 2 * limits.pending_timeout.0.as_secs() > now
                && self.get_change(&id, ChangeFilter::All).ok().flatten().is_some_and(|change| {
                    change.is_running()
                        || (change.reviewer.is_some() && change.outcome.is_some() && change.deadline > now)
                });
            removed_ids.extend((!may_be_running).then_some(id));
        }
        self.records.remove_expired(RecordKind::Changes, &removed_ids)
    }
}
