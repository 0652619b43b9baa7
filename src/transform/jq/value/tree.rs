//! The value type and its constructors.

use super::{
    container::{Container, Contents},
    members::Members,
    number::Number,
    text::{Slice, Text},
};
use crate::{
    protocol::json_scanner::{get_position, iter_children, scan_value},
    transform::{
        buffer::{BoundedString, BoundedVec},
        guard::count_step,
    },
};

/// A larger object is parsed once and kept, because a filter may visit it many times.
const MAX_RESCANNED_BYTES: usize = 4 << 10;

pub type Items = BoundedVec<Value>;
pub type ValueResult<T = Value> = Result<T, jaq_core::Error<Value>>;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Container<Items>),
    Object(Container<Members<Value>>),
}

pub fn build_type_error(value: &Value, expected_type: &'static str) -> jaq_core::Error<Value> {
    jaq_core::Error::typ(value.clone(), expected_type)
}

impl Value {
    /// `json` must be valid and compact.
    pub fn from_json(json: impl Into<BoundedString>) -> Self {
        parse_value(&Slice::new(json), &mut 0)
    }

    pub fn from_entries(entries: impl IntoIterator<Item = (Text, Self)>) -> Self {
        let entries = entries.into_iter();
        let (mut members, mut child_depth) = (Members::with_capacity(entries.size_hint().0), 0);
        for (key, value) in entries {
            child_depth = value.get_depth_bound().max(child_depth);
            members.insert(key, value);
        }
        Self::Object(Container::new(members, child_depth))
    }

    pub fn from_fields<const N: usize>(fields: [(&str, Self); N]) -> Self {
        Self::from_entries(fields.map(|(name, value)| (Text::new(name), value)))
    }

    /// Passes each key of a small object that is still JSON text, and a function that parses its value. This keeps
    /// nothing in memory. Returns false, and does nothing, for any other value.
    pub fn visit_unparsed_members(&self, mut visit: impl FnMut(&str, &dyn Fn() -> Self)) -> bool {
        let source = if let Self::Object(members) = self { members.get_unparsed_source() } else { None };
        let Some(source) = source.filter(|source| source.len() <= MAX_RESCANNED_BYTES) else { return false };
        for member in iter_children(source) {
            visit(&member.get_key(), &|| parse_value(source, &mut get_position(source, member.value)));
        }
        true
    }

    pub fn get_type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    pub fn require_text(&self) -> ValueResult<&Text> {
        if let Self::String(text) = self { Ok(text) } else { Err(build_type_error(self, "string")) }
    }

    pub fn require_items(&self) -> ValueResult<&[Self]> {
        if let Self::Array(items) = self { Ok(items) } else { Err(build_type_error(self, "array")) }
    }

    pub fn get_depth_bound(&self) -> usize {
        match self {
            Self::Array(items) => items.get_depth_bound(),
            Self::Object(members) => members.get_depth_bound(),
            _ => 0,
        }
    }

    pub fn is_deeper_than(&self, max_depth: usize) -> bool {
        match self {
            Self::Array(items) => items.is_deeper_than(max_depth),
            Self::Object(members) => members.is_deeper_than(max_depth),
            _ => false,
        }
    }
}

/// Advances `offset` past the value and the separator after it.
fn parse_value(source: &Slice, offset: &mut usize) -> Value {
    count_step();
    let (json, start) = (source.as_bytes(), *offset);
    let token = scan_value(json, start);
    *offset = token.end + 1;
    let slice_token = || source.slice(start..token.end);
    match json[start] {
        b'n' => Value::Null,
        b't' => Value::Bool(true),
        b'f' => Value::Bool(false),
        b'"' if token.has_escapes => Value::String(Text::from_escaped(slice_token())),
        b'"' => Value::String(Text::Plain(source.slice(start + 1..token.end - 1))),
        b'[' => Value::Array(Container::from_source(slice_token(), token.depth)),
        b'{' => Value::Object(Container::from_source(slice_token(), token.depth)),
        _ => Value::Number(Number::Literal(slice_token())),
    }
}

impl Contents for Items {
    fn parse(source: &Slice) -> Self {
        let mut offset = 1;
        std::iter::from_fn(|| (offset < source.len() - 1).then(|| parse_value(source, &mut offset))).collect()
    }

    fn has_child_deeper_than(&self, max_depth: usize) -> bool {
        self.iter().any(|item| item.is_deeper_than(max_depth))
    }
}

impl Contents for Members<Value> {
    fn parse(source: &Slice) -> Self {
        let (mut members, mut offset) = (Self::default(), 1);
        while offset < source.len() - 1
            && let Value::String(key) = parse_value(source, &mut offset)
        {
            members.insert(key, parse_value(source, &mut offset));
        }
        members
    }

    fn has_child_deeper_than(&self, max_depth: usize) -> bool {
        self.iter().any(|(_, value)| value.is_deeper_than(max_depth))
    }
}

impl From<Items> for Value {
    fn from(items: Items) -> Self {
        let child_depth = items.iter().map(Self::get_depth_bound).max().unwrap_or(0);
        Self::Array(Container::new(items, child_depth))
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        items.into_iter().inspect(|_| count_step()).collect::<Items>().into()
    }
}

impl From<bool> for Value {
    fn from(boolean: bool) -> Self {
        Self::Bool(boolean)
    }
}

impl From<isize> for Value {
    fn from(integer: isize) -> Self {
        Self::Number(Number::Integer(integer as i64))
    }
}

impl From<usize> for Value {
    fn from(integer: usize) -> Self {
        Self::Number(Number::Integer(integer as i64))
    }
}

impl From<f64> for Value {
    fn from(float: f64) -> Self {
        Self::Number(Number::Float(float))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(Text::new(text))
    }
}

/// The path component of a slice.
impl From<jaq_core::val::Range<Self>> for Value {
    fn from(range: jaq_core::val::Range<Self>) -> Self {
        Self::from_fields([("start", range.start.unwrap_or_default()), ("end", range.end.unwrap_or_default())])
    }
}
