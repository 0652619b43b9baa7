//! Corrects the common mistakes of models inside a value, where its schema rejects the value as given.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::acceptance::{Conjunction, accepts_type, expand_branches, may_accept_object, passes_rules};
use crate::{
    catalog::{portable::has_type, schema::check_value},
    protocol::{Object, json, json_tokens::has_inexact_number},
};

pub struct Coercer<'a> {
    root: &'a Value,
    max_depth: usize,
    keeps_empty_dates: bool,
    /// Whether a pattern matches the empty string. Finding out compiles it.
    pattern_results: HashMap<String, bool>,
}

impl<'a> Coercer<'a> {
    pub fn new(root: &'a Value, max_depth: usize, keeps_empty_dates: bool) -> Self {
        Self { root, max_depth, keeps_empty_dates, pattern_results: HashMap::new() }
    }

    /// `value` must pass one of `alternatives`. It is changed only if all of them reject it.
    pub fn coerce_value(&mut self, value: &mut Value, alternatives: &[Conjunction<'a>], depth: usize) {
        if alternatives.is_empty() || alternatives.iter().any(Vec::is_empty) {
            return;
        }
        if let Some(text) = value.as_str()
            && is_rejected(alternatives, |schema| accepts_type(self.root, schema, "string"))
            && let Some(parsed) = parse_stringified(text, self.max_depth.saturating_sub(depth))
            && !has_inexact_number(text)
        {
            *value = parsed;
        }
        match value {
            Value::Array(items) => {
                let get_item_schema =
                    |schema: &'a Value| schema.get("items").filter(|_| schema["prefixItems"].is_null());
                let alternatives = select_children(&self.expand_for_type(alternatives, "array"), get_item_schema);
                items.iter_mut().for_each(|item| self.coerce_value(item, &alternatives, depth + 1));
            }
            Value::Object(members) => self.coerce_members(members, self.expand_for_type(alternatives, "object"), depth),
            _ => {}
        }
    }

    fn expand_for_type(&self, alternatives: &[Conjunction<'a>], json_type: &str) -> Vec<Conjunction<'a>> {
        let mut expanded = expand_branches(self.root, alternatives).unwrap_or_default();
        expanded.retain(|schemas| schemas.iter().all(|schema| schema["type"].is_null() || has_type(schema, json_type)));
        expanded
    }

    fn coerce_members(&mut self, members: &mut Object, mut alternatives: Vec<Conjunction<'a>>, depth: usize) {
        let is_viable = |schemas: &Conjunction| schemas.iter().all(|schema| may_accept_object(schema, members));
        // If none is viable the call fails, and coercion keeps its error from naming a mistake that is corrected.
        if alternatives.len() > 1 && alternatives.iter().any(is_viable) {
            alternatives.retain(is_viable);
        }
        members.retain(|name, member| {
            let get_member_schema = |schema: &'a Value| {
                let additional = schema.get("additionalProperties").filter(|_| schema["patternProperties"].is_null());
                schema["properties"].get(name).or(additional)
            };
            let children = select_children(&alternatives, get_member_schema);
            let is_omitted = self.is_rejected_blank(member, &children) && is_optional_field(name, &alternatives);
            self.coerce_value(member, &children, depth + 1);
            !is_omitted
        });
    }

    /// Models write null or the empty string for a field that they mean to omit.
    fn is_rejected_blank(&mut self, value: &Value, alternatives: &[Conjunction]) -> bool {
        let root = self.root;
        if value.is_null() {
            return is_rejected(alternatives, |schema| accepts_type(root, schema, "null"));
        }
        let mut passes_rule = |schema: &Value, keyword: &str, rule: &Value| match (keyword, rule) {
            ("type", _) => has_type(schema, "string"),
            ("enum", Value::Array(choices)) => choices.contains(value),
            ("const", constant) => constant == value,
            ("minLength", length) => length == 0,
            // Validation ignores `format`.
            ("format", format) => self.keeps_empty_dates || format != "date" && format != "date-time",
            ("pattern", Value::String(pattern)) => {
                let matches_value = || check_value(&json!({ "pattern": pattern }), value, "").is_ok();
                *self.pattern_results.entry(pattern.clone()).or_insert_with(matches_value)
            }
            _ => true,
        };
        value == "" && is_rejected(alternatives, |schema| passes_rules(root, schema, 0, &mut passes_rule))
    }
}

fn is_rejected(alternatives: &[Conjunction], mut accepts: impl FnMut(&Value) -> bool) -> bool {
    alternatives.iter().all(|schemas| !schemas.iter().all(|schema| accepts(schema)))
}

/// Returns the distinct alternatives for an item or a member.
fn select_children<'a>(
    alternatives: &[Conjunction<'a>],
    get_child: impl Fn(&'a Value) -> Option<&'a Value>,
) -> Vec<Conjunction<'a>> {
    let select = |schemas: &Conjunction<'a>| schemas.iter().filter_map(|schema| get_child(schema)).collect();
    let mut children: Vec<Conjunction> = alternatives.iter().map(select).collect();
    children.dedup_by(|a, b| a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| std::ptr::eq(*a, *b)));
    children
}

/// The key of a map is not a field: its caller chose it, and often means to delete that entry.
fn is_optional_field(name: &str, alternatives: &[Conjunction]) -> bool {
    let iter_schemas = || alternatives.iter().flatten();
    let mut required = iter_schemas().filter_map(|schema| schema["required"].as_array()).flatten();
    iter_schemas().any(|schema| schema["properties"].get(name).is_some()) && required.all(|required| required != name)
}

/// Returns the number, boolean, list or object that `text` spells exactly.
pub fn parse_stringified(text: &str, max_depth: usize) -> Option<Value> {
    let parsed: Value = json::parse(Some(text).filter(|text| text.trim() == *text)?, max_depth).ok()?;
    (!parsed.is_string() && !parsed.is_null()).then_some(parsed)
}

pub fn contains_empty_string(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().any(contains_empty_string),
        Value::Object(members) => members.values().any(contains_empty_string),
        _ => false,
    }
}
