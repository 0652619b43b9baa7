//! The members of an object, in insertion order.

use std::{collections::HashMap, ops::Deref};

use super::text::Text;
use crate::transform::{
    buffer::BoundedVec,
    guard::{Reservation, count_step},
};

/// Up to this many members, a linear search is cheaper than hashing every key.
const MAX_UNINDEXED_COUNT: usize = 32;
/// One bucket at the lowest load factor, plus the old table during a resize.
const INDEX_BYTES_PER_KEY: usize = 96;

#[derive(Clone)]
pub struct Members<V> {
    entries: BoundedVec<(Text, V)>,
    index: Option<Box<KeyIndex>>,
}

/// The reservation is declared first so that a clone reserves before it allocates.
#[derive(Clone, Default)]
struct KeyIndex {
    reservation: Reservation,
    positions: HashMap<Text, usize>,
}

impl<V> Members<V> {
    pub fn with_capacity(count: usize) -> Self {
        let mut members = Self::default();
        members.entries.reserve(count);
        members
    }

    pub fn find_position(&self, key: &Text) -> Option<usize> {
        if let Some(index) = &self.index {
            return index.positions.get(key).copied();
        }
        let key: &str = key;
        self.entries.iter().position(|(candidate, _)| **candidate == *key)
    }

    pub fn get(&self, key: &Text) -> Option<&V> {
        Some(&self.entries[self.find_position(key)?].1)
    }

    pub fn get_mut(&mut self, key: &Text) -> Option<&mut V> {
        let position = self.find_position(key)?;
        Some(&mut self.entries[position].1)
    }

    /// An existing key keeps its position.
    pub fn insert(&mut self, key: Text, value: V) {
        match self.get_mut(&key) {
            Some(existing) => *existing = value,
            None => {
                self.entries.push((key, value));
                self.update_index();
            }
        }
    }

    pub fn retain(&mut self, mut is_retained: impl FnMut(&Text) -> bool) {
        self.entries.retain(|(key, _)| is_retained(key));
        self.index = None;
        self.update_index();
    }

    fn update_index(&mut self) {
        if self.entries.len() > MAX_UNINDEXED_COUNT {
            let index = self.index.get_or_insert_default();
            for position in index.positions.len()..self.entries.len() {
                count_step();
                index.reservation.grow(INDEX_BYTES_PER_KEY);
                index.positions.insert(self.entries[position].0.clone(), position);
            }
        }
    }
}

impl<V> Default for Members<V> {
    fn default() -> Self {
        Self { entries: BoundedVec::default(), index: None }
    }
}

impl<V> Deref for Members<V> {
    type Target = [(Text, V)];

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}
