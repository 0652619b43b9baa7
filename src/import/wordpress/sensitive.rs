//! Recognizes plugin routes that may return secrets, such as a payment gateway's API password.

use anyhow::{Result, bail};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::import::tool::split_path_template;

/// Matched at the end of a word, to cover `apikey` and `webHooks` but not `keywords`.
#[rustfmt::skip]
const SENSITIVE_WORDS: [&str; 12] = [
    "config", "configuration", "credential", "gateway", "key", "license", "option", "password", "secret", "setting",
    "token", "webhook",
];
/// What a route stores, it usually returns. WooCommerce's shipping methods have carrier passwords in `settings`.
const SENSITIVE_ARGUMENTS: [&str; 2] = ["secret", "settings"];

/// `endpoints` is the route's list of endpoints in the route index.
pub fn is_sensitive_route(path: &str, endpoints: &Value) -> bool {
    let literal_words =
        split_path_template(path).flat_map(|(literal, _)| literal.split(|c: char| !c.is_ascii_alphabetic()));
    let mut words = literal_words.map(str::to_ascii_lowercase);
    let has_sensitive_argument =
        |endpoint: &Value| SENSITIVE_ARGUMENTS.iter().any(|name| endpoint["args"].get(name).is_some());
    words.any(|word| SENSITIVE_WORDS.iter().any(|suffix| word.trim_end_matches('s').ends_with(suffix)))
        || endpoints.as_array().into_iter().flatten().any(has_sensitive_argument)
}

/// The `--name` globs, each with whether it has matched a tool.
pub struct SensitiveToolFilter(Vec<(WildMatch, bool)>);

impl SensitiveToolFilter {
    pub fn new(globs: &[String]) -> Self {
        Self(globs.iter().map(|glob| (WildMatch::new_case_insensitive(glob), false)).collect())
    }

    pub fn match_name(&mut self, tool_name: &str) -> bool {
        self.0.iter_mut().for_each(|(glob, has_matched)| *has_matched |= glob.matches(tool_name));
        self.0.iter().any(|(glob, _)| glob.matches(tool_name))
    }

    pub fn check_all_matched(&self) -> Result<()> {
        match self.0.iter().find(|(_, has_matched)| !has_matched) {
            Some((glob, _)) => bail!("--name {glob} matches no tool of the given namespaces"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_is_sensitive_by_its_literal_words() {
        for path in ["wc/v3/payment_gateways/{id}", "a/v1/apiKeys", "a-settings/v1/x", "u/{id}/application-passwords"] {
            assert!(is_sensitive_route(path, &Value::Null), "{path}");
        }
        for path in ["wc/v3/products", "seo/v1/keywords", "a/v1/items/{key}"] {
            assert!(!is_sensitive_route(path, &Value::Null), "{path}");
        }
    }
}
