//! Writes text and blocks as the block editor does.

use serde_json::Value;

pub const BLOCK_SEPARATOR: &str = "\n\n";

/// A range of the source, and the text that replaces it.
pub struct Splice {
    pub range: std::ops::Range<usize>,
    pub text: String,
}

pub fn escape_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn escape_attribute(text: &str) -> String {
    escape_text(text).replace('"', "&quot;")
}

/// Escapes whatever could end the comment, or be taken for HTML.
pub fn format_attribute_json(value: &Value) -> String {
    let escapes = [(r"\\", "5c"), ("--", r"2d\u002d"), ("<", "3c"), (">", "3e"), ("&", "26"), (r#"\""#, "22")];
    escapes.into_iter().fold(value.to_string(), |json, (text, code)| json.replace(text, &format!(r"\u00{code}")))
}

/// `attributes` is an object, whose null members are omitted, or null.
pub fn format_block(name: &str, mut attributes: Value, html: &str) -> String {
    attributes.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    let opening = match attributes.as_object().is_some_and(|members| !members.is_empty()) {
        true => format!("<!-- wp:{name} {} ", format_attribute_json(&attributes)),
        false => format!("<!-- wp:{name} "),
    };
    if html.is_empty() { format!("{opening}/-->") } else { format!("{opening}-->\n{html}\n<!-- /wp:{name} -->") }
}
