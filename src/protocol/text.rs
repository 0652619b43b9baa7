//! Small types and functions that every layer uses.

use std::borrow::Cow;

pub type Object = serde_json::Map<String, serde_json::Value>;

/// Shortens untrusted text, so that a message or log line that quotes it stays small.
pub fn truncate_text(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)]).into()
}
