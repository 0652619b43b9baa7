//! Describes each hit of a search in one line.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::terms::{split_summary, strip_deprecation};
use crate::{
    catalog::{entry::Entry, portable::has_type},
    protocol::truncate_text,
};

/// As JSON, so that ten hits stay below 2.5 KB.
const MAX_HIT_BYTES: usize = 230;
/// The required arguments are omitted rather than shorten a summary below this.
const MIN_SUMMARY_BYTES: usize = 50;

pub fn get_description(tool: &Entry) -> String {
    #[derive(Deserialize)]
    struct Listing {
        description: String,
    }
    serde_json::from_str(&tool.listing).map_or_else(|_| String::new(), |Listing { description }| description)
}

pub fn format_hits(tools: &[&Arc<Entry>]) -> Value {
    json!({ "tools": tools.iter().map(|tool| format_hit(tool)).collect::<Vec<_>>() })
}

fn format_hit(tool: &Entry) -> Value {
    let description = get_description(tool);
    let remainder = strip_deprecation(&description);
    let (summary, _) = split_summary(remainder.unwrap_or(&description).trim_start());
    let labels = [(tool.is_write(), "[write] "), (remainder.is_some(), "[deprecated] ")];
    let labels: String = labels.into_iter().filter_map(|(applies, label)| applies.then_some(label)).collect();
    let build_hit = |summary_bytes: usize, arguments: &str| {
        let summary = truncate_text(summary, summary_bytes);
        let hit = json!({ "name": tool.name, "description": format!("{labels}{summary}. {arguments}") });
        (hit.to_string().len() <= MAX_HIT_BYTES).then_some(hit)
    };
    let fit_summary = |min_bytes: usize, arguments: &str| {
        (min_bytes..=MAX_HIT_BYTES).rev().step_by(10).find_map(|summary_bytes| build_hit(summary_bytes, arguments))
    };
    fit_summary(MIN_SUMMARY_BYTES, &describe_required_arguments(tool))
        .or_else(|| fit_summary(0, "See describe_tool."))
        .unwrap_or_else(|| json!({ "name": tool.name, "description": "" }))
}

/// Names no scalar type, since a string that spells a number or a boolean is accepted.
fn describe_required_arguments(tool: &Entry) -> String {
    let schema = &*tool.arguments.schema;
    let describe_argument = |name: &str| {
        let container = ["array", "object"].into_iter().find(|kind| has_type(&schema["properties"][name], kind));
        container.map_or(name.into(), |kind| format!("{name} ({kind})"))
    };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.map(describe_argument).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "Requires no argument.".into(),
        names => format!("Requires: {names}."),
    }
}
