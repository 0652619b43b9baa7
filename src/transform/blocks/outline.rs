//! A short description of each block, by which a model selects the one to edit.

use serde::Serialize;
use serde_json::Value;

use super::{
    attribute_text::find_label,
    error::BlockError,
    markup::{list_tags, strip_shortcodes},
    parser::{Block, Document},
};
use crate::{protocol::truncate_text, transform::html::convert_to_text};

const MAX_TEXT_BYTES: usize = 80;

#[derive(Serialize)]
pub struct OutlineEntry {
    pub path: String,
    pub name: String,
    pub text: String,
}

/// Lists every block, each before its children.
pub fn build_outline(source: &str) -> Result<Vec<OutlineEntry>, BlockError> {
    let mut entries = Vec::new();
    add_entries(source, &Document::parse(source)?.blocks, "", &mut entries);
    Ok(entries)
}

/// Returns the name and the source of the block at `path`.
pub fn get_block_source<'a>(source: &'a str, path: &str) -> Result<(&'a str, &'a str), BlockError> {
    let document = Document::parse(source)?;
    let (block, _) = document.find_block(path)?;
    Ok((block.name, &source[block.range.clone()]))
}

fn add_entries(source: &str, blocks: &[Block], path_prefix: &str, entries: &mut Vec<OutlineEntry>) {
    for (index, block) in blocks.iter().enumerate() {
        let path = format!("{path_prefix}{index}");
        let text = truncate_text(&describe_block(source, block), MAX_TEXT_BYTES).into_owned();
        entries.push(OutlineEntry { path: path.clone(), name: block.name.into(), text });
        add_entries(source, &block.children, &format!("{path}."), entries);
    }
}

/// Returns the block's own text. Without any, an image or the attributes identify the block.
fn describe_block(source: &str, block: &Block) -> String {
    let own_end = block.children.first().map_or(block.content.end, |child| child.range.start);
    let label = find_label(source, block).map(|(_, label)| label);
    let html = label.as_deref().unwrap_or(&source[block.content.start..own_end]);
    let text = convert_to_text(html).unwrap_or_else(|_| html.into());
    let image = list_tags(html).find_map(|tag| tag.strip_prefix("<img ")).unwrap_or_default();
    let attributes = &source[block.attributes.clone()];
    // A container's attributes are mostly styles. Its children identify it, or the name that a person gave it.
    let parsed = (!block.children.is_empty()).then(|| serde_json::from_str::<Value>(attributes).unwrap_or_default());
    let attributes =
        parsed.as_ref().map_or(attributes, |parsed| parsed["metadata"]["name"].as_str().unwrap_or_default());
    let candidates = [&strip_shortcodes(&text), &text, image, attributes];
    candidates.into_iter().find(|text| !text.is_empty()).unwrap_or_default().into()
}
