//! Finds a large value that fails an `anyOf` or `oneOf`. To explain that failure, the validator would keep an error for
//! each invalid item in each branch, which takes hundreds of times the memory of the request.

use serde_json::Value;

use crate::catalog::schema::compile_schema;

const MAX_EXPLAINED_VALUE_COUNT: usize = 2000;

/// Returns the path of such a value, as in `/a/0`.
pub fn find_invalid_large_union(value: &Value, schema: &Value) -> Option<String> {
    if !schema.is_object() || subtract_value_count(MAX_EXPLAINED_VALUE_COUNT, value).is_some() {
        return None;
    }
    if ["anyOf", "oneOf", "allOf"].iter().any(|keyword| schema[keyword].is_array()) {
        return compile_schema(schema).is_ok_and(|validator| !validator.is_valid(value)).then(String::new);
    }
    let mut items = value.as_array().into_iter().flatten().enumerate();
    let mut members = value.as_object().into_iter().flatten();
    let in_item = items.find_map(|(index, item)| {
        find_invalid_large_union(item, &schema["items"]).map(|path| format!("/{index}{path}"))
    });
    in_item.or_else(|| {
        members.find_map(|(name, member)| {
            let schema = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            find_invalid_large_union(member, schema).map(|path| format!("/{name}{path}"))
        })
    })
}

/// Returns `None` as soon as `value` has more than `max_count` values.
fn subtract_value_count(max_count: usize, value: &Value) -> Option<usize> {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    value.as_array().into_iter().flatten().chain(members).try_fold(max_count.checked_sub(1)?, subtract_value_count)
}
