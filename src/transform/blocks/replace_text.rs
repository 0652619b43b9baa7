//! The `replace_text` edit. It changes only the words that differ, so the markup and spelling around them stay.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::{
    attribute_text::{find_label, find_repeated_text},
    error::BlockError,
    inline::check_markdown_size,
    markdown_text::{count_formatting, remove_escapes, split_markdown},
    markup::{find_code_elements, find_markup, get_inline_element},
    parser::Document,
    serialize::{Splice, escape_text, format_attribute_json},
    visible_text::VisibleText,
};

/// After this, the diff is coarser but still correct.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);
/// Without a limit, `all` could multiply the size of a post.
const MAX_GROWTH_BYTES: usize = 1 << 20;

/// HTML that can be searched: a post's source, or the label of a menu item.
struct SearchableHtml {
    source: String,
    markup: Vec<Range<usize>>,
    text: VisibleText,
}

/// The searchable text of a document.
pub struct TextIndex {
    body: SearchableHtml,
    /// Each with the range of its JSON string.
    labels: Vec<(Range<usize>, SearchableHtml)>,
    /// Ranges of `body` that a block's attributes repeat.
    repeated_text: Vec<Range<usize>>,
    /// Ranges of `body` in which the reading tools escape nothing.
    code: Vec<Range<usize>>,
    is_classic: bool,
}

struct Replacement {
    folded_find: String,
    hunks: Vec<Hunk>,
}

/// A difference between `find` and `replace`.
struct Hunk {
    /// Indexes of folded characters in `find`.
    characters: Range<usize>,
    text: String,
    is_new_word: bool,
}

impl TextIndex {
    pub fn new(document: &Document) -> Self {
        let (mut labels, mut repeated_text) = (Vec::new(), Vec::new());
        let mut pending: Vec<_> = document.blocks.iter().collect();
        while let Some(block) = pending.pop() {
            pending.extend(&block.children);
            labels.extend(find_label(document.source, block).map(|(range, label)| (range, SearchableHtml::new(label))));
            repeated_text.extend(find_repeated_text(document.source, block));
        }
        repeated_text.sort_by_key(|range| range.start);
        let body = SearchableHtml::new(document.source.into());
        let code = find_code_elements(&body.source, &body.markup);
        Self { body, labels, repeated_text, code, is_classic: document.is_classic() }
    }

    pub fn replace_text(&self, find: &str, replace: &str, replaces_all: bool) -> Result<Vec<Splice>, BlockError> {
        if find.trim().is_empty() {
            return Err(BlockError::InvalidEdit("`find` is empty"));
        }
        [find, replace].into_iter().try_for_each(check_markdown_size)?;
        let splices = self.interpret_markdown(find, replace, replaces_all)?;
        if splices.iter().any(|splice| is_within(&self.repeated_text, splice)) {
            let message = "a plugin's block has this text in its attributes too; `replace` the block, and change both";
            return Err(BlockError::InvalidEdit(message));
        }
        Ok(splices)
    }

    /// The reading tools show Markdown, so the arguments may have its emphasis, links and escapes.
    fn interpret_markdown(&self, find: &str, replace: &str, replaces_all: bool) -> Result<Vec<Splice>, BlockError> {
        let formatting_error = BlockError::InvalidEdit(
            "replace_text cannot change formatting or links; `replace` the block, or escape a literal * as \\*",
        );
        let line_error =
            BlockError::InvalidEdit("replace_text cannot add a line; use `insert`, or `replace` the block");
        let adds_line = replace.trim().lines().count() > find.trim().lines().count();
        match self.replace_plain_text(find, replace, replaces_all) {
            Err(BlockError::NoMatch) => {
                let ((find, old_markup), (replace, new_markup)) = (split_markdown(find), split_markdown(replace));
                match self.replace_plain_text(&find, &replace, replaces_all)? {
                    _ if adds_line => Err(line_error),
                    _ if old_markup != new_markup => Err(formatting_error),
                    splices => Ok(splices),
                }
            }
            Ok(splices) if splices.iter().all(|splice| is_within(&self.code, splice)) => Ok(splices),
            Ok(_) if count_formatting(replace) > count_formatting(find) => Err(formatting_error),
            // WordPress turns line breaks into tags only in a classic post.
            Ok(_) if adds_line && !self.is_classic => Err(line_error),
            Ok(_) if replace.contains('\\') && !find.contains('\\') => {
                self.replace_plain_text(find, &remove_escapes(replace), replaces_all)
            }
            result => result,
        }
    }

    fn replace_plain_text(&self, find: &str, replace: &str, replaces_all: bool) -> Result<Vec<Splice>, BlockError> {
        let replacement = Replacement::new(find, replace);
        let texts = self.labels.iter().map(|(_, label)| label).chain([&self.body]);
        match texts.map(|html| html.text.folded.matches(&replacement.folded_find).count()).sum() {
            _ if find.is_empty() => return Err(BlockError::NoMatch),
            0 => return Err(BlockError::NoMatch),
            match_count if match_count > 1 && !replaces_all => return Err(BlockError::AmbiguousMatch { match_count }),
            match_count
                if match_count * (replace.len() + size_of::<Splice>() * replacement.hunks.len()) > MAX_GROWTH_BYTES =>
            {
                return Err(BlockError::InvalidEdit("`find` matches too often for so long a `replace`"));
            }
            _ => {}
        }
        let mut splices = self.body.build_splices(&replacement)?;
        for (range, label) in &self.labels {
            let mut text = label.source.clone();
            for splice in label.build_splices(&replacement)?.into_iter().rev() {
                text.replace_range(splice.range, &splice.text);
            }
            if text != label.source {
                splices.push(Splice { range: range.clone(), text: format_attribute_json(&text.into()) });
            }
        }
        Ok(splices)
    }
}

