//! Finds the operations of a spec, and selects those that the flags ask for.

use anyhow::{Result, ensure};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{
    document::Spec,
    naming::name_operations,
    operation::Operation,
    options::Options,
    report::Report,
    values::{iter_entries, iter_members},
};
use crate::{catalog::suggest_name, import::reference::resolve_reference};

const SUPPORTED_METHODS: [&str; 7] = ["get", "head", "options", "post", "put", "patch", "delete"];

pub fn collect_operations<'a>(spec: &'a Spec, report: &mut Report) -> Vec<Operation<'a>> {
    let mut operations = Vec::new();
    let paths = resolve_reference(&spec.root, &spec.root["paths"]);
    let paths = paths.inspect_err(|reason| report.add_omission("all paths", reason)).ok();
    for (path, path_item) in
        paths.and_then(Value::as_object).into_iter().flatten().filter(|(key, _)| !key.starts_with("x-"))
    {
        let path_item = resolve_reference(&spec.root, path_item);
        let Ok(path_item) = path_item.inspect_err(|reason| report.add_omission(path, reason)) else { continue };
        let methods = SUPPORTED_METHODS.into_iter().chain(["trace", "query"]);
        let definitions = methods.filter_map(|method| Some((method, path_item.get(method)?)));
        for (method, definition) in definitions.chain(iter_members(&path_item["additionalOperations"])) {
            let label = || format!("{} {path}", method.to_uppercase());
            match resolve_reference(&spec.root, definition) {
                Ok(definition) if definition.is_object() => {
                    operations.push(Operation { spec, path, method, path_item, definition })
                }
                Ok(_) => report.add_omission(label(), "its definition is not an object"),
                Err(reason) => report.add_omission(label(), reason),
            }
        }
    }
    for name in spec.root["webhooks"].as_object().into_iter().flat_map(|webhooks| webhooks.keys()) {
        report.add_exclusion(format!("webhook {name}"), "a webhook is a request that the API sends");
    }
    operations
}

/// Names the operations before filtering, so that a tool's name does not depend on the filters.
pub fn select_operations<'a>(
    operations: Vec<Operation<'a>>,
    options: &Options,
    report: &mut Report,
) -> Result<Vec<(String, Operation<'a>)>> {
    let names = name_operations(&operations, options.prefix.as_deref());
    let iter_tags = |operation: &Operation<'a>| iter_entries(&operation.definition["tags"]).filter_map(Value::as_str);
    let has_tag = |operation: &Operation<'a>, tag: &str| iter_tags(operation).any(|own| own.eq_ignore_ascii_case(tag));
    for tag in &options.tags {
        ensure!(
            operations.iter().any(|operation| has_tag(operation, tag)),
            "no operation has the tag {tag:?}.{}",
            suggest_name(tag, indexmap::IndexSet::<_>::from_iter(operations.iter().flat_map(iter_tags)).into_iter())
        );
    }
    let globs: Vec<_> = options.names.iter().map(|glob| WildMatch::new_case_insensitive(glob)).collect();
    for (glob, text) in globs.iter().zip(&options.names) {
        let suggest = || suggest_name(text, names.iter().map(String::as_str));
        ensure!(names.iter().any(|name| glob.matches(name)), "no tool's name matches {glob}.{}", suggest());
    }
    let is_selected = |(name, operation): &(String, Operation<'a>)| {
        let reason = if !options.tags.is_empty() && !options.tags.iter().any(|tag| has_tag(operation, tag)) {
            "--tag does not match"
        } else if !globs.is_empty() && !globs.iter().any(|glob| glob.matches(name)) {
            "--name does not match"
        } else if !SUPPORTED_METHODS.contains(&operation.method) {
            report.add_omission(operation.format_label(name), "the method is not supported");
            return false;
        } else if operation.is_write() && !options.write {
            "the method may write; pass --write"
        } else {
            return true;
        };
        report.add_exclusion(operation.format_label(name), reason);
        false
    };
    Ok(names.into_iter().zip(operations).filter(is_selected).collect())
}
