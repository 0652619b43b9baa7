//! Runs a compiled filter.

use jaq_core::{Ctx, Exn, Vars};

use super::{
    regex::RegexCache,
    runtime::{Frame, Runtime},
    value::{JsonWriter, Text, Value},
};
use crate::{
    protocol::truncate_text,
    transform::{
        guard::{require_memory, run_guarded},
        limits::{TransformError, TransformLimits},
    },
};

pub(super) const GLOBAL_VARIABLES: [&str; 2] = ["$headers", "$arguments"];
/// Below serde_json's recursion limit, with room for the envelope around a result.
const MAX_OUTPUT_DEPTH: usize = 120;
const MAX_ERROR_LENGTH: usize = 2000;

pub struct Filter {
    program: jaq_core::Filter<Runtime>,
    uses_headers: bool,
    uses_arguments: bool,
    uses_html: bool,
    regex_count: usize,
}

#[derive(Clone, Copy)]
pub enum FilterInput<'a> {
    /// Valid JSON without white space, as `protocol::json::compact` returns it.
    Json(&'a str),
    /// Becomes a string.
    Text(&'a str),
}

impl Filter {
    pub(super) fn new(program: jaq_core::Filter<Runtime>, text: &str) -> Self {
        let count_uses = |names: &[&str]| names.iter().map(|name| text.matches(name).count()).sum::<usize>();
        Self {
            program,
            uses_headers: text.contains("$headers"),
            uses_arguments: text.contains("$arguments"),
            uses_html: count_uses(&["markdown", "text"]) > 0,
            regex_count: count_uses(&["test", "match", "capture", "scan", "split", "sub"]),
        }
    }

    pub fn uses_headers(&self) -> bool {
        self.uses_headers
    }

    pub fn uses_arguments(&self) -> bool {
        self.uses_arguments
    }

    /// A `max_memory_bytes` that ordinary filters stay under. `input_bytes` includes the headers and arguments.
    pub fn estimate_memory(&self, input_bytes: usize) -> usize {
        let bytes_per_input_byte = if self.uses_html { 32 } else { 24 };
        input_bytes.saturating_mul(bytes_per_input_byte).saturating_add((2 + self.regex_count) << 20)
    }

    /// `headers` and `arguments` are compact JSON; pass `null` if the filter does not use them. Returns compact JSON:
    /// the filter's output or, if it has none or several, an array of them.
    pub fn run(
        &self,
        input: FilterInput,
        headers: &str,
        arguments: &str,
        limits: &TransformLimits,
    ) -> Result<String, TransformError> {
        run_guarded(limits, || {
            let input = match input {
                FilterInput::Json(json) => Value::from_json(json),
                FilterInput::Text(text) => Value::String(Text::new(text)),
            };
            let regexes = RegexCache::default();
            let variables = Vars::new([headers, arguments].map(Value::from_json));
            let context = Ctx::<Runtime>::new(Frame::new(&self.program.lut, &regexes), variables);
            let outputs = self.program.id.run((context, input));
            write_outputs(outputs.map(|output| output.map_err(convert_exception)), limits.max_output_bytes)
        })
    }
}

fn write_outputs(
    outputs: impl Iterator<Item = Result<Value, TransformError>>,
    max_bytes: usize,
) -> Result<String, TransformError> {
    let too_large = TransformError::OutputTooLarge { max_bytes };
    let (mut writer, mut output_count) = (JsonWriter::new(max_bytes), 0);
    for output in outputs {
        let output = output?;
        if output.is_deeper_than(MAX_OUTPUT_DEPTH) {
            return Err(TransformError::ValueTooDeep { max_depth: MAX_OUTPUT_DEPTH });
        }
        let separator = if output_count > 0 { "," } else { "" };
        writer.write_raw(separator).and_then(|()| writer.write_value(&output)).map_err(|_| too_large.clone())?;
        output_count += 1;
    }
    if output_count == 1 {
        return Ok(writer.json.into_string());
    }
    require_memory(writer.json.len());
    Some(["[", &writer.json, "]"].concat()).filter(|json| json.len() <= max_bytes).ok_or(too_large)
}

fn convert_exception(exception: Exn<Value>) -> TransformError {
    TransformError::Evaluation(match exception.get_err().map(jaq_core::Error::into_val) {
        Ok(Value::String(message)) => truncate_text(&message, MAX_ERROR_LENGTH).to_string(),
        Ok(value) => value.to_string(),
        Err(_) => "the filter halted".into(),
    })
}