/// `ranges` are sorted, and do not overlap.
fn is_within(ranges: &[Range<usize>], Splice { range, .. }: &Splice) -> bool {
    ranges.get(ranges.partition_point(|other| other.end < range.end)).is_some_and(|other| other.start <= range.start)
}

impl Replacement {
    fn new(find: &str, replace: &str) -> Self {
        let (old, new) = (VisibleText::from_plain_text(find), VisibleText::from_plain_text(replace));
        let (old_characters, new_characters) = (split_characters(find, &old), split_characters(replace, &new));
        let (old_words, new_words) = (group_words(&old_characters), group_words(&new_characters));
        let deadline = Some(Instant::now() + DIFF_TIMEOUT);
        let (mut hunks, mut start) = (Vec::new(), 0);
        for operation in capture_diff_slices_deadline(Algorithm::Myers, &old_words, &new_words, deadline) {
            let (removed, added) =
                (old_words[operation.old_range()].concat(), new_words[operation.new_range()].concat());
            if operation.tag() != DiffTag::Equal {
                // A word may be partly bold, as Korean words with a particle often are.
                let prefix_count = removed.iter().zip(&added).take_while(|(old, new)| old == new).count();
                let suffixes = removed[prefix_count..].iter().rev().zip(added[prefix_count..].iter().rev());
                let suffix_count = suffixes.take_while(|(old, new)| old == new).count();
                hunks.push(Hunk {
                    characters: start + prefix_count..start + removed.len() - suffix_count,
                    text: escape_text(&added[prefix_count..added.len() - suffix_count].concat()),
                    is_new_word: removed.is_empty(),
                });
            }
            start += removed.len();
        }
        Self { folded_find: old.folded, hunks }
    }
}

/// Returns the original spelling of each folded character.
fn split_characters<'a>(text: &'a str, visible: &VisibleText) -> Vec<&'a str> {
    visible.ranges.iter().map(|range| &text[range.clone()]).collect()
}

fn group_words<'a, 'b>(characters: &'b [&'a str]) -> Vec<&'b [&'a str]> {
    characters.chunk_by(|a, b| a.starts_with(char::is_alphanumeric) && b.starts_with(char::is_alphanumeric)).collect()
}

impl SearchableHtml {
    fn new(source: String) -> Self {
        let markup = find_markup(&source);
        Self { text: VisibleText::from_html(&source, &markup), markup, source }
    }

    fn build_splices(&self, replacement: &Replacement) -> Result<Vec<Splice>, BlockError> {
        let (mut splices, mut character_index, mut counted_bytes) = (Vec::new(), 0, 0);
        for (offset, matched) in self.text.folded.match_indices(&replacement.folded_find) {
            character_index += self.text.folded[counted_bytes..offset].chars().count();
            counted_bytes = offset;
            let ranges = &self.text.ranges[character_index..][..matched.chars().count()];
            for hunk in &replacement.hunks {
                let range = self.locate_hunk(hunk, ranges)?;
                // Classic posts may have an unescaped `<`, with which the new text could form a tag.
                let mut previous_bytes = self.source[..range.start].bytes().rev().take("<!--".len());
                if previous_bytes.find(|byte| !b"/!-".contains(byte)) == Some(b'<') {
                    return Err(BlockError::CrossesMarkup("<".into()));
                }
                splices.push(Splice { range, text: hunk.text.clone() });
            }
        }
        Ok(splices)
    }

    /// Returns the source range that `hunk` replaces. `ranges` are those of the matched characters.
    fn locate_hunk(&self, hunk: &Hunk, ranges: &[Range<usize>]) -> Result<Range<usize>, BlockError> {
        let Range { start, end } = hunk.characters;
        if start < end {
            return self.check_is_text(ranges[start].start..ranges[end - 1].end);
        }
        // A space in the match may stand for the boundary of a block, so an insertion needs text on one side.
        let offset = match start.checked_sub(1).map(|index| self.check_is_text(ranges[index].clone())) {
            Some(Ok(previous)) => self.skip_closing_tags(previous.end, hunk.is_new_word),
            Some(Err(error)) if start == ranges.len() => return Err(error),
            _ => self.skip_opening_tags(self.check_is_text(ranges[start].clone())?.start, hunk.is_new_word),
        };
        Ok(offset..offset)
    }

    fn check_is_text(&self, range: Range<usize>) -> Result<Range<usize>, BlockError> {
        let next_markup = self.markup.get(self.markup.partition_point(|markup| markup.end <= range.start));
        match next_markup.filter(|markup| markup.start < range.end) {
            None => Ok(range),
            Some(markup) => Err(BlockError::CrossesMarkup(self.source[markup.clone()].chars().take(60).collect())),
        }
    }

    /// A word that is added after a link or bold text is not part of it.
    fn skip_closing_tags(&self, mut offset: usize, is_new_word: bool) -> usize {
        for range in &self.markup[self.markup.partition_point(|range| range.start < offset)..] {
            let tag = &self.source[range.clone()];
            if !(is_new_word && range.start == offset && tag.starts_with("</") && get_inline_element(tag).is_some()) {
                break;
            }
            offset = range.end;
        }
        offset
    }

    fn skip_opening_tags(&self, mut offset: usize, is_new_word: bool) -> usize {
        for range in self.markup[..self.markup.partition_point(|range| range.end <= offset)].iter().rev() {
            let tag = &self.source[range.clone()];
            if !(is_new_word && range.end == offset && !tag.starts_with("</") && get_inline_element(tag).is_some()) {
                break;
            }
            offset = range.start;
        }
        offset
    }
}
