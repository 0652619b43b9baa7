//! Writes TOML for manual editing. Untrusted text cannot escape its string or comment.

use std::fmt::{self, Display};

use serde_json::Value;
use toml_writer::{ToTomlKey, ToTomlValue};

use crate::protocol::truncate_text;

/// An object schema longer than this is written with one line per property.
const MAX_INLINE_BYTES: usize = 160;

#[derive(Default)]
pub struct TomlWriter(String);

impl TomlWriter {
    pub fn write_comment(&mut self, text: &str) {
        self.0 += &format!("# {}\n", sanitize_line(text, 1000));
    }

    pub fn write_commented_out(&mut self, example: &Self) {
        self.0.push('\n');
        example.0.trim().lines().for_each(|line| self.write_comment(line));
    }

    pub fn write_table_header(&mut self, path: &[&str]) {
        self.0 += &format!("\n[{}]\n", format_dotted_key(path));
    }

    pub fn write_key(&mut self, key: &str, value: impl Into<Value>) {
        self.write_dotted_key(&[key], &value.into());
    }

    /// Writes each member of an object, except nulls.
    pub fn write_keys(&mut self, members: Value) {
        let members = members.as_object().into_iter().flatten();
        members.filter(|(_, value)| !value.is_null()).for_each(|(key, value)| self.write_dotted_key(&[key], value));
    }

    pub fn write_dotted_key(&mut self, path: &[&str], value: &Value) {
        let text = format_inline_value(value);
        let has_properties = value["properties"].is_object() || path.get(2) == Some(&"properties") && path.len() == 3;
        match value.as_object().filter(|_| text.len() > MAX_INLINE_BYTES && has_properties && path.len() <= 3) {
            Some(members) => {
                members.iter().for_each(|(key, value)| self.write_dotted_key(&[path, &[key]].concat(), value))
            }
            None => self.0 += &format!("{} = {text}\n", format_dotted_key(path)),
        }
    }
}

impl Display for TomlWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn format_dotted_key(path: &[&str]) -> String {
    path.iter().map(|key| key.to_toml_key()).collect::<Vec<_>>().join(".")
}

fn format_inline_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.to_toml_value(),
        Value::Number(number) if !number.is_i64() => format!("{:?}", number.as_f64().unwrap_or_default()),
        Value::Array(items) => format!("[{}]", items.iter().map(format_inline_value).collect::<Vec<_>>().join(", ")),
        Value::Object(members) if !members.is_empty() => {
            let pairs =
                members.iter().map(|(key, value)| format!("{} = {}", key.to_toml_key(), format_inline_value(value)));
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// Escapes `${`, for a setting in which variables are interpolated.
pub fn escape_variables(text: &str) -> String {
    text.replace("${", "$${")
}

/// Truncates `text`, and removes characters that could end a comment, control a terminal, or hide or reorder text.
pub fn sanitize_line(text: &str, max_bytes: usize) -> String {
    let is_separator = |c: char| {
        c.is_whitespace()
            || c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    truncate_text(text, max_bytes).split(is_separator).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Joins the non-empty parts, adding a period between them where one is missing.
pub fn join_sentences(parts: impl IntoIterator<Item = String>) -> String {
    let join =
        |text: String, next| format!("{text}{} {next}", if text.ends_with(char::is_alphanumeric) { "." } else { "" });
    parts.into_iter().filter(|part| !part.is_empty()).reduce(join).unwrap_or_default()
}
