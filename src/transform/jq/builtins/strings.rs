//! Native functions that convert to and from strings.

use std::io;

use jaq_core::{
    Error, ValT as _,
    native::{bome, unary, v},
};
use jaq_std::ValT as _;

use crate::{
    protocol::json::{self, LoneSurrogate},
    transform::{
        buffer::BoundedString,
        guard::{MAX_VALUE_DEPTH, check_before_library_call, count_step, require_memory},
        html,
        jq::{
            runtime::NativeFunction,
            value::{Items, Number, Text, Value, ValueResult, build_type_error},
        },
    },
};

pub fn list_natives() -> Vec<NativeFunction> {
    vec![
        ("tojson", v(0), |(_, value)| bome(Ok(Value::String(value.to_json())))),
        ("fromjson", v(0), |(_, value)| bome(parse_json(&value))),
        ("join", v(1), |call| unary(call, join_values)),
        ("tobytes", v(0), |(_, value)| {
            let mut bytes = Items::default();
            bome(append_bytes(&mut bytes, &value).map(|()| bytes.into()))
        }),
        ("markdown", v(0), |(_, value)| bome(convert_html(value, html::convert_to_markdown))),
        ("text", v(0), |(_, value)| bome(convert_html(value, html::convert_to_text))),
        ("_require_memory", v(1), |call| {
            unary(call, |value, factor| {
                let factor = factor.as_f64().unwrap_or_default() as usize;
                require_memory(value.require_text()?.len().saturating_mul(factor));
                Ok(value)
            })
        }),
    ]
}

fn parse_json(value: &Value) -> ValueResult {
    let text = value.require_text()?;
    require_memory(text.len());
    json::compact(text, MAX_VALUE_DEPTH, LoneSurrogate::Replace).map(Value::from_json).or_else(|error| {
        let number = Number::parse(text.trim()).map(Value::Number);
        number.ok_or_else(|| Error::str(format_args!("a string is not JSON: {error}")))
    })
}

fn join_values(values: Value, separator: Value) -> ValueResult {
    let mut joined = BoundedString::default();
    for (index, value) in values.values().enumerate() {
        count_step();
        if index > 0 && separator != Value::Null {
            joined.push_str(separator.require_text()?);
        }
        match value? {
            Value::Null => {}
            value @ (Value::Array(_) | Value::Object(_)) => return Err(build_type_error(&value, "string")),
            scalar => joined.push_str(&scalar.into_text()),
        }
    }
    Ok(Value::String(Text::new(joined)))
}

fn append_bytes(bytes: &mut Items, value: &Value) -> ValueResult<()> {
    count_step();
    match value {
        Value::String(text) => bytes.extend(text.bytes().map(|byte| Value::from(usize::from(byte)))),
        Value::Array(items) => items.iter().try_for_each(|item| append_bytes(bytes, item))?,
        _ if matches!(value.as_isize(), Some(0..=255)) => bytes.push(value.clone()),
        _ => return Err(build_type_error(value, "byte")),
    }
    Ok(())
}

/// The converter allocates outside the run's accounting, so its DOM and output are estimated beforehand.
fn convert_html(value: Value, convert: fn(&str) -> io::Result<String>) -> ValueResult {
    const BYTES_PER_INPUT_BYTE: usize = 16;
    match &value {
        Value::Null => Ok(value),
        Value::String(html) => {
            check_before_library_call();
            require_memory(html.len() * BYTES_PER_INPUT_BYTE);
            convert(html).map(Value::from).map_err(Error::str)
        }
        _ => Err(Error::str("`markdown` and `text` take a string, such as .content.rendered")),
    }
}
