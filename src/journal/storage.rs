//! Reads and writes the journal's records.

use std::{
    collections::BinaryHeap,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use super::change::{Caller, Change, ChangeState, has_id_hashes, hash_id_part, parse_id_time};
use crate::store::{RecordKind, Records, get_unix_time};

#[derive(Clone)]
pub struct Journal {
    pub records: Records,
    /// An estimate of what this process has added since its last sweep, or `usize::MAX` before the first.
    pub(super) unswept_bytes: Arc<AtomicUsize>,
}

#[derive(Clone, Copy)]
pub enum ChangeFilter<'a> {
    All,
    Person(&'a str),
    Caller(&'a Caller),
}

impl ChangeFilter<'_> {
    pub fn matches_change(self, change: &Change) -> bool {
        match self {
            Self::All => true,
            Self::Person(person) => change.caller.get_person() == Some(person),
            Self::Caller(caller) => change.caller.id == caller.id,
        }
    }

    /// Excludes most changes of others without reading them.
    pub(super) fn retain_candidates(self, ids: &mut Vec<String>) {
        let hashes = match self {
            Self::All => String::new(),
            Self::Person(person) => hash_id_part(person),
            Self::Caller(caller) => caller.build_id_hashes(),
        };
        ids.retain(|id| parse_id_time(id).is_some() && has_id_hashes(id, &hashes));
    }
}

impl Journal {
    pub fn new(records: Records) -> Self {
        Self { records, unswept_bytes: Arc::new(usize::MAX.into()) }
    }

    /// `id` may come from a client. A change that `filter` excludes is indistinguishable from one that does not exist.
    pub fn get_change(&self, id: &str, filter: ChangeFilter) -> io::Result<Option<Change>> {
        let change = self.records.get(RecordKind::Changes, id)?;
        Ok(change.filter(|change| filter.matches_change(change)).map(apply_expiry))
    }

    /// Newest first, and lazily. With `before_id`, only older ones.
    pub fn iter_changes(
        &self,
        filter: ChangeFilter,
        before_id: Option<&str>,
    ) -> io::Result<impl Iterator<Item = io::Result<Change>>> {
        let mut ids = self.records.list_names(RecordKind::Changes)?;
        ids.retain(|id| before_id.is_none_or(|before_id| id.as_str() < before_id));
        filter.retain_candidates(&mut ids);
        let mut heap = BinaryHeap::from(ids);
        Ok(self.read_changes(std::iter::from_fn(move || heap.pop()), filter))
    }

    /// A damaged record is logged and skipped, so that it cannot hide the others.
    pub fn read_changes(
        &self,
        ids: impl Iterator<Item = String>,
        filter: ChangeFilter,
    ) -> impl Iterator<Item = io::Result<Change>> {
        ids.filter_map(move |id| match self.get_change(&id, filter) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                log::warn!("{error}");
                None
            }
            result => result.transpose(),
        })
    }

    pub fn insert_change(&self, change: &Change) -> io::Result<()> {
        let byte_count = serde_json::to_vec(change)?.len();
        _ = self.unswept_bytes.fetch_update(Relaxed, Relaxed, |bytes| Some(bytes.saturating_add(byte_count)));
        self.records.create(RecordKind::Changes, &change.id, change).map(drop)
    }

    pub fn remove_change(&self, id: &str) -> io::Result<()> {
        self.records.remove(RecordKind::Changes, id)
    }

    /// Applies `edit` atomically across all daemons, so it may run more than once. `None` if there is no such change.
    pub fn update_change<T>(&self, id: &str, mut edit: impl FnMut(&mut Change) -> T) -> io::Result<Option<T>> {
        self.records.update(RecordKind::Changes, id, |record: &mut Option<Change>| {
            Some(edit(record.insert(apply_expiry(record.clone()?))))
        })
    }
}

fn apply_expiry(mut change: Change) -> Change {
    if change.state == ChangeState::Pending && get_unix_time() > change.deadline {
        change.discard_proposal(ChangeState::Expired);
    }
    change
}
