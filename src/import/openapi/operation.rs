//! An operation: one method of one path.

use serde_json::Value;

use super::{
    document::Spec,
    values::{get_short_string, iter_entries, normalize_media_type},
};
use crate::import::{reference::resolve_reference, writer::sanitize_line};

pub struct Operation<'a> {
    pub spec: &'a Spec,
    pub path: &'a str,
    pub method: &'a str,
    /// The path item, which all methods of the path share.
    pub path_item: &'a Value,
    pub definition: &'a Value,
}

impl<'a> Operation<'a> {
    pub fn format_label(&self, name: &str) -> String {
        format!("{} {} ({name})", self.method.to_uppercase(), sanitize_line(self.path, 130))
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.method, "get" | "head" | "options")
    }

    pub fn has_own_servers(&self) -> bool {
        [self.definition, self.path_item].iter().any(|level| level["servers"][0].is_object())
    }

    /// Yields the values of `key` on the operation, its path item and the spec, in that order.
    pub fn iter_inherited(&self, key: &str) -> impl Iterator<Item = &'a Value> {
        [self.definition, self.path_item, &self.spec.root].into_iter().filter_map(move |level| level.get(key))
    }

    /// Returns Swagger's `consumes` or `produces`.
    pub fn get_media_types(&self, key: &str) -> Vec<String> {
        self.iter_inherited(key)
            .take(1)
            .flat_map(iter_entries)
            .filter_map(get_short_string)
            .map(normalize_media_type)
            .collect()
    }

    /// Yields the path item's parameters, then the operation's, which override any with the same name and location.
    pub fn iter_parameters(&self) -> impl Iterator<Item = Result<&'a Value, String>> {
        let lists = [self.path_item, self.definition].into_iter().filter_map(|level| level["parameters"].as_array());
        lists.flatten().map(|parameter| resolve_reference(&self.spec.root, parameter))
    }
}
