//! Determines, without compiling a schema, which values it may accept. Where it cannot tell, the schema accepts them.

use std::slice;

use serde_json::Value;

use crate::{catalog::portable::has_type, protocol::Object};

/// A `$ref` may be cyclic.
const MAX_BRANCH_DEPTH: usize = 8;
/// Several unions in one `allOf` multiply their branches.
const MAX_EXPANSION_STEPS: usize = 2000;

/// Schemas that all apply to one value. An empty list accepts any value.
pub type Conjunction<'a> = Vec<&'a Value>;

/// Whether some value of `json_type`, which is "null" or "string", could pass `schema`.
pub fn accepts_type(root: &Value, schema: &Value, json_type: &str) -> bool {
    let is_of_type = |value: &Value| if json_type == "null" { value.is_null() } else { value.is_string() };
    passes_rules(root, schema, 0, &mut |schema, keyword, rule| match (keyword, rule) {
        ("type", _) => has_type(schema, json_type),
        ("enum", Value::Array(choices)) => choices.iter().any(is_of_type),
        ("const", constant) => is_of_type(constant),
        _ => true,
    })
}

/// Follows the branches and references of `schema`, and calls `passes_rule` with each other keyword and its schema.
pub fn passes_rules(
    root: &Value,
    schema: &Value,
    depth: usize,
    passes_rule: &mut impl FnMut(&Value, &str, &Value) -> bool,
) -> bool {
    schema.as_object().into_iter().flatten().all(|(keyword, rule)| {
        let passes = |branch: &Value| depth > MAX_BRANCH_DEPTH || passes_rules(root, branch, depth + 1, passes_rule);
        match (keyword.as_str(), rule) {
            ("anyOf" | "oneOf", Value::Array(branches)) => branches.iter().any(passes),
            ("allOf", Value::Array(branches)) => branches.iter().all(passes),
            ("$ref", reference) => find_target(root, reference).is_none_or(passes),
            (keyword, rule) => passes_rule(schema, keyword, rule),
        }
    })
}

fn find_target<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.trim_start_matches('#'))
}

/// Returns one conjunction for each choice of branches, with the targets of `allOf` and `$ref` added to it. Returns
/// `None` if there are too many.
pub fn expand_branches<'a>(root: &'a Value, alternatives: &[Conjunction<'a>]) -> Option<Vec<Conjunction<'a>>> {
    // Each has the schemas that were chosen so far, and the lists from which one schema is still to be chosen.
    let start = |schemas: &Conjunction<'a>| (Vec::new(), schemas.iter().copied().map(slice::from_ref).collect());
    let mut stack: Vec<(Conjunction, Vec<&[Value]>)> = alternatives.iter().map(start).collect();
    let mut expanded = Vec::new();
    for _ in 0..MAX_EXPANSION_STEPS {
        let Some((chosen, mut pending)) = stack.pop() else { return Some(expanded) };
        let Some(choices) = pending.pop() else {
            expanded.push(chosen);
            continue;
        };
        for schema in choices {
            let (mut chosen, mut pending) = (chosen.clone(), pending.clone());
            if !chosen.iter().any(|other| std::ptr::eq(*other, schema)) {
                chosen.push(schema);
                let parts = schema["allOf"].as_array().into_iter().flatten().chain(find_target(root, &schema["$ref"]));
                pending.extend(parts.map(slice::from_ref));
                pending.extend(["anyOf", "oneOf"].iter().filter_map(|keyword| Some(&schema[keyword].as_array()?[..])));
            }
            stack.push((chosen, pending));
        }
    }
    None
}

/// Returns false if `schema` rejects the object for a missing field, an unknown one, or the string in a tag field.
pub fn may_accept_object(schema: &Value, members: &Object) -> bool {
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let may_accept_member = |(name, member): (&String, &Value)| match schema["properties"].get(name) {
        None => schema["additionalProperties"] != false || !schema["patternProperties"].is_null(),
        Some(field) => {
            let tags = field.get("const").map(slice::from_ref).or(field["enum"].as_array().map(Vec::as_slice));
            let tags = tags.filter(|tags| member.is_string() && member != "" && tags.iter().any(Value::is_string));
            tags.is_none_or(|tags| tags.contains(member))
        }
    };
    required.all(|name| members.contains_key(name)) && members.iter().all(may_accept_member)
}
