//! The links and images that an embedding element becomes.

use super::{
    dom::Node,
    escape::{escape_label, format_link_suffix},
    media::{find_media_url, find_url},
};

pub struct Reference<'a> {
    pub url: &'a str,
    pub label: &'a str,
    pub title: Option<&'a str>,
    pub is_image: bool,
}

impl<'a> Reference<'a> {
    pub fn for_image(url: &'a str, label: &'a str) -> Self {
        Self { url, label, title: None, is_image: true }
    }

    pub fn for_link(url: &'a str, label: &'a str) -> Self {
        Self { url, label, title: None, is_image: false }
    }

    pub fn format_markdown(&self) -> String {
        let opening = if self.is_image { "![" } else { "[" };
        format!("{opening}{}{}", escape_label(self.label), format_link_suffix(self.url, self.title))
    }
}

pub fn find_label(node: Node<'_>) -> Option<&str> {
    node.find_attribute(&["alt", "aria-label", "title", "label"])
}

/// `fallback_url` is for an image that has no usable URL of its own.
pub fn collect_references<'a>(node: Node<'a>, fallback_url: Option<&'a str>) -> Vec<Reference<'a>> {
    let url = find_media_url(node);
    if matches!(node.get_name(), "img" | "image" | "input") {
        let (label, title) = (node.get_attribute("alt").unwrap_or_default(), node.find_attribute(&["title"]));
        return Vec::from_iter(url.or(fallback_url).map(|url| Reference { url, label, title, is_image: true }));
    }
    let label = find_label(node).unwrap_or(node.get_name());
    let sources = node.iter_children_named(&["source", "track"]).filter_map(|child| {
        let label = if child.get_name() == "track" { find_label(child).unwrap_or("track") } else { node.get_name() };
        Some((find_media_url(child)?, label))
    });
    let mut references: Vec<_> = url
        .map(|url| (url, label))
        .into_iter()
        .chain(sources)
        .map(|(url, label)| Reference::for_link(url, label))
        .collect();
    // The element's own label may be long, so only the first source has it.
    references.first_mut().into_iter().for_each(|first| first.label = label);
    let poster_url = find_url(node, &["data-poster", "poster"]);
    references.extend(poster_url.map(|url| Reference::for_image(url, "poster")));
    references
}
