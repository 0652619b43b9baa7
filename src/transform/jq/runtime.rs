//! The state that jaq passes through one run of a filter.

use jaq_core::{DataT, Lut, RunPtr, data::HasLut};

use super::{regex::RegexCache, value::Value};
use crate::transform::guard::{Reservation, count_step};

/// jaq keeps suspended generators on the heap, as in `def f: f, 1; f`. Each holds a clone of the `Frame`, so that
/// reserves memory for it: its boxed iterators and variable bindings.
const FRAME_BYTES: usize = 512;

/// Name, parameters and implementation.
pub type NativeFunction = jaq_core::native::Filter<RunPtr<Runtime>>;

pub struct Runtime;

impl DataT for Runtime {
    type V<'a> = Value;
    type Data<'a> = Frame<'a>;
}

#[derive(Clone)]
pub struct Frame<'a> {
    lut: &'a Lut<Runtime>,
    pub regexes: &'a RegexCache,
    _reservation: Reservation,
}

impl<'a> Frame<'a> {
    pub fn new(lut: &'a Lut<Runtime>, regexes: &'a RegexCache) -> Self {
        Self { lut, regexes, _reservation: Reservation::new(FRAME_BYTES) }
    }
}

impl<'a> HasLut<'a, Runtime> for Frame<'a> {
    /// jaq has no hook to interrupt a filter, but it calls this for every term that it evaluates.
    #[inline]
    fn lut(&self) -> &'a Lut<Runtime> {
        count_step();
        self.lut
    }
}
