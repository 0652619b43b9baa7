//! Resolves `$ref` within one document.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::protocol::truncate_text;

/// The member of a document that has its other `files` and its `anchors`.
pub const BUNDLE_KEY: &str = "x-mcpman-bundle";
/// The only member of a file that could not be read.
pub const ERROR_KEY: &str = "x-mcpman-error";
const MAX_REFERENCE_BYTES: usize = 1000;
const MAX_CHAIN_LENGTH: usize = 16;

pub fn find_target<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, String> {
    let pointer = reference.strip_prefix('#').filter(|pointer| pointer.len() < MAX_REFERENCE_BYTES);
    let target = pointer.and_then(|pointer| root.pointer(&percent_decode_str(pointer).decode_utf8_lossy()));
    target.filter(|target| target.get(ERROR_KEY).is_none()).ok_or_else(|| describe_missing_target(root, reference))
}

fn describe_missing_target(root: &Value, reference: &str) -> String {
    let written = match reference.splitn(5, '/').collect::<Vec<_>>()[..] {
        ["#", BUNDLE_KEY, "files", index, ref pointer @ ..] => {
            let file = index.parse().map_or(&Value::Null, |index: usize| &root[BUNDLE_KEY]["files"][index]);
            if let Some(error) = file[ERROR_KEY].as_str() {
                return format!("`$ref` {}", truncate_text(error, 300));
            }
            format!("#/{} of another file", pointer.concat())
        }
        ["#", BUNDLE_KEY, "anchors", anchor] => format!("#{}", anchor.split_once(':').unwrap_or_default().1),
        _ => reference.into(),
    };
    format!("`$ref` {} is not in the spec", truncate_text(&written, 100))
}

/// Follows a chain of references from `value`, and returns the first value that is not one.
pub fn resolve_reference<'a>(root: &'a Value, mut value: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..MAX_CHAIN_LENGTH {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        value = find_target(root, reference)?;
    }
    Err(format!("a `$ref` is cyclic or exceeds the maximum chain length of {MAX_CHAIN_LENGTH}"))
}
