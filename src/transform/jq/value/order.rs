//! jq's equality and sort order.

use std::cmp::Ordering;

use super::{members::Members, text::Text, tree::Value};
use crate::transform::{buffer::BoundedVec, guard::count_step};

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        count_step();
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => left.compare(right).is_eq() && !left.to_f64().is_nan(),
            (Self::String(left), Self::String(right)) => left == right,
            (Self::Array(left), Self::Array(right)) => left[..] == right[..],
            (Self::Object(left), Self::Object(right)) => {
                left.len() == right.len() && left.iter().all(|(key, value)| right.get(key) == Some(value))
            }
            _ => get_type_rank(self) == get_type_rank(other),
        }
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        count_step();
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => left.compare(right),
            (Self::String(left), Self::String(right)) => str::cmp(left, right),
            (Self::Array(left), Self::Array(right)) => left[..].cmp(&right[..]),
            (Self::Object(left), Self::Object(right)) => compare_objects(left, right),
            _ => get_type_rank(self).cmp(&get_type_rank(other)),
        }
    }
}

fn get_type_rank(value: &Value) -> u8 {
    match value {
        Value::Null => 0,
        Value::Bool(false) => 1,
        Value::Bool(true) => 2,
        Value::Number(_) => 3,
        Value::String(_) => 4,
        Value::Array(_) => 5,
        Value::Object(_) => 6,
    }
}

/// By sorted keys, then by the values in that order.
fn compare_objects(left: &Members<Value>, right: &Members<Value>) -> Ordering {
    let (left, right) = (sort_by_key(left), sort_by_key(right));
    let key_order = left.iter().map(|(key, _)| &**key).cmp(right.iter().map(|(key, _)| &**key));
    key_order.then_with(|| left.iter().map(|(_, value)| value).cmp(right.iter().map(|(_, value)| value)))
}

fn sort_by_key(members: &Members<Value>) -> BoundedVec<&(Text, Value)> {
    let mut entries: BoundedVec<_> = members.iter().collect();
    entries.sort_unstable_by(|(left, _), (right, _)| {
        count_step();
        str::cmp(left, right)
    });
    entries
}
