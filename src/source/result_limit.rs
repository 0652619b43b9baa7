//! Applies `limits.result_size` to a tool's result, with the arguments `result_fields` and `result_offset`.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    interface::Operation,
    payload::{OperationOutput, Payload},
};
use crate::{
    catalog::{Context, HandlerFuture},
    config::limits::ByteLimit,
    journal::Preview,
    protocol::{Object, truncate_text},
    runtime::SMALL_BUFFER_BYTES,
    transform::projection::{Cut, Unit, cut_json, cut_text, describe_shape, select_fields},
};

pub const RESULT_ARGUMENT_NAMES: [&str; 2] = ["result_fields", "result_offset"];

pub struct LimitedOperation {
    pub operation: Arc<dyn Operation>,
    pub max_size: ByteLimit,
    /// A write takes no result arguments, since it must never be repeated to get more of its result.
    pub is_write: bool,
}

#[derive(Default)]
struct ResultRequest {
    fields: Vec<String>,
    offset: usize,
}

/// Returns each result argument with its schema. They are short, since every tool that reads lists them.
pub fn build_result_schemas() -> impl Iterator<Item = (&'static str, Value)> {
    let fields_description = "Return only these dotted paths.";
    // A path is scanned again for each item of a list.
    let path = json!({ "type": "string", "maxLength": 200 });
    RESULT_ARGUMENT_NAMES.into_iter().zip([
        json!({ "type": "array", "items": path, "maxItems": 64, "description": fields_description }),
        json!({ "type": "integer", "minimum": 0, "description": "Continues a cut result." }),
    ])
}

impl Operation for LimitedOperation {
    fn preview_change(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<Option<Preview>> {
        self.operation.clone().preview_change(arguments, context)
    }

    fn run(self: Arc<Self>, mut arguments: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput> {
        let mut request = ResultRequest::default();
        if !self.is_write && RESULT_ARGUMENT_NAMES.iter().any(|name| arguments.contains_key(*name)) {
            let [fields, offset] = RESULT_ARGUMENT_NAMES.map(|name| Arc::make_mut(&mut arguments).shift_remove(name));
            request.fields = fields.and_then(|fields| Vec::deserialize(fields).ok()).unwrap_or_default();
            request.offset = offset.and_then(|offset| offset.as_u64()).unwrap_or(0).min(u32::MAX.into()) as usize;
        }
        async move {
            let mut output = self.operation.clone().run(arguments, context.clone()).await?;
            let (Payload::Json(text) | Payload::Text { text, .. }) = &output.payload else { return Ok(output) };
            if text.len() <= self.max_size.0 && request.fields.is_empty() && request.offset == 0 {
                return Ok(output);
            }
            if text.len() <= SMALL_BUFFER_BYTES {
                self.limit_output(&mut output, &request);
                return Ok(output);
            }
            // The operation may hold memory of any earlier pool. This is released before the response reserves its own.
            let memory = context.0.memory.responses.reserve(context.0.caller.get_id(), 3 * text.len()).await;
            let limit = context.run_blocking(move |_| {
                let _memory = memory;
                self.limit_output(&mut output, &request);
                output
            });
            Ok(Box::pin(limit).await)
        }
        .boxed()
    }
}

impl LimitedOperation {
    fn limit_output(&self, output: &mut OperationOutput, ResultRequest { fields, offset }: &ResultRequest) {
        let is_json = matches!(output.payload, Payload::Json(_));
        let (Payload::Json(text) | Payload::Text { text, .. }) = &mut output.payload else { return };
        let mut notes = Vec::new();
        if !fields.is_empty() && !is_json {
            notes.push("The result is text, so result_fields does not apply.".into());
        } else if !fields.is_empty() {
            let selection = select_fields(text, fields);
            if !selection.unmatched_paths.is_empty() {
                let (paths, shape) = (json!(selection.unmatched_paths).to_string(), describe_shape(text));
                notes.push(format!("The result has no {}. Its fields are {shape}", truncate_text(&paths, 500)));
            }
            *text = selection.json;
        }
        if text.len() > self.max_size.0 || *offset > 0 {
            let cut = if is_json { cut_json } else { cut_text }(text, *offset, self.max_size.0);
            let mut note = self.describe_cut(&cut, fields, is_json, !output.notes.is_empty());
            if is_json && !self.is_write && fields.is_empty() && cut.kept_range.end < cut.total_count {
                note += &format!(" To get fewer fields, pass result_fields. The fields are {}", describe_shape(text));
            }
            notes.push(note);
            *text = cut.output;
        }
        output.notes.splice(..0, notes);
    }

    fn describe_cut(&self, cut: &Cut, fields: &[String], is_json: bool, may_have_pages: bool) -> String {
        let Cut { path, unit, kept_range, total_count, .. } = cut;
        let (unit_name, end) = (["items", "members", "characters"][*unit as usize], kept_range.end);
        let path = truncate_text(&path.join("."), 200).into_owned();
        let subject = if path.is_empty() || !is_json { String::new() } else { format!(" of `{path}`") };
        let summary = format!(
            "This result has {} of the {total_count} {unit_name}{subject}, from offset {}.",
            kept_range.len(),
            kept_range.start
        );
        if end >= *total_count {
            return format!("{summary} None follow.");
        }
        let is_index = |segment: &str| segment.parse::<usize>().is_ok();
        let advice = match (self.is_write, kept_range.is_empty()) {
            (true, _) => "The change was made, so do not repeat this call; use a tool that reads.".into(),
            // `path` has the indexes of the selection, which are not those of the response.
            (false, true) if fields.iter().flat_map(|field| field.split(['.', '[', ']'])).any(is_index) => format!(
                "The next one is too large by itself. Read a part of it with a longer path in result_fields and no \
                 result_offset, or skip it with {{\"result_offset\":{}}}.",
                end + 1
            ),
            (false, true) => {
                let segment = if *unit == Unit::Item { end.to_string() } else { "KEY".into() };
                let example = format!("{path}.{segment}.FIELD");
                format!(
                    "The next one is too large by itself. Read a part of it with result_fields such as [{:?}] and no \
                     result_offset, or skip it with {{\"result_offset\":{}}}.",
                    example.trim_start_matches('.'),
                    end + 1
                )
            }
            (false, false) => {
                let order = if may_have_pages { ", before any further page" } else { "" };
                format!("To get it{order}, repeat this call with {{\"result_offset\":{end}}}.")
            }
        };
        format!("{summary} The rest is cut, because a result may have {} bytes. {advice}", self.max_size.0)
    }
}
