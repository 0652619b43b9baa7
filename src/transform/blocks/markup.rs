//! Finds the tags, comments and shortcodes in a post's source. Unlike an HTML parser, it keeps their byte ranges.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use regex::Regex;

use super::parser::iter_delimiters;

#[rustfmt::skip]
const INLINE_ELEMENTS: [&str; 22] = [
    "a", "abbr", "b", "bdo", "cite", "code", "del", "em", "i", "ins", "kbd", "mark", "q", "s", "samp", "small", "span",
    "strong", "sub", "sup", "time", "u",
];
const CORE_SHORTCODES: [&str; 6] = ["audio", "caption", "embed", "gallery", "playlist", "video"];

/// A construct that is not closed extends to the end, as in a browser. That also keeps the search linear.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    // An embed's URL must equal the one in its block's attributes.
    let embed = r#"<div class="wp-block-embed__wrapper">[^<]*"#;
    let raw_text = r"(?i-u:<script\b).*?(?:(?i-u:</script>)|$)|(?i-u:<style\b).*?(?:(?i-u:</style>)|$)";
    let tag = r#"</?[a-zA-Z](?:=[ \t\n]*"[^"]*(?:"|$)|=[ \t\n]*'[^']*(?:'|$)|[^>])*(?:>|$)"#;
    Regex::new(&format!(r"(?s)<!--.*?(?:-->|$)|{embed}|{raw_text}|{tag}")).expect("the pattern is valid")
});
static SHORTCODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[(/?)([a-zA-Z][a-zA-Z0-9_-]*)( [^\[\]<]*)?/?\]").expect("the pattern is valid"));

/// Returns the ranges of `source` that are not text, in order.
pub fn find_markup(source: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = TAG.find_iter(source).map(|tag| tag.range()).chain(find_shortcodes(source)).collect();
    ranges.sort_by_key(|range| range.start);
    // A shortcode may be in an attribute's value.
    ranges.dedup_by(|next, previous| next.start < previous.end);
    ranges
}

/// Returns the ranges of the outermost `code` and `pre` elements. `markup` is the result of `find_markup`.
pub fn find_code_elements(source: &str, markup: &[Range<usize>]) -> Vec<Range<usize>> {
    let (mut elements, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for range in markup {
        match source[range.clone()].split([' ', '>']).next() {
            Some("<code" | "<pre") => (start, depth) = (if depth == 0 { range.end } else { start }, depth + 1),
            Some("</code" | "</pre") => {
                elements.extend((depth == 1).then_some(start..range.start));
                depth = depth.saturating_sub(1);
            }
            _ => {}
        }
    }
    elements
}

/// Only the site knows its shortcodes, so they are told from text such as `[sic]` by their form.
fn find_shortcodes(text: &str) -> Vec<Range<usize>> {
    let closing_tags = SHORTCODE.captures_iter(text).filter(|captures| !captures[1].is_empty());
    let closed_names: HashSet<_> = closing_tags.filter_map(|captures| Some(captures.get(2)?.as_str())).collect();
    let get_range = |captures: regex::Captures| {
        let (range, name) = (captures.get_match().range(), &captures[2]);
        let is_subscript = text[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric());
        let has_attribute = captures.get(3).is_some_and(|attributes| attributes.as_str().contains('='));
        let has_typical_name = name.contains('_') || CORE_SHORTCODES.contains(&name);
        (closed_names.contains(name) || !is_subscript && (has_attribute || has_typical_name)).then_some(range)
    };
    SHORTCODE.captures_iter(text).filter_map(get_range).collect()
}

/// Removes the shortcodes from plain text. A page builder leaves them in what the REST API returns.
pub fn strip_shortcodes(text: &str) -> String {
    let (mut words, mut offset) = (Vec::new(), 0);
    for range in find_shortcodes(text).into_iter().chain(std::iter::once(text.len()..text.len())) {
        words.extend(text[offset..range.start].split_ascii_whitespace());
        offset = range.end;
    }
    words.join(" ")
}

/// Yields each tag and comment.
pub fn list_tags(source: &str) -> impl Iterator<Item = &str> {
    TAG.find_iter(source).map(|tag| tag.as_str())
}

/// Whether `html` ends inside a tag, a comment, a script or a block's attributes, which would swallow what follows.
pub fn has_unfinished_markup(html: &str) -> bool {
    let extended = format!("{html}\n<!-- wp:next {{}} /-->");
    let last_starts = [
        TAG.find_iter(&extended).last().map(|tag| tag.start()),
        iter_delimiters(&extended).last().map(|last| last.range.start),
    ];
    last_starts != [Some(html.len() + 1); 2]
}

/// Returns the lowercase name of a tag that does not separate words.
pub fn get_inline_element(tag: &str) -> Option<&'static str> {
    let name = tag.strip_prefix('<')?.trim_start_matches('/').split([' ', '\t', '\n', '>', '/']).next()?;
    INLINE_ELEMENTS.into_iter().find(|element| element.eq_ignore_ascii_case(name))
}
