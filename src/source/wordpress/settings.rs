//! The keys that a `wordpress` source has beside those of an `http` source.

use indexmap::IndexMap;
use serde::Deserialize;

pub const KEY_NAMES: [&str; 4] = ["expose", "private", "confirm", "post_types"];
/// Every tool costs tokens in every conversation.
const MAX_CUSTOM_TOOL_PAIRS: usize = 4;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum ToolGroup {
    Read,
    Drafts,
    Publish,
}

#[derive(Deserialize)]
#[serde(default)]
pub struct SiteSettings {
    pub expose: Vec<ToolGroup>,
    /// Whether the `read` group sends the credential.
    pub private: bool,
    /// Whether a change that visitors would see needs confirmation.
    pub confirm: bool,
    /// The types that have reading tools, by slug. The site is not contacted while the configuration loads.
    pub post_types: IndexMap<String, ReadableType>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `route`")]
pub struct ReadableType {
    pub route: String,
    /// The plural name, for the tools' descriptions.
    pub label: Option<String>,
    /// The REST bases of taxonomies, `author` and `lang`. WordPress ignores a filter that a type does not support.
    #[serde(default)]
    pub filters: Vec<String>,
}

impl Default for SiteSettings {
    fn default() -> Self {
        let create_type = |route: &str, filters: &[&str]| ReadableType {
            route: route.into(),
            label: None,
            filters: filters.iter().copied().map(String::from).collect(),
        };
        let post_types = [
            ("post".into(), create_type("wp/v2/posts", &["categories", "tags", "author"])),
            ("page".into(), create_type("wp/v2/pages", &["author"])),
        ];
        Self { expose: Vec::new(), private: false, confirm: true, post_types: post_types.into() }
    }
}

impl SiteSettings {
    pub fn exposes(&self, group: ToolGroup) -> bool {
        self.expose.contains(&group)
    }

    pub fn iter_custom_types(&self) -> impl Iterator<Item = (&String, &ReadableType)> {
        self.post_types.iter().filter(|(slug, _)| !matches!(slug.as_str(), "post" | "page"))
    }

    /// If not, the type is read with `search_content` and `get_content`.
    pub fn has_own_tools(&self, slug: &str) -> bool {
        let named_count = MAX_CUSTOM_TOOL_PAIRS - usize::from(self.iter_custom_types().count() > MAX_CUSTOM_TOOL_PAIRS);
        self.iter_custom_types().skip(named_count).all(|(other, _)| other != slug)
    }
}

impl ReadableType {
    pub fn get_base(&self) -> &str {
        self.route.rsplit('/').next().unwrap_or_default()
    }

    pub fn iter_taxonomies(&self) -> impl Iterator<Item = &str> {
        self.filters.iter().map(String::as_str).filter(|filter| !matches!(*filter, "author" | "lang"))
    }
}
