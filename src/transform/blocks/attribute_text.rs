//! Finds the text that blocks keep in their attributes.

use std::{collections::HashSet, ops::Range};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{markup::find_markup, parser::Block, visible_text::VisibleText};

/// Returns the label of a menu item, and the range of that JSON string.
pub fn find_label(source: &str, block: &Block) -> Option<(Range<usize>, String)> {
    #[derive(Deserialize)]
    struct Attributes<'a> {
        #[serde(borrow)]
        label: &'a RawValue,
    }
    if !matches!(block.name, "navigation-link" | "navigation-submenu" | "home-link") {
        return None;
    }
    let json = serde_json::from_str::<Attributes>(&source[block.attributes.clone()]).ok()?.label.get();
    let start = json.as_ptr().addr() - source.as_ptr().addr();
    Some((start..start + json.len(), serde_json::from_str(json).ok()?))
}

/// Returns the ranges of the block's own text that its attributes repeat. Many plugins generate a block's HTML from its
/// attributes, and the editor finds the block invalid if the two differ.
pub fn find_repeated_text(source: &str, block: &Block) -> Vec<Range<usize>> {
    let json = Some(&source[block.attributes.clone()]).filter(|_| block.name.contains('/'));
    let Some(attributes) = json.and_then(|json| serde_json::from_str::<Value>(json).ok()) else { return Vec::new() };
    let (mut texts, mut pending) = (HashSet::new(), vec![&attributes]);
    while let Some(value) = pending.pop() {
        match value {
            Value::String(html) => texts.extend(list_text_nodes(html, 0..html.len()).map(|(_, text)| text)),
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => pending.extend(members.values()),
            _ => {}
        }
    }
    let starts = [block.content.start].into_iter().chain(block.children.iter().map(|child| child.range.end));
    let ends = block.children.iter().map(|child| child.range.start).chain([block.content.end]);
    let nodes = starts.zip(ends).flat_map(|(start, end)| list_text_nodes(source, start..end));
    nodes.filter(|(_, text)| texts.contains(text)).map(|(range, _)| range).collect()
}

/// Yields the range and the folded text of each run of text between markup, within `range`.
fn list_text_nodes(source: &str, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, String)> {
    let (html, mut offset) = (&source[range.clone()], 0);
    find_markup(html).into_iter().chain(std::iter::once(html.len()..html.len())).filter_map(move |markup| {
        let start = std::mem::replace(&mut offset, markup.end);
        let text = VisibleText::from_html(&html[start..markup.start], &[]).folded.trim().to_owned();
        (!text.is_empty()).then(|| (range.start + start..range.start + markup.start, text))
    })
}
