//! Derives the schema that clients see from the one that is enforced. Some model providers reject a whole tool list
//! for one keyword that they do not support, so such rules move to the description.

use serde_json::{Value, json};

use crate::protocol::{Object, truncate_text};

/// About 6,000 tokens.
const MAX_SCHEMA_BYTES: usize = 24_000;
/// Tried in order until the schema fits: the length of nested descriptions, and the depth of nested fields.
const SHORTENING_STEPS: [(usize, usize); 8] =
    [(160, usize::MAX), (60, usize::MAX), (0, usize::MAX), (0, 6), (0, 4), (0, 3), (0, 2), (0, 1)];
const MIN_ARGUMENT_DESCRIPTION_BYTES: usize = 120;

pub struct PublishedSchema {
    pub schema: Value,
    /// Descriptions or nested fields were removed.
    pub is_shortened: bool,
}

pub fn publish_schema(enforced: &Value) -> PublishedSchema {
    let mut published = PublishedSchema { schema: enforced.clone(), is_shortened: false };
    rewrite_rules(&mut published.schema);
    for (description_bytes, max_depth) in SHORTENING_STEPS {
        if published.schema.to_string().len() <= MAX_SCHEMA_BYTES {
            break;
        }
        published = PublishedSchema { schema: enforced.clone(), is_shortened: true };
        shorten_schema(&mut published.schema, 0, description_bytes, max_depth);
        add_note(&mut published.schema, "This schema is shortened. describe_tool with `path` gives any part in full.");
        rewrite_rules(&mut published.schema);
    }
    published
}

/// Calls `visit` with each subschema, and whether it is that of a field. It skips `oneOf`, `not` and `if`, where a
/// looser subschema could make the whole stricter.
fn visit_subschemas(keywords: &mut Object, mut visit: impl FnMut(&mut Value, bool)) {
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(schemas)) => schemas.values_mut().for_each(|schema| visit(schema, true)),
            ("allOf" | "anyOf", Value::Array(schemas)) => schemas.iter_mut().for_each(|schema| visit(schema, false)),
            ("items" | "additionalProperties", schema) => visit(schema, false),
            _ => {}
        }
    }
}

fn shorten_schema(schema: &mut Value, depth: usize, description_bytes: usize, max_depth: usize) {
    let Value::Object(keywords) = schema else { return };
    let max_bytes = if depth <= 1 { description_bytes.max(MIN_ARGUMENT_DESCRIPTION_BYTES) } else { description_bytes };
    if max_bytes == 0 {
        keywords.shift_remove("description");
    } else if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = truncate_text(description, max_bytes).into_owned();
    }
    let is_cut = depth >= max_depth && keywords.shift_remove("properties").is_some();
    if is_cut {
        keywords.retain(|keyword, _| !matches!(keyword.as_str(), "required" | "additionalProperties"));
    }
    visit_subschemas(keywords, |schema, is_field| {
        shorten_schema(schema, depth + usize::from(is_field), description_bytes, max_depth)
    });
    if is_cut {
        add_note(schema, "Fields: see describe_tool.");
    }
}

fn rewrite_rules(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    let is_nullable = remove_null(keywords);
    let format = take_rule(keywords, "format", |format| format == "date-time");
    let pattern = take_rule(keywords, "pattern", is_portable_pattern);
    let notes = [
        take_enum(keywords).map(|choices| format!("One of: {choices}.")),
        format.map(|format| format!("Format: {format}.")),
        is_nullable.then(|| "May be null.".into()),
        pattern.map(|pattern| format!("Pattern: {pattern}")),
    ];
    visit_subschemas(keywords, |schema, _| rewrite_rules(schema));
    split_types(keywords);
    notes.iter().flatten().for_each(|note| add_note(schema, note));
}

/// Returns whether null was one of several choices.
fn remove_null(keywords: &mut Object) -> bool {
    let mut is_nullable = false;
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))] {
        if let Some(Value::Array(choices)) = keywords.get_mut(keyword)
            && choices.contains(&null)
            && choices.iter().any(|choice| *choice != null)
        {
            choices.retain(|choice| *choice != null);
            is_nullable = true;
        }
    }
    is_nullable
}

fn take_rule(keywords: &mut Object, keyword: &str, is_portable: impl Fn(&str) -> bool) -> Option<String> {
    let rule = keywords.get(keyword)?.as_str().filter(|rule| !is_portable(rule))?.to_owned();
    keywords.shift_remove(keyword);
    Some(rule)
}

/// Removes duplicates. Returns the choices as text, and removes the keyword, unless all are non-empty strings.
fn take_enum(keywords: &mut Object) -> Option<String> {
    let choices = keywords.get_mut("enum")?.as_array_mut()?;
    let mut texts = indexmap::IndexSet::new();
    choices.retain(|choice| texts.insert(choice.to_string()));
    if choices.iter().all(|choice| choice.as_str().is_some_and(|text| !text.is_empty())) {
        return None;
    }
    keywords.shift_remove("enum");
    Some(Vec::from_iter(texts).join(", "))
}

/// Turns a list of types into one type, or into an `anyOf` with one in each branch.
fn split_types(keywords: &mut Object) {
    let Some(Value::Array(types)) = keywords.get("type").cloned() else { return };
    if let [only_type] = &types[..] {
        keywords["type"] = only_type.clone();
        return;
    }
    keywords.shift_remove("type");
    if !keywords.contains_key("anyOf") {
        let build_branch = |kind: &Value| {
            let items = (kind == "array").then(|| ("items", keywords.shift_remove("items").unwrap_or(json!({}))));
            Value::from_iter([("type", kind.clone())].into_iter().chain(items))
        };
        let branches = types.iter().map(build_branch).collect();
        keywords.insert("anyOf".into(), branches);
    }
}

/// Whether JavaScript's, Python's and RE2's engines all accept `pattern`.
fn is_portable_pattern(pattern: &str) -> bool {
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        let is_portable = match character {
            '\\' => characters.next().is_some_and(|escaped| r"^$\.*+?()[]{}|/dDwWsSbBnrtfx".contains(escaped)),
            '(' => !rest.starts_with('?') || rest.starts_with("?:"),
            '[' => !rest.starts_with("[:"),
            _ => true,
        };
        if !is_portable {
            return false;
        }
    }
    true
}

fn add_note(schema: &mut Value, note: &str) {
    let description = schema["description"].as_str().unwrap_or_default();
    let period = if description.ends_with(char::is_alphanumeric) { "." } else { "" };
    schema["description"] = format!("{description}{period} {note}").trim_start().into();
}
