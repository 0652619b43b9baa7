//! Determines which of an API's regular expressions the argument validator can enforce.

use std::collections::HashMap;

use regex::bytes::RegexBuilder;
use serde_json::json;

use crate::catalog::check_value;

/// Every pattern is compiled at startup, and a short one such as `(a{999}){999}` can take megabytes.
const MAX_PROGRAM_BYTES: usize = 100_000;
const MAX_PATTERN_COUNT: usize = 1000;

#[derive(Default)]
pub struct PatternCache(HashMap<String, bool>);

impl PatternCache {
    pub fn can_enforce(&mut self, pattern: &str) -> bool {
        if self.0.len() == MAX_PATTERN_COUNT && !self.0.contains_key(pattern) {
            return false;
        }
        *self.0.entry(pattern.into()).or_insert_with(|| {
            // In JSON Schema `\w` is ASCII, which compiles to a far smaller program than the Unicode class.
            let compile_pattern =
                |unicode| RegexBuilder::new(pattern).unicode(unicode).size_limit(MAX_PROGRAM_BYTES).build();
            // A pattern does not constrain null, so only its compilation can fail.
            (compile_pattern(false).is_ok() || compile_pattern(true).is_ok())
                && check_value(&json!({ "pattern": pattern }), &json!(null), "").is_ok()
        })
    }
}
