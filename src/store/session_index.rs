//! Sessions by owner and last use, to select one for eviction without reading the directory.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
    time::SystemTime,
};

use super::session::SessionId;

#[derive(Default)]
pub struct SessionIndex {
    /// A hash table would double in size under constant eviction, with no more entries.
    by_id: BTreeMap<SessionId, (Arc<str>, SystemTime)>,
    by_owner: HashMap<Arc<str>, BTreeSet<(SystemTime, SessionId)>>,
}

impl SessionIndex {
    pub fn insert(&mut self, id: SessionId, owner: &str, last_used: SystemTime) {
        self.remove(id);
        let owner = self.by_owner.get_key_value(owner).map_or_else(|| owner.into(), |(shared, _)| shared.clone());
        self.by_owner.entry(owner.clone()).or_default().insert((last_used, id));
        self.by_id.insert(id, (owner, last_used));
    }

    pub fn remove(&mut self, id: SessionId) {
        let Some((owner, last_used)) = self.by_id.remove(&id) else { return };
        if self
            .by_owner
            .get_mut(&owner)
            .is_some_and(|sessions| sessions.remove(&(last_used, id)) && sessions.is_empty())
        {
            self.by_owner.remove(&owner);
        }
    }

    pub fn get_last_used(&self, id: SessionId) -> Option<SystemTime> {
        self.by_id.get(&id).map(|(_, last_used)| *last_used)
    }

    pub fn count_sessions(&self) -> usize {
        self.by_id.len()
    }

    pub fn get_next_id(&self, id: Option<SessionId>) -> Option<SessionId> {
        self.by_id.range((id.map_or(Unbounded, Excluded), Unbounded)).next().map(|(id, _)| *id)
    }

    /// Above `max_count`, removes the least recently used session of the owner with the most sessions.
    pub fn evict_excess(&mut self, max_count: usize) -> Option<SessionId> {
        if self.by_id.len() <= max_count {
            return None;
        }
        let largest_group =
            self.by_owner.values().max_by_key(|sessions| (sessions.len(), std::cmp::Reverse(sessions.first())))?;
        let (_, id) = *largest_group.first()?;
        self.remove(id);
        Some(id)
    }
}
