//! The text that a reader sees, with the source range of each character.
//!
//! WordPress curls quotes and joins dashes when it renders a post, so text is compared with such differences folded.

use std::ops::Range;

use super::markup::get_inline_element;

/// The longest entity name has 32 bytes.
const MAX_ENTITY_BYTES: usize = 40;

#[derive(Default)]
pub struct VisibleText {
    pub folded: String,
    /// One for each character of `folded`.
    pub ranges: Vec<Range<usize>>,
}

impl VisibleText {
    pub fn from_plain_text(text: &str) -> Self {
        let mut visible = Self::default();
        text.char_indices().for_each(|(index, c)| visible.push_character(c, index..index + c.len_utf8()));
        visible
    }

    /// `markup` is the result of `find_markup`.
    pub fn from_html(source: &str, markup: &[Range<usize>]) -> Self {
        let (mut visible, mut offset) = (Self::default(), 0);
        for range in markup {
            visible.push_text(&source[..range.start], offset);
            match get_inline_element(&source[range.clone()]) {
                None => visible.push_character(' ', range.clone()),
                Some("q") => visible.push_character('"', range.clone()),
                Some(_) => {}
            }
            offset = range.end;
        }
        visible.push_text(source, offset);
        visible
    }

    fn push_text(&mut self, source: &str, mut offset: usize) {
        while let Some(first) = source[offset..].chars().next() {
            let (character, length) = decode_entity(&source[offset..]).unwrap_or((first, first.len_utf8()));
            self.push_character(character, offset..offset + length);
            offset += length;
        }
    }

    fn push_character(&mut self, character: char, range: Range<usize>) {
        let character = match character {
            '‘' | '’' | '‚' | '′' => '\'',
            '“' | '”' | '„' | '″' | '«' | '»' => '"',
            '‐' | '‑' | '–' | '—' => '-',
            '×' => 'x',
            _ if character.is_whitespace() => ' ',
            _ => character,
        };
        let (merged_count, character) = match character {
            ' ' | '-' if self.folded.ends_with(character) => (1, character),
            '\'' | '`' if self.folded.ends_with(character) => (1, '"'),
            '.' if self.folded.ends_with("..") => (2, '…'),
            ')' if self.folded.ends_with("(tm") => (3, '™'),
            _ => (0, character),
        };
        // The merged characters are ASCII.
        self.folded.truncate(self.folded.len() - merged_count);
        let start =
            self.ranges.drain(self.ranges.len() - merged_count..).next().map_or(range.start, |first| first.start);
        self.folded.push(character);
        self.ranges.push(start..range.end);
    }
}

/// Returns the character and the length of the entity that starts `text`.
fn decode_entity(text: &str) -> Option<(char, usize)> {
    let rest = text.strip_prefix('&')?;
    let name_length = rest.bytes().take(MAX_ENTITY_BYTES).position(|byte| byte == b';')?;
    let code_point = match rest[..name_length].strip_prefix('#') {
        Some(number) => match number.strip_prefix(['x', 'X']) {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?,
            None => number.parse().ok()?,
        },
        None => html5ever::data::NAMED_ENTITIES.get(&rest[..=name_length])?.0,
    };
    Some((char::from_u32(code_point)?, name_length + 2))
}
