//! What arrays and objects have in common: lazy parsing, copy on write, and a depth limit.

use std::{
    cell::{Cell, OnceCell},
    ops::Deref,
    rc::Rc,
};

use super::text::{Slice, reserve_rc};
use crate::transform::{
    guard::{MAX_VALUE_DEPTH, Reservation, count_step, stop_run},
    limits::TransformError,
};

pub trait Contents: Clone {
    /// Parses one level. Nested containers stay unparsed.
    fn parse(source: &Slice) -> Self;
    fn has_child_deeper_than(&self, max_depth: usize) -> bool;
}

#[derive(Clone)]
pub struct Container<T>(Rc<Node<T>>);

#[derive(Clone)]
struct Node<T> {
    _reservation: Reservation,
    /// The JSON text, until the container is modified.
    source: Option<Slice>,
    contents: OnceCell<T>,
    /// Never below the true depth. It is above it after a deep child was removed.
    depth_bound: Cell<usize>,
}

impl<T: Contents> Container<T> {
    pub fn new(contents: T, child_depth: usize) -> Self {
        Self::from_parts(None, contents.into(), child_depth + 1)
    }

    pub fn from_source(source: Slice, depth: usize) -> Self {
        Self::from_parts(Some(source), OnceCell::new(), depth)
    }

    fn from_parts(source: Option<Slice>, contents: OnceCell<T>, depth: usize) -> Self {
        let node = Node { _reservation: reserve_rc::<Node<T>>(), source, contents, depth_bound: depth.into() };
        let container = Self(Rc::new(node));
        container.check_depth();
        container
    }

    pub fn get_source(&self) -> Option<&str> {
        self.0.source.as_deref()
    }

    pub fn get_unparsed_source(&self) -> Option<&Slice> {
        self.0.source.as_ref().filter(|_| self.0.contents.get().is_none())
    }

    pub fn get_depth_bound(&self) -> usize {
        self.0.depth_bound.get()
    }

    /// Copies the contents first if they are shared. `child_depth` bounds the depth of what `edit` inserts.
    pub fn modify<R>(&mut self, child_depth: usize, edit: impl FnOnce(&mut T) -> R) -> R {
        self.get_contents();
        let node = Rc::make_mut(&mut self.0);
        node.source = None;
        node.depth_bound.set(node.depth_bound.get().max(child_depth + 1));
        let result = edit(node.contents.get_mut().expect("the contents were just parsed"));
        self.check_depth();
        result
    }

    /// Tightens the bound as a side effect, so that shared children are visited once.
    pub fn is_deeper_than(&self, max_depth: usize) -> bool {
        if self.get_depth_bound() <= max_depth {
            return false;
        }
        count_step();
        if max_depth == 0 || self.0.source.is_some() || self.has_child_deeper_than(max_depth - 1) {
            return true;
        }
        self.0.depth_bound.set(max_depth);
        false
    }

    fn check_depth(&self) {
        if self.is_deeper_than(MAX_VALUE_DEPTH) {
            stop_run(TransformError::ValueTooDeep { max_depth: MAX_VALUE_DEPTH });
        }
    }

    #[inline]
    fn get_contents(&self) -> &T {
        self.0.contents.get_or_init(|| T::parse(self.0.source.as_ref().expect("an unparsed container has a source")))
    }
}

impl<T: Contents> Deref for Container<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.get_contents()
    }
}
