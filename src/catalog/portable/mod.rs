//! The subset of names and schemas that every client accepts. One tool outside it makes some clients drop them all.

mod publish;

use serde_json::{Value, json};

pub use self::publish::{PublishedSchema, publish_schema};

/// How many times a recursive schema is expanded.
const RECURSION_DEPTH: usize = 2;

pub fn is_portable_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

/// Describes each part of a hand-written input schema that is outside the subset.
pub fn find_portability_issues(schema: &Value) -> Vec<String> {
    let mut issues = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if !is_portable_name(name) {
            issues
                .push(format!("param `{name}` needs a name of letters, digits, _ and -; keep the upstream's in `as`"));
        }
        let mut pending = vec![property];
        while let Some(schema) = pending.pop() {
            if schema["$ref"].is_string() {
                issues.push(format!("param `{name}` uses $ref; write the schema out"));
            }
            if has_type(schema, "array") && schema["items"].is_null() {
                issues.push(format!("param `{name}` has an array without `items`"));
            }
            pending.extend(schema.as_object().into_iter().flat_map(|keywords| keywords.values()));
            pending.extend(schema.as_array().into_iter().flatten());
        }
    }
    issues
}

pub fn has_type(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind || schema["type"].as_array().is_some_and(|kinds| kinds.iter().any(|one| one == kind))
}

/// Generates the input schema for a Rust type.
pub fn generate_schema<T: schemars::JsonSchema>() -> Value {
    let root =
        schemars::generate::SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>().to_value();
    let mut schema = root.clone();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "$defs" | "title"));
        let is_closed_struct =
            !keywords.contains_key("oneOf") && !keywords.contains_key("anyOf") && !keywords.contains_key("allOf");
        keywords.entry("properties").or_insert(json!({}));
        if is_closed_struct {
            keywords.entry("additionalProperties").or_insert(false.into());
        }
    }
    inline_references(&mut schema, &root, &mut vec!["#".into()]);
    schema
}

fn inline_references(schema: &mut Value, root: &Value, open_references: &mut Vec<String>) {
    if let Some(target) = schema["$ref"].as_str().map(str::to_owned) {
        let definition =
            root.pointer(target.trim_start_matches('#')).and_then(Value::as_object).cloned().unwrap_or_default();
        let is_deep = open_references.iter().filter(|other| **other == target).count() > RECURSION_DEPTH;
        let is_kept = |keyword: &str| if is_deep { keyword == "type" } else { !matches!(keyword, "$schema" | "$defs") };
        if let Some(keywords) = schema.as_object_mut() {
            keywords.shift_remove("$ref");
            definition
                .into_iter()
                .filter(|(keyword, _)| is_kept(keyword))
                .for_each(|(keyword, rule)| _ = keywords.entry(keyword).or_insert(rule));
        }
        open_references.push(target);
        inline_references(schema, root, open_references);
        open_references.pop();
        return;
    }
    if has_type(schema, "array") && schema["items"].is_null() {
        schema["items"] = json!({});
    }
    match schema {
        Value::Object(keywords) => {
            keywords.values_mut().for_each(|value| inline_references(value, root, open_references))
        }
        Value::Array(items) => items.iter_mut().for_each(|value| inline_references(value, root, open_references)),
        _ => {}
    }
}
