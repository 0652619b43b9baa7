//! The collection of entries.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;

use super::{
    entry::{Entry, EntryKind},
    search::{DiscoveryTool, SearchIndex},
};
use crate::{config::Discovery, protocol::Object};

/// Entries are listed in the order in which they were added.
#[derive(Clone, Default)]
pub struct Catalog {
    /// Indexed by `EntryKind`.
    entries: [IndexMap<String, Arc<Entry>>; 4],
    discovery: Discovery,
    /// By tool name.
    hints: HashMap<String, ToolHints>,
    /// Built by the first search, so that a start or a reload does not wait for it.
    search_index: Arc<OnceLock<SearchIndex>>,
}

/// What decides how a client finds a tool, apart from its listing.
#[derive(Clone, PartialEq)]
pub struct ToolHints {
    /// Such as `GET books/{id}`, or empty.
    pub route: String,
    pub is_pinned: bool,
    /// Its listing omits parts of its schema.
    pub is_shortened: bool,
}

impl Catalog {
    pub fn new(discovery: Discovery) -> Self {
        Self { discovery, ..Self::default() }
    }

    /// Returns true if `entry` replaced another.
    pub fn insert_entry(&mut self, entry: Entry) -> bool {
        self.search_index = Arc::default();
        self.entries[entry.kind as usize].insert(entry.key.clone(), Arc::new(entry)).is_some()
    }

    /// Returns true if there was such an entry.
    pub fn remove_entry(&mut self, kind: EntryKind, key: &str) -> bool {
        self.search_index = Arc::default();
        self.entries[kind as usize].shift_remove(key).is_some()
    }

    pub fn get_entry(&self, kind: EntryKind, key: &str) -> Option<&Arc<Entry>> {
        self.entries[kind as usize].get(key)
    }

    pub fn iter_entries(&self, kind: EntryKind) -> impl ExactSizeIterator<Item = &Arc<Entry>> {
        self.entries[kind as usize].values()
    }

    pub fn iter_all_entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter().flat_map(IndexMap::values)
    }

    pub fn has_writes(&self) -> bool {
        self.iter_entries(EntryKind::Tool).any(|tool| tool.is_write())
    }

    pub fn set_hints(&mut self, tool_name: &str, hints: ToolHints) {
        self.hints.insert(tool_name.into(), hints);
    }

    pub fn set_discovery(&mut self, discovery: Discovery) {
        self.discovery = discovery;
    }

    pub fn is_searched(&self) -> bool {
        self.discovery == Discovery::Search
    }

    pub fn has_same_discovery(&self, other: &Self) -> bool {
        (self.discovery, &self.hints) == (other.discovery, &other.hints)
    }

    pub fn is_listed(&self, entry: &Entry) -> bool {
        let is_pinned = || self.hints.get(&entry.key).is_some_and(|hints| hints.is_pinned);
        entry.kind != EntryKind::Tool || !self.is_searched() || is_pinned()
    }

    pub fn is_shortened(&self, tool: &Entry) -> bool {
        self.hints.get(&tool.key).is_some_and(|hints| hints.is_shortened)
    }

    /// `describe_tool` also exists without search, if a listing is shortened. A tool of the same name takes precedence.
    pub fn find_discovery_tool(&self, name: &str) -> Option<DiscoveryTool> {
        let tool = DiscoveryTool::from_name(name).filter(|_| self.get_entry(EntryKind::Tool, name).is_none())?;
        let is_needed = || tool == DiscoveryTool::Describe && self.hints.values().any(|hints| hints.is_shortened);
        (self.is_searched() || is_needed()).then_some(tool)
    }

    /// Blocks while the index is built.
    pub fn get_search_index(&self) -> &SearchIndex {
        let get_route = |tool: &Entry| self.hints.get(&tool.key).map_or("", |hints| &hints.route);
        let iter_tools = || self.iter_entries(EntryKind::Tool).map(|tool| (tool, get_route(tool)));
        self.search_index.get_or_init(|| SearchIndex::new(iter_tools()))
    }

    /// Like [`suggest_name`], among the entries that pass `is_visible`.
    pub fn suggest_name(&self, kind: EntryKind, name: &str, is_visible: impl Fn(&Entry) -> bool) -> String {
        suggest_name(name, self.iter_entries(kind).filter(|entry| is_visible(entry)).map(|entry| &*entry.name))
    }

    /// Returns the resource at `uri`, and the arguments that its template extracts from it.
    pub fn find_resource(&self, uri: &str) -> Option<(&Arc<Entry>, Object)> {
        let fixed = self.get_entry(EntryKind::Resource, uri).map(|resource| (resource, Object::new()));
        fixed.or_else(|| {
            self.iter_entries(EntryKind::ResourceTemplate)
                .find_map(|entry| Some((entry, entry.uri_template.as_ref()?.extract_arguments(uri)?)))
        })
    }
}

/// Returns a sentence to append to an error, with the candidate that `name` misspells. It is empty if there is none.
pub fn suggest_name<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    // Bounds the time that a request for an unknown name can take.
    const MAX_COMPARISON_COUNT: usize = 500;
    let normalize =
        |name: &str| name.chars().take(100).filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
    let name = normalize(name);
    let max_distance = (name.len() / 4).clamp(1, 4);
    let mut candidates: Vec<_> = candidates.map(|candidate| (normalize(candidate), candidate)).collect();
    candidates.retain(|(candidate, _)| candidate.len().abs_diff(name.len()) <= max_distance);
    candidates.sort_by_cached_key(|(candidate, _)| {
        std::cmp::Reverse(candidate.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count())
    });
    let candidates = candidates.iter().take(MAX_COMPARISON_COUNT);
    let nearest = candidates.map(|(normalized, candidate)| (strsim::osa_distance(normalized, &name), candidate)).min();
    let nearest = nearest.filter(|(distance, _)| *distance <= max_distance);
    nearest.map(|(_, candidate)| format!(" The nearest name is {candidate:?}.")).unwrap_or_default()
}
