//! Strings that share their storage with the input.

use std::{
    cell::OnceCell,
    hash::{Hash, Hasher},
    ops::{Deref, Range},
    rc::Rc,
};

use crate::transform::{
    buffer::{ALLOCATION_OVERHEAD_BYTES, BoundedString},
    guard::{Reservation, require_memory},
};

/// Reserves the heap block of an `Rc<T>`.
pub fn reserve_rc<T>() -> Reservation {
    Reservation::new(size_of::<(T, [usize; 2])>() + ALLOCATION_OVERHEAD_BYTES)
}

struct Storage {
    text: BoundedString,
    _reservation: Reservation,
}

/// A byte range of a reference-counted string.
#[derive(Clone)]
pub struct Slice {
    storage: Rc<Storage>,
    start: u32,
    end: u32,
}

impl Slice {
    pub fn new(text: impl Into<BoundedString>) -> Self {
        let storage = Storage { text: text.into(), _reservation: reserve_rc::<Storage>() };
        Self { start: 0, end: storage.text.len() as u32, storage: Rc::new(storage) }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let (start, end) = (self.start + range.start as u32, self.start + range.end as u32);
        Self { storage: self.storage.clone(), start, end }
    }
}

impl Deref for Slice {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.storage.text[self.start as usize..self.end as usize]
    }
}

#[derive(Clone)]
pub enum Text {
    Plain(Slice),
    Escaped(Rc<EscapedText>),
}

/// A JSON string literal with escapes, decoded on first use.
pub struct EscapedText {
    pub literal: Slice,
    decoded: OnceCell<Slice>,
    _reservation: Reservation,
}

impl Text {
    pub fn new(text: impl Into<BoundedString>) -> Self {
        Self::Plain(Slice::new(text))
    }

    /// `literal` includes its quotes.
    pub fn from_escaped(literal: Slice) -> Self {
        let _reservation = reserve_rc::<EscapedText>();
        Self::Escaped(Rc::new(EscapedText { literal, decoded: OnceCell::new(), _reservation }))
    }

    #[inline]
    fn get_decoded(&self) -> &Slice {
        match self {
            Self::Plain(slice) => slice,
            Self::Escaped(text) => text.decoded.get_or_init(|| {
                require_memory(3 * text.literal.len());
                Slice::new(serde_json::from_str::<String>(&text.literal).expect("the input is valid JSON"))
            }),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        Self::Plain(self.get_decoded().slice(range))
    }

    /// `part` must be borrowed from `self`.
    pub fn slice_to(&self, part: &[u8]) -> Self {
        let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - self.as_ptr().addr() };
        self.slice(start..start + part.len())
    }

    /// Appends in place if the storage is not shared, which keeps `add` linear.
    pub fn append(&mut self, suffix: &str) {
        if let Self::Plain(slice) = self
            && let Some(storage) = Rc::get_mut(&mut slice.storage)
            && storage.text.len() == slice.end as usize
        {
            storage.text.push_str(suffix);
            slice.end = storage.text.len() as u32;
            return;
        }
        let mut joined = BoundedString::default();
        joined.reserve(self.len() + suffix.len());
        joined.push_str(self);
        joined.push_str(suffix);
        *self = Self::new(joined);
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.get_decoded()
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}
