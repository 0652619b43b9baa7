//! The filters, functions and output format of templates.

use std::sync::Arc;

use minijinja::{
    Environment, Error, ErrorKind, State, Value, filters,
    value::{Kwargs, ValueKind},
};

const MAX_JSON_INDENT: usize = 8;

pub fn build_environment() -> Environment<'static> {
    let mut environment = Environment::new();
    // minijinja's own formatter spells these as Python does.
    environment.set_formatter(|output, state, value| match value.kind() {
        ValueKind::None | ValueKind::Bool | ValueKind::Seq | ValueKind::Map => {
            Ok(output.write_str(&serde_json::to_string(value).unwrap_or_else(|_| value.to_string()))?)
        }
        _ => minijinja::escape_formatter(output, state, value),
    });
    // It prints every variable in one step, which fuel does not limit.
    environment.remove_global("debug");
    // These two allocate a value for each part before any fuel is charged.
    environment.add_filter("lines", |state: &State, value: &Value| {
        consume_fuel_for_parts(state, value, Some("\n"))?;
        filters::lines(value)
    });
    environment.add_filter("split", |state: &State, value: &Value, separator: Option<Arc<str>>, count: Option<i64>| {
        consume_fuel_for_parts(state, value, separator.as_deref())?;
        filters::split(value, separator, count)
    });
    // Its indentation is not charged either.
    environment.add_filter("tojson", |value: &Value, indent: Option<Value>, options: Kwargs| {
        let width = indent.clone().or(options.peek("indent")?).and_then(|indent| indent.as_usize());
        if width > Some(MAX_JSON_INDENT) {
            return Err(Error::new(ErrorKind::InvalidOperation, format!("`indent` is greater than {MAX_JSON_INDENT}")));
        }
        filters::tojson(value, indent, options)
    });
    environment
}

fn consume_fuel_for_parts(state: &State, value: &Value, separator: Option<&str>) -> Result<(), Error> {
    let text = value.as_str().unwrap_or_default();
    let part_count =
        separator.map_or_else(|| text.split_whitespace().count(), |separator| text.split(separator).count());
    state.consume_fuel(part_count as u64)
}
