//! A `Vec` and a `String` that reserve memory from the run's limit before they grow.

use std::ops::{Deref, DerefMut};

use super::guard::Reservation;

/// The allocator's header and rounding.
pub const ALLOCATION_OVERHEAD_BYTES: usize = 16;

/// Returns the capacity to grow to, after reserving the increase.
fn reserve_growth(reservation: &mut Reservation, capacity: usize, required: usize, item_bytes: usize) -> usize {
    let new_capacity = required.max(capacity + capacity / 2 + 2);
    let overhead = if capacity == 0 { ALLOCATION_OVERHEAD_BYTES } else { 0 };
    reservation.grow((new_capacity - capacity).saturating_mul(item_bytes).saturating_add(overhead));
    new_capacity
}

pub struct BoundedVec<T> {
    items: Vec<T>,
    reservation: Reservation,
}

impl<T> BoundedVec<T> {
    pub fn reserve(&mut self, additional: usize) {
        let required = self.items.len().saturating_add(additional);
        if required > self.items.capacity() {
            let capacity = reserve_growth(&mut self.reservation, self.items.capacity(), required, size_of::<T>());
            self.items.reserve_exact(capacity - self.items.len());
        }
    }

    pub fn push(&mut self, item: T) {
        self.reserve(1);
        self.items.push(item);
    }

    pub fn retain(&mut self, is_retained: impl FnMut(&mut T) -> bool) {
        self.items.retain_mut(is_retained);
    }
}

impl<T> Default for BoundedVec<T> {
    fn default() -> Self {
        Self { items: Vec::new(), reservation: Reservation::default() }
    }
}

impl<T: Clone> Clone for BoundedVec<T> {
    fn clone(&self) -> Self {
        self.iter().cloned().collect()
    }
}

impl<T> Extend<T> for BoundedVec<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        let items = items.into_iter();
        self.reserve(items.size_hint().0);
        items.for_each(|item| self.push(item));
    }
}

impl<T> FromIterator<T> for BoundedVec<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut vector = Self::default();
        vector.extend(items);
        vector
    }
}

impl<T> Deref for BoundedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> DerefMut for BoundedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}

#[derive(Default)]
pub struct BoundedString {
    text: String,
    reservation: Reservation,
}

impl BoundedString {
    pub fn reserve(&mut self, additional: usize) {
        let required = self.text.len().saturating_add(additional);
        if required > self.text.capacity() {
            let capacity = reserve_growth(&mut self.reservation, self.text.capacity(), required, 1);
            self.text.reserve_exact(capacity - self.text.len());
        }
    }

    #[inline]
    pub fn push_str(&mut self, text: &str) {
        self.reserve(text.len());
        self.text.push_str(text);
    }

    pub fn into_string(self) -> String {
        self.text
    }
}

impl From<String> for BoundedString {
    fn from(text: String) -> Self {
        Self { reservation: Reservation::new(text.capacity() + ALLOCATION_OVERHEAD_BYTES), text }
    }
}

impl From<&str> for BoundedString {
    fn from(text: &str) -> Self {
        let mut copy = Self::default();
        copy.push_str(text);
        copy
    }
}

impl Deref for BoundedString {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}
