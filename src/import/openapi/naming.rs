//! Names the tools. A token's `--tools` refer to names, so a name must never move to another operation.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};

use super::operation::Operation;
use crate::{
    catalog::search::DiscoveryTool,
    import::names::{MAX_TOOL_NAME_LENGTH, NameAllocator, derive_from_route, make_portable},
};

const JOURNAL_TOOL_NAMES: [&str; 2] = ["list_changes", "undo_change"];

/// A name that is too long ends in a hash of it. Operations that share a name all get a hash of their route.
pub fn name_operations(operations: &[Operation], prefix: Option<&str>) -> Vec<String> {
    let names: Vec<_> = operations.iter().map(|operation| derive_name(operation, prefix)).collect();
    let mut counts = HashMap::<_, usize>::new();
    names.iter().for_each(|name| *counts.entry(name).or_default() += 1);
    // Only a collision of hashes is left for it to resolve.
    let mut allocator = NameAllocator::for_tools();
    let make_distinct = |(name, operation): (&String, &Operation)| {
        let is_reserved = DiscoveryTool::from_name(name).is_some() || JOURNAL_TOOL_NAMES.contains(&name.as_str());
        allocator.allocate_name(&match counts[name] > 1 || is_reserved {
            true => append_hash(name, &format!("{} {}", operation.method, operation.path)),
            false => name.clone(),
        })
    };
    names.iter().zip(operations).map(make_distinct).collect()
}

pub fn add_prefix(prefix: Option<&str>, name: &str) -> String {
    prefix.map_or_else(|| name.into(), |prefix| format!("{prefix}_{name}"))
}

fn derive_name(operation: &Operation, prefix: Option<&str>) -> String {
    let id = operation.definition["operationId"].as_str().and_then(make_portable);
    let name = id.or_else(|| make_portable(&derive_from_route(operation.method, operation.path))).unwrap_or_default();
    let name = add_prefix(prefix, &name);
    if name.len() > MAX_TOOL_NAME_LENGTH { append_hash(&name, &name) } else { name }
}

fn append_hash(name: &str, hashed_text: &str) -> String {
    let hash = digest(&SHA256, hashed_text.as_bytes());
    let suffix: String = hash.as_ref()[..3].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}_{suffix}", &name[..name.len().min(MAX_TOOL_NAME_LENGTH - suffix.len() - 1)])
}
