//! Native functions on arrays and objects, and those that take any type.

use jaq_core::{
    Error,
    native::{bome, unary, v},
};
use jaq_std::ValT as _;

use crate::transform::{
    buffer::BoundedVec,
    guard::count_step,
    jq::{
        runtime::NativeFunction,
        value::{Items, Text, Value, ValueResult, build_type_error, find_subarray},
    },
};

pub fn list_natives() -> Vec<NativeFunction> {
    vec![
        ("null", v(0), |_| bome(Ok(Value::Null))),
        ("true", v(0), |_| bome(Ok(true.into()))),
        ("false", v(0), |_| bome(Ok(false.into()))),
        ("nan", v(0), |_| bome(Ok(f64::NAN.into()))),
        ("infinite", v(0), |_| bome(Ok(f64::INFINITY.into()))),
        ("isnan", v(0), |(_, value)| bome(Ok(value.as_f64().is_some_and(f64::is_nan).into()))),
        ("type", v(0), |(_, value)| bome(Ok(Value::String(Text::new(value.get_type_name()))))),
        ("length", v(0), |(_, value)| bome(get_length(value))),
        ("has", v(1), |call| unary(call, has_key)),
        ("contains", v(1), |call| unary(call, check_containment)),
        ("indices", v(1), |call| unary(call, find_indices)),
        ("bsearch", v(1), |call| unary(call, search_sorted)),
        ("reverse", v(0), |(_, value)| bome(reverse_value(value))),
        ("sort", v(0), |(_, value)| bome(sort_by_keys(value.clone(), value))),
        ("_sort_by_keys", v(1), |call| unary(call, sort_by_keys)),
        ("_group_by_keys", v(1), |call| unary(call, group_by_keys)),
        ("_min_by_keys", v(1), |call| {
            unary(call, |array, keys| Ok(get_item(pair_with_keys(&array, &keys)?.min_by_key(|pair| pair.0))))
        }),
        ("_max_by_keys", v(1), |call| {
            unary(call, |array, keys| Ok(get_item(pair_with_keys(&array, &keys)?.max_by_key(|pair| pair.0))))
        }),
    ]
}

fn get_length(value: Value) -> ValueResult {
    Ok(match &value {
        Value::Null => 0usize.into(),
        Value::Bool(_) => return Err(Error::str(format_args!("{value} has no length"))),
        Value::Number(number) if number.to_f64() < 0.0 => Value::Number(number.negate()),
        Value::Number(_) => value,
        Value::String(text) => text.chars().count().into(),
        Value::Array(items) => items.len().into(),
        Value::Object(members) => members.len().into(),
    })
}

fn has_key(container: Value, key: Value) -> ValueResult {
    match (&container, &key) {
        (Value::Null, _) => Ok(false.into()),
        (Value::Object(members), Value::String(key)) => Ok(members.get(key).is_some().into()),
        (Value::Array(items), Value::Number(index)) => Ok((0.0..items.len() as f64).contains(&index.to_f64()).into()),
        _ => Err(Error::index(container, key)),
    }
}

fn check_containment(whole: Value, part: Value) -> ValueResult {
    if whole.get_type_name() != part.get_type_name() {
        return Err(build_type_error(&part, whole.get_type_name()));
    }
    Ok(contains_value(&whole, &part).into())
}

fn contains_value(whole: &Value, part: &Value) -> bool {
    count_step();
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => whole.contains(&**part),
        (Value::Array(whole), Value::Array(part)) => {
            part.iter().all(|part| whole.iter().any(|whole| contains_value(whole, part)))
        }
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| contains_value(whole, part)))
        }
        _ => whole == part,
    }
}

fn find_indices(haystack: Value, needle: Value) -> ValueResult {
    match (&haystack, &needle) {
        (Value::Null, _) => Ok(Value::Null),
        (Value::Array(items), Value::Array(needle)) => Ok(find_subarray(items, needle)),
        (Value::Array(items), _) => Ok(find_subarray(items, &[needle])),
        (Value::String(text), Value::String(needle)) => {
            let starts = text.char_indices().enumerate().inspect(|_| count_step());
            let starts = starts.filter(|(_, (offset, _))| !needle.is_empty() && text[*offset..].starts_with(&**needle));
            Ok(starts.map(|(index, _)| Value::from(index)).collect())
        }
        _ => Err(Error::index(haystack, needle)),
    }
}

fn search_sorted(array: Value, target: Value) -> ValueResult {
    Ok(array.require_items()?.binary_search(&target).map_or_else(|index| (-1 - index as isize).into(), Value::from))
}

fn reverse_value(value: Value) -> ValueResult {
    match &value {
        Value::Null => Ok(Items::default().into()),
        _ => Ok(value.require_items()?.iter().rev().cloned().collect()),
    }
}

type KeyedItem<'a> = (&'a Value, &'a Value);

fn pair_with_keys<'a>(array: &'a Value, keys: &'a Value) -> ValueResult<impl Iterator<Item = KeyedItem<'a>>> {
    Ok(keys.require_items()?.iter().zip(array.require_items()?))
}

fn get_item(pair: Option<KeyedItem>) -> Value {
    pair.map_or(Value::Null, |(_, item)| item.clone())
}

fn sort_pairs<'a>(array: &'a Value, keys: &'a Value) -> ValueResult<BoundedVec<KeyedItem<'a>>> {
    let mut pairs: BoundedVec<_> = pair_with_keys(array, keys)?.collect();
    // The items' addresses break ties in input order, which makes it stable without a scratch buffer.
    pairs.sort_unstable_by_key(|(key, item)| (*key, std::ptr::from_ref(*item)));
    Ok(pairs)
}

fn collect_items(pairs: &[KeyedItem]) -> Value {
    pairs.iter().map(|(_, item)| Value::clone(item)).collect()
}

fn sort_by_keys(array: Value, keys: Value) -> ValueResult {
    Ok(collect_items(&sort_pairs(&array, &keys)?))
}

fn group_by_keys(array: Value, keys: Value) -> ValueResult {
    Ok(sort_pairs(&array, &keys)?.chunk_by(|left, right| left.0 == right.0).map(collect_items).collect())
}
