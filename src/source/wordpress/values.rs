//! Accessors for the JSON of the REST API, in which any member may be missing.

use serde_json::Value;

use crate::transform::html::convert_to_text;

pub fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn get_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn get_id(item: &Value) -> u64 {
    item["id"].as_u64().unwrap_or_default()
}

/// Returns the source of a field such as `title`, if the response has it, and else its HTML.
pub fn get_source(field: &Value) -> &str {
    field.as_str().or(field["raw"].as_str()).unwrap_or(get_text(&field["rendered"]))
}

/// Converts a title or a name, which has entities and may have tags.
pub fn get_plain_text(field: &Value) -> String {
    convert_to_text(get_source(field)).unwrap_or_else(|_| get_source(field).into())
}

/// Removes the members that carry no information. PHP encodes an empty object as `[]`.
pub fn remove_empty_members(mut object: Value) -> Value {
    let is_empty = |value: &Value| match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        other => other.is_null(),
    };
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !is_empty(value)));
    object
}
