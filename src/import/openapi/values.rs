//! Bounded accessors for the values of a spec.

use serde_json::Value;

/// Maximum entries read from a list of tags, servers or media types. Many operations can share one by reference.
pub const MAX_ENTRY_COUNT: usize = 64;

pub fn iter_entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten().take(MAX_ENTRY_COUNT)
}

pub fn iter_members(map: &Value) -> impl Iterator<Item = (&str, &Value)> {
    map.as_object().into_iter().flatten().take(MAX_ENTRY_COUNT).map(|(key, value)| (key.as_str(), value))
}

/// Returns a name, media type or URL, unless it is implausibly long.
pub fn get_short_string(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| text.len() <= 1000)
}

/// Also accepts a number, since YAML parses an unquoted `2.0` or `443` as one.
pub fn get_scalar_text(value: &Value) -> Option<String> {
    get_short_string(value).map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

/// Returns `media_type` with only the characters that a header allows, and without `charset`, which is always UTF-8.
pub fn normalize_media_type(media_type: &str) -> String {
    let text: String = media_type.chars().take(200).filter(char::is_ascii_graphic).collect();
    let parameters =
        text.split(';').skip(1).filter(|text| text.contains('=') && !text.to_lowercase().starts_with("charset="));
    parameters.fold(get_essence(&text).to_lowercase(), |media_type, parameter| format!("{media_type}; {parameter}"))
}

/// Returns `media_type` without its parameters.
pub fn get_essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default()
}
