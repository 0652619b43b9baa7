//! Serializes values as compact JSON.

use std::fmt;

use super::{text::Text, tree::Value};
use crate::transform::{buffer::BoundedString, guard::count_step};

/// How much of a value an error message quotes.
const MAX_QUOTED_BYTES: usize = 200;

pub struct JsonWriter {
    pub json: BoundedString,
    max_bytes: usize,
}

/// The output reached `max_bytes`, and ends there.
pub struct Truncated;

impl JsonWriter {
    pub fn new(max_bytes: usize) -> Self {
        Self { json: BoundedString::default(), max_bytes }
    }

    #[inline]
    pub fn write_raw(&mut self, json: &str) -> Result<(), Truncated> {
        let available_bytes = self.max_bytes - self.json.len();
        if json.len() > available_bytes {
            self.json.push_str(&json[..json.floor_char_boundary(available_bytes)]);
            return Err(Truncated);
        }
        self.json.push_str(json);
        Ok(())
    }

    pub fn write_value(&mut self, value: &Value) -> Result<(), Truncated> {
        count_step();
        match value {
            Value::Null => self.write_raw("null"),
            Value::Bool(boolean) => self.write_raw(if *boolean { "true" } else { "false" }),
            Value::Number(number) => self.write_raw(&number.to_json()),
            Value::String(text) => self.write_text(text),
            Value::Array(items) if let Some(source) = items.get_source() => self.write_raw(source),
            Value::Object(members) if let Some(source) = members.get_source() => self.write_raw(source),
            Value::Array(items) => {
                self.write_raw("[")?;
                for (index, item) in items.iter().enumerate() {
                    self.write_raw(if index > 0 { "," } else { "" })?;
                    self.write_value(item)?;
                }
                self.write_raw("]")
            }
            Value::Object(members) => {
                self.write_raw("{")?;
                for (index, (key, member)) in members.iter().enumerate() {
                    self.write_raw(if index > 0 { "," } else { "" })?;
                    self.write_text(key)?;
                    self.write_raw(":")?;
                    self.write_value(member)?;
                }
                self.write_raw("}")
            }
        }
    }

    fn write_text(&mut self, text: &Text) -> Result<(), Truncated> {
        let mut rest: &str = match text {
            Text::Escaped(text) => return self.write_raw(&text.literal),
            Text::Plain(slice) => slice,
        };
        self.write_raw("\"")?;
        let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
        // Unlike a search, a fold is vectorized.
        let has_escapes = rest.bytes().fold(false, |has_escapes, byte| has_escapes | needs_escape(byte));
        while has_escapes && let Some(offset) = rest.bytes().position(needs_escape) {
            count_step();
            self.write_raw(&rest[..offset])?;
            match rest.as_bytes()[offset] {
                b'"' => self.write_raw("\\\""),
                b'\\' => self.write_raw("\\\\"),
                b'\n' => self.write_raw("\\n"),
                b'\r' => self.write_raw("\\r"),
                b'\t' => self.write_raw("\\t"),
                0x08 => self.write_raw("\\b"),
                0x0c => self.write_raw("\\f"),
                byte => self.write_raw(&format!("\\u{byte:04x}")),
            }?;
            rest = &rest[offset + 1..];
        }
        self.write_raw(rest)?;
        self.write_raw("\"")
    }
}

impl Value {
    pub fn to_json(&self) -> Text {
        let mut writer = JsonWriter::new(usize::MAX);
        // The memory limit stops the run before this writer truncates.
        _ = writer.write_value(self);
        Text::new(writer.json)
    }

    /// jq's `tostring`.
    pub fn into_text(self) -> Text {
        if let Self::String(text) = self { text } else { self.to_json() }
    }
}

/// For error messages only. jaq formats those into a plain `String`, so the length is capped.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut writer = JsonWriter::new(MAX_QUOTED_BYTES);
        let ellipsis = if writer.write_value(self).is_ok() { "" } else { "…" };
        write!(f, "{}{ellipsis}", &*writer.json)
    }
}
