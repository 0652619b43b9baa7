//! Parses the block grammar into byte ranges of the source, so that an edit can leave every other byte as it is.

use std::ops::Range;

use super::error::BlockError;

/// Outlines and `Drop` recurse once per level.
pub const MAX_DEPTH: usize = 100;
/// The name of top-level text outside any block, such as a whole classic post.
pub const FREEFORM: &str = "freeform";

#[derive(Debug)]
pub struct Block<'a> {
    /// Without the `core/` namespace.
    pub name: &'a str,
    /// The JSON object in the opening delimiter. Empty if there is none.
    pub attributes: Range<usize>,
    /// Includes the delimiters.
    pub range: Range<usize>,
    pub content: Range<usize>,
    pub children: Vec<Block<'a>>,
}

#[derive(Debug)]
pub struct Document<'a> {
    pub source: &'a str,
    pub blocks: Vec<Block<'a>>,
    /// False if a delimiter has no counterpart of the same name.
    pub is_balanced: bool,
}

#[derive(PartialEq)]
enum DelimiterKind {
    Opening,
    Closing,
    Void,
}

pub struct Delimiter<'a> {
    kind: DelimiterKind,
    name: &'a str,
    attributes: Range<usize>,
    pub range: Range<usize>,
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a str) -> Result<Self, BlockError> {
        let mut document = Self { source, blocks: Vec::new(), is_balanced: true };
        let mut open_blocks: Vec<Block> = Vec::new();
        for Delimiter { kind, name, attributes, range } in iter_delimiters(source) {
            if kind == DelimiterKind::Closing {
                // As in WordPress, this closes the innermost block whatever its name, and a stray one ends parsing.
                let Some(mut block) = open_blocks.pop() else {
                    document.is_balanced = false;
                    break;
                };
                document.is_balanced &= block.name == name;
                (block.content.end, block.range.end) = (range.start, range.end);
                document.add_block(block, &mut open_blocks);
                continue;
            }
            if open_blocks.len() == MAX_DEPTH {
                return Err(BlockError::TooDeep { max_depth: MAX_DEPTH });
            }
            let block = Block { name, attributes, content: range.end..range.end, range, children: Vec::new() };
            match kind {
                DelimiterKind::Void => document.add_block(block, &mut open_blocks),
                _ => open_blocks.push(block),
            }
        }
        while let Some(mut block) = open_blocks.pop() {
            (block.content.end, block.range.end, document.is_balanced) = (source.len(), source.len(), false);
            document.add_block(block, &mut open_blocks);
        }
        document.add_freeform_until(source.len());
        Ok(document)
    }

    fn add_block(&mut self, block: Block<'a>, open_blocks: &mut [Block<'a>]) {
        match open_blocks.last_mut() {
            Some(parent) => parent.children.push(block),
            None => {
                self.add_freeform_until(block.range.start);
                self.blocks.push(block);
            }
        }
    }

    fn add_freeform_until(&mut self, end: usize) {
        let text = self.source[self.blocks.last().map_or(0, |block| block.range.end)..end].trim_ascii_start();
        let range = end - text.len()..end - text.len() + text.trim_ascii_end().len();
        if !range.is_empty() {
            let (attributes, content) = (0..0, range.clone());
            self.blocks.push(Block { name: FREEFORM, attributes, content, range, children: Vec::new() });
        }
    }

    /// Whether the source has text but no blocks.
    pub fn is_classic(&self) -> bool {
        matches!(&self.blocks[..], [block] if block.name == FREEFORM)
    }

    /// Returns the block at a path such as `2.0`, and its parent.
    pub fn find_block(&self, path: &str) -> Result<(&Block<'a>, Option<&Block<'a>>), BlockError> {
        let mut found: Option<(&Block, Option<&Block>)> = None;
        for index in path.split('.') {
            let parent = found.map(|(block, _)| block);
            let siblings = parent.map_or(&self.blocks, |parent| &parent.children);
            found = index.parse().ok().and_then(|index: usize| Some((siblings.get(index)?, parent)));
            if found.is_none() {
                break;
            }
        }
        found.ok_or_else(|| BlockError::UnknownPath(path.chars().take(40).collect()))
    }
}

/// Yields each `<!-- wp:name {…} -->`, `<!-- /wp:name -->` and `<!-- wp:name {…} /-->`.
pub fn iter_delimiters(source: &str) -> impl Iterator<Item = Delimiter<'_>> {
    let (mut offset, mut has_attribute_end) = (0, true);
    std::iter::from_fn(move || {
        loop {
            let start = offset + source[offset..].find("<!--")?;
            offset = start + 4;
            if let Some(delimiter) = parse_delimiter(source, start, &mut has_attribute_end) {
                offset = delimiter.range.end;
                return Some(delimiter);
            }
        }
    })
}

/// `has_attribute_end` records a failed search for the end of attributes, so that parsing takes linear time.
fn parse_delimiter<'a>(source: &'a str, start: usize, has_attribute_end: &mut bool) -> Option<Delimiter<'a>> {
    let rest = skip_required_whitespace(&source[start + 4..])?;
    let (is_closing, rest) = rest.strip_prefix('/').map_or((false, rest), |rest| (true, rest));
    let rest = rest.strip_prefix("wp:")?;
    let name_length = rest.bytes().take_while(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'/')).count();
    let (name, rest) = rest.split_at(name_length);
    if name.matches('/').count() > 1 || !name.split('/').all(|part| part.starts_with(|c: char| c.is_ascii_lowercase()))
    {
        return None;
    }
    let mut rest = skip_required_whitespace(rest)?;
    let mut attributes = 0..0;
    if rest.starts_with('{') && *has_attribute_end {
        let length = measure_attributes(rest);
        *has_attribute_end = length.is_some();
        let attributes_start = source.len() - rest.len();
        attributes = attributes_start..attributes_start + length?;
        rest = source[attributes.end..].trim_ascii_start();
    }
    let (kind, rest) = match rest.strip_prefix('/') {
        Some(rest) => (DelimiterKind::Void, rest),
        None if is_closing => (DelimiterKind::Closing, rest),
        None => (DelimiterKind::Opening, rest),
    };
    let range = start..source.len() - rest.strip_prefix("-->")?.len();
    Some(Delimiter { kind, name: name.strip_prefix("core/").unwrap_or(name), attributes, range })
}

/// The attributes end at the first `}` that whitespace and the end of a comment follow.
fn measure_attributes(text: &str) -> Option<usize> {
    text.match_indices("-->").find_map(|(index, _)| {
        let before = text[..index].strip_suffix('/').unwrap_or(&text[..index]);
        let json = before.trim_ascii_end();
        (json.len() < before.len() && json.ends_with('}')).then_some(json.len())
    })
}

fn skip_required_whitespace(text: &str) -> Option<&str> {
    Some(text.trim_ascii_start()).filter(|rest| rest.len() < text.len())
}
