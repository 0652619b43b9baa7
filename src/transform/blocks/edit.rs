//! Applies a list of edits to a post's source: all of them, or none.

use std::{cell::OnceCell, ops::Range};

use serde::Deserialize;

use super::{
    error::BlockError,
    fragment::{Fragment, check_children},
    parser::{Block, Document},
    replace_text::TextIndex,
    serialize::{BLOCK_SEPARATOR, Splice},
};

/// Each `move`, and each `replace_text` with `all`, can produce far more than the size of its arguments.
const MAX_ADDED_BYTES: usize = 8 << 20;

/// Every path and every `find` refers to the source before any edit.
#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub enum Edit {
    ReplaceText {
        find: String,
        replace: String,
        #[serde(default)]
        all: bool,
    },
    /// With neither `before` nor `after`, it appends.
    Insert {
        before: Option<String>,
        after: Option<String>,
        markdown: Option<String>,
        html: Option<String>,
    },
    Replace {
        path: String,
        markdown: Option<String>,
        html: Option<String>,
    },
    Delete {
        path: String,
    },
    Move {
        path: String,
        before: Option<String>,
        after: Option<String>,
    },
}

impl Edit {
    pub fn uses_paths(&self) -> bool {
        !matches!(self, Self::ReplaceText { .. } | Self::Insert { before: None, after: None, .. })
    }
}

struct Editor<'a> {
    document: Document<'a>,
    /// The name of the block that displays the document, such as `navigation` for a menu.
    root_name: Option<&'a str>,
    text_index: OnceCell<TextIndex>,
}

/// Where new blocks go.
struct Position<'a> {
    offset: usize,
    parent_name: Option<&'a str>,
    /// What precedes and follows them.
    separators: [&'static str; 2],
}

/// Bytes outside the edited blocks never change. `root_name` names the block that displays the document, if any.
pub fn apply_edits(source: &str, edits: &[Edit], root_name: Option<&str>) -> Result<String, BlockError> {
    let editor = Editor { document: Document::parse(source)?, root_name, text_index: OnceCell::new() };
    let in_edit = |index, cause| BlockError::InEdit { index, cause: Box::new(cause) };
    let (mut splices, mut splice_bytes) = (Vec::new(), 0);
    for (index, edit) in edits.iter().enumerate() {
        let edit_splices = editor.build_splices(edit).map_err(|cause| in_edit(index, cause))?;
        splice_bytes += edit_splices.iter().map(|splice| size_of::<Splice>() + splice.text.len()).sum::<usize>();
        if splice_bytes > source.len() + MAX_ADDED_BYTES {
            return Err(in_edit(
                index,
                BlockError::InvalidEdit("the edits are too large together; make fewer at once"),
            ));
        }
        splices.extend(edit_splices.into_iter().map(|splice| (index, splice)));
    }
    splices.sort_by_key(|(_, splice)| (splice.range.start, splice.range.end));
    let (mut output, mut offset, mut other_index) = (String::with_capacity(source.len()), 0, 0);
    for (index, Splice { range, text }) in splices {
        if range.start < offset {
            return Err(in_edit(index, BlockError::Overlap { other_index }));
        }
        output.extend([&source[offset..range.start], &text]);
        (offset, other_index) = (range.end, index);
    }
    Ok(output + &source[offset..])
}

impl<'a> Editor<'a> {
    fn build_splices(&self, edit: &Edit) -> Result<Vec<Splice>, BlockError> {
        let create_deletion = |range: &Range<usize>| Splice { range: range.clone(), text: String::new() };
        match edit {
            Edit::ReplaceText { find, replace, all } => {
                self.text_index.get_or_init(|| TextIndex::new(&self.document)).replace_text(find, replace, *all)
            }
            _ if !self.document.is_balanced => Err(BlockError::UnbalancedDocument),
            Edit::Insert { before, after, markdown, html } => {
                let position = self.find_position(before, after)?;
                let text = Fragment::select(markdown, html)?.convert_for(&self.document, position.parent_name)?;
                Ok(vec![position.create_insertion(&text)])
            }
            Edit::Replace { path, markdown, html } => {
                let (block, parent_name) = self.find_block(path)?;
                let text = Fragment::select(markdown, html)?.convert_for(&self.document, parent_name)?;
                Ok(vec![Splice { range: block.range.clone(), text }])
            }
            Edit::Delete { path } => Ok(vec![create_deletion(&self.find_block(path)?.0.range)]),
            Edit::Move { before: None, after: None, .. } => Err(BlockError::InvalidEdit("pass `before` or `after`")),
            Edit::Move { path, before, after } => {
                let (range, position) = (&self.find_block(path)?.0.range, self.find_position(before, after)?);
                if range.start < position.offset && position.offset < range.end {
                    return Err(BlockError::InvalidEdit("a block cannot move into itself"));
                }
                let text = &self.document.source[range.clone()];
                check_children(&Document::parse(text)?, position.parent_name)?;
                Ok(vec![create_deletion(range), position.create_insertion(text)])
            }
        }
    }

    fn find_block(&self, path: &str) -> Result<(&Block<'a>, Option<&'a str>), BlockError> {
        let (block, parent) = self.document.find_block(path)?;
        Ok((block, parent.map(|parent| parent.name).or(self.root_name)))
    }

    fn find_position(&self, before: &Option<String>, after: &Option<String>) -> Result<Position<'a>, BlockError> {
        let (offset, parent_name, separators) = match (before, after) {
            (Some(path), None) => {
                self.find_block(path).map(|(block, parent)| (block.range.start, parent, ["", BLOCK_SEPARATOR]))?
            }
            (None, Some(path)) => {
                self.find_block(path).map(|(block, parent)| (block.range.end, parent, [BLOCK_SEPARATOR, ""]))?
            }
            (None, None) => (self.document.source.len(), self.root_name, [BLOCK_SEPARATOR, ""]),
            (Some(_), Some(_)) => return Err(BlockError::InvalidEdit("pass `before` or `after`, not both")),
        };
        Ok(Position { offset, parent_name, separators })
    }
}

impl Position<'_> {
    fn create_insertion(&self, text: &str) -> Splice {
        Splice { range: self.offset..self.offset, text: [self.separators[0], text, self.separators[1]].concat() }
    }
}
