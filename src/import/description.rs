//! Turns an API's description, which may be HTML or Markdown, into one line of text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::writer::sanitize_line;
use crate::{protocol::truncate_text, transform::html::convert_to_text};

/// Matches each `<`, and captures the name of an HTML element. Anything else, such as `<owner>`, is text.
static TAG_START: LazyLock<Regex> = LazyLock::new(|| {
    let names = "a|b|blockquote|br|code|details|div|em|h[1-6]|hr|i|img|li|ol|p|pre|small|span|strong|summary|table|\
        tbody|td|th|thead|tr|tt|ul";
    Regex::new(&format!(r"<(/?(?:{names})(?:/?>|[ \n][^<>]*>))?")).expect("the pattern is valid")
});

pub fn convert_description(text: &str, max_bytes: usize) -> String {
    // Markup takes space that the text will not.
    let text = truncate_text(text, 4 * max_bytes);
    // Markdown shows a tag between backticks as text.
    let is_element = |tag: &Captures| tag.get(1).is_some_and(|name| !text[..name.start() - 1].ends_with('`'));
    if !text.contains('<') || !TAG_START.captures_iter(&text).any(|tag| is_element(&tag)) {
        return sanitize_line(&text, max_bytes);
    }
    let html = TAG_START.replace_all(&text, |tag: &Captures| match is_element(tag) {
        true => tag[0].to_owned(),
        false => tag[0].replace('<', "&lt;"),
    });
    sanitize_line(convert_to_text(&html).as_deref().unwrap_or(&text), max_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_become_text_and_placeholders_stay() {
        let html = "<p>Use <a href=\"/x\">repos/<owner></a> &amp; `<br>`.</p>\n<p>a < b</p>";
        assert_eq!(convert_description(html, 100), "Use repos/<owner> & `<br>`. a < b");
        assert_eq!(convert_description("List<Item> &amp;", 100), "List<Item> &amp;");
    }
}
