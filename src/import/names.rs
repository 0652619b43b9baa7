//! Allocates unique names that every client accepts.

use std::collections::HashMap;

use crate::catalog::portable::is_portable_name;

/// Clients prefix a tool's name with the server's, and allow 64 characters in total.
pub const MAX_TOOL_NAME_LENGTH: usize = 49;

pub struct NameAllocator {
    max_length: usize,
    /// Maps each allocated name to the last numeric suffix that was tried for it.
    last_suffixes: HashMap<String, usize>,
}

impl NameAllocator {
    pub fn for_tools() -> Self {
        Self { max_length: MAX_TOOL_NAME_LENGTH, last_suffixes: HashMap::new() }
    }

    pub fn for_params() -> Self {
        Self { max_length: 64, last_suffixes: HashMap::new() }
    }

    pub fn contains_name(&self, name: &str) -> bool {
        self.last_suffixes.contains_key(name)
    }

    pub fn allocate_name(&mut self, requested_name: &str) -> String {
        let stem = make_portable(requested_name).unwrap_or_else(|| "value".into());
        let truncate = |length: usize| &stem[..stem.len().min(length)];
        let base_name = truncate(self.max_length);
        let (mut name, mut suffix_number) =
            (base_name.to_owned(), self.last_suffixes.get(base_name).copied().unwrap_or(1));
        while self.contains_name(&name) {
            suffix_number += 1;
            let suffix = format!("_{suffix_number}");
            name = format!("{}{suffix}", truncate(self.max_length - suffix.len()));
        }
        self.last_suffixes.insert(name.clone(), 1);
        self.last_suffixes.insert(base_name.into(), suffix_number);
        name
    }
}

/// Returns `None` if `text` has no portable character.
pub fn make_portable(text: &str) -> Option<String> {
    if is_portable_name(text) {
        return Some(text.into());
    }
    let text = &text[..text.floor_char_boundary(256)];
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty());
    Some(words.collect::<Vec<_>>().join("_")).filter(|name| !name.is_empty())
}

/// Returns the words of a name such as `get_pets_by_id`.
pub fn derive_from_route(method: &str, path: &str) -> String {
    format!("{} {}", method.to_lowercase(), path.replace('{', " by "))
}
