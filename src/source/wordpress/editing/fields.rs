//! Converts between the objects of the REST API and a flat map of the fields that a change reads or writes.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::*;
use serde_json::{Value, json};

use crate::{
    protocol::Object,
    source::wordpress::values::{get_source, get_text},
};

/// The fields of a post that WordPress keeps revisions of.
pub const TEXT_FIELDS: [&str; 3] = ["title", "content", "excerpt"];
/// The fields of a file that a person may fill in.
pub const MEDIA_FIELDS: [&str; 4] = ["alt_text", "title", "caption", "description"];
/// A custom field is named `meta.KEY`.
pub const META_PREFIX: &str = "meta.";

pub fn is_draft_status(status: &Value) -> bool {
    matches!(get_text(status), "draft" | "pending")
}

/// Whether the field has a source and a rendered form.
pub fn is_html_field(name: &str) -> bool {
    TEXT_FIELDS.contains(&name) || matches!(name, "caption" | "description")
}

/// Returns the query that reads these fields. Leaving out the rendered forms saves WordPress most of its work.
pub fn build_field_query<'a>(names: impl IntoIterator<Item = &'a str>, context: &str) -> Value {
    let to_selector = |name: &str| match name {
        // Only the controller for posts understands a nested selector.
        _ if TEXT_FIELDS.contains(&name) && context == "edit" => format!("{name}.raw"),
        _ if name.starts_with(META_PREFIX) => "meta".into(),
        _ => name.into(),
    };
    let selectors: Vec<_> = ["id", "status", "link", "modified"].into_iter().chain(names).map(to_selector).collect();
    json!({ "context": context, "_fields": selectors })
}

/// Returns the value that, if written back, restores the field.
pub fn read_field(item: &Value, name: &str) -> Value {
    if let Some(key) = name.strip_prefix(META_PREFIX) {
        return item["meta"][key].clone();
    }
    match &item[name] {
        value if is_html_field(name) => get_source(value).into(),
        // A draft without a date of its own follows its modification time. Null restores that.
        date if name == "date" && is_draft_status(&item["status"]) && *date == item["modified"] => Value::Null,
        Value::Array(term_ids) => {
            let mut term_ids = term_ids.clone();
            term_ids.sort_by_key(Value::as_u64);
            term_ids.into()
        }
        value => value.clone(),
    }
}

pub fn read_fields<'a>(item: &Value, names: impl IntoIterator<Item = &'a str>) -> Object {
    names.into_iter().map(|name| (name.into(), read_field(item, name))).collect()
}

pub fn iter_names(fields: &Object) -> impl Iterator<Item = &str> + Clone {
    fields.keys().map(String::as_str)
}

/// Returns the arguments that have one of these names.
pub fn select_arguments(arguments: &Value, names: &[&str]) -> Object {
    names.iter().filter_map(|name| Some(((*name).into(), arguments.get(name)?.clone()))).collect()
}

pub fn build_request_body(fields: &Object) -> Value {
    let mut body = json!({});
    for (name, value) in fields {
        match name.strip_prefix(META_PREFIX) {
            Some(key) => body["meta"][key] = value.clone(),
            None => body[name] = value.clone(),
        }
    }
    body
}

pub fn compute_digest(value: &Value) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, value.to_string().as_bytes()).as_ref()[..9])
}

/// Identifies the text of a post. Its modification time would not do, as it has whole seconds.
pub fn compute_version(post: &Value) -> String {
    // The prefix keeps a version from looking like a number or a flag.
    format!("v{}", compute_digest(&read_fields(post, TEXT_FIELDS).into()))
}
