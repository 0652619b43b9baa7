//! Reports what WordPress stored differently from what was sent, which it does without an error.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

use super::fields::{compute_digest, is_html_field};
use crate::{
    protocol::{Object, truncate_text},
    source::wordpress::values::{get_plain_text, get_text},
    transform::blocks::list_tags,
};

const MAX_REPORTED_TAG_COUNT: usize = 5;
/// The HTML elements that WordPress allows without `unfiltered_html`. Older versions allow a few less.
const ALLOWED_ELEMENTS: &str = "a abbr acronym address area article aside audio b bdo big blockquote br button caption \
    cite code col colgroup data dd del details dfn dialog div dl dt em fieldset figcaption figure font footer h1 h2 h3 \
    h4 h5 h6 header hgroup hr i img ins kbd label legend li main map mark menu meter nav object ol p pre progress q rb \
    rp rt rtc ruby s samp search section small span strike strong sub summary sup table tbody td textarea tfoot th \
    thead time title tr track tt u ul var video wbr";

/// An event handler, after any other attributes.
static EVENT_HANDLER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^(?:[^"']|"[^"]*"|'[^']*')*?[ \t\r\n](on[a-z]+)="#).expect("the pattern is valid"));

/// Returns the first element or attribute that WordPress removes when a user without `unfiltered_html` saves `html`.
pub fn find_restricted_markup(html: &str) -> Option<String> {
    let (allowed_elements, mut is_in_math): (HashSet<_>, _) = (ALLOWED_ELEMENTS.split(' ').collect(), false);
    list_tags(html).filter(|tag| !tag.starts_with("<!")).find_map(|tag| {
        let name = tag[1..].split([' ', '\t', '\r', '\n', '>']).next()?.trim_end_matches('/').to_ascii_lowercase();
        // Recent versions allow MathML.
        is_in_math = name == "math" || is_in_math && name != "/math";
        if is_in_math || name.starts_with('/') {
            return None;
        }
        if !allowed_elements.contains(&*name) {
            return Some(format!("<{}>", truncate_text(&name, 40)));
        }
        Some(format!("`{}` attribute", truncate_text(&EVENT_HANDLER.captures(tag)?[1], 40)))
    })
}

/// Identifies the tags of `html`, apart from their spelling.
pub fn compute_markup_digest(html: &str) -> String {
    compute_digest(&list_tags(html).map(normalize_tag).collect::<String>().into())
}

/// `markup_digest` is that of a content that was not sent, and so should not have changed.
pub fn describe_differences(sent: &Object, stored: &Object, markup_digest: Option<String>) -> Vec<String> {
    let is_filtered = markup_digest.is_some_and(|digest| digest != compute_markup_digest(get_text(&stored["content"])));
    let filter_warning = "WordPress also altered the markup of `content`, because this user lacks unfiltered_html. \
        Undo cannot restore it; the post's revisions may have it.";
    let describe_field = |(name, sent): (&String, &Value)| match stored.get(name).filter(|stored| *stored != sent)? {
        stored if is_html_field(name) => describe_html_difference(name, sent, stored),
        // The result has the date, converted to the site's time zone.
        _ if name == "date" => None,
        // Null deletes a custom field, which then has its default value.
        _ if sent.is_null() => None,
        stored if name == "slug" && percent_decode_str(get_text(stored)).decode_utf8_lossy() == get_text(sent) => None,
        stored => Some(format!(
            "WordPress stored `{name}` as {}, not {}.",
            truncate_text(&stored.to_string(), 200),
            truncate_text(&sent.to_string(), 200)
        )),
    };
    sent.iter().filter_map(describe_field).chain(is_filtered.then(|| filter_warning.into())).collect()
}

fn describe_html_difference(name: &str, sent: &Value, stored: &Value) -> Option<String> {
    let mut stored_counts = HashMap::<_, isize>::new();
    list_tags(get_text(stored)).for_each(|tag| *stored_counts.entry(normalize_tag(tag)).or_default() += 1);
    let is_missing = |tag: &&str| {
        let count = stored_counts.entry(normalize_tag(tag)).or_default();
        *count -= 1;
        *count < 0 && !tag.starts_with("</")
    };
    let missing_tags = list_tags(get_text(sent)).filter(is_missing).take(MAX_REPORTED_TAG_COUNT);
    match missing_tags.map(|tag| truncate_text(tag, 100)).collect::<Vec<_>>().join(" ") {
        tags if !tags.is_empty() => Some(format!("WordPress removed or altered this in `{name}`: {tags}")),
        _ => {
            (get_plain_text(sent) != get_plain_text(stored)).then(|| format!("WordPress altered the text of `{name}`."))
        }
    }
}

/// WordPress's filter rewrites the spacing, quotes and entities of the tags that it keeps.
fn normalize_tag(tag: &str) -> String {
    let tag = tag.replace("&amp;", "&").replace("&#038;", "&").replace(r"\u0026amp;", r"\u0026");
    tag.replace(|c: char| c.is_whitespace() || "\"'/\\;".contains(c), "").to_lowercase()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_removed_attribute_is_reported_and_a_respelled_tag_is_not() {
        let describe = |sent: &str, stored: &str| describe_html_difference("content", &json!(sent), &json!(stored));
        assert_eq!(describe("<img src='a?b&c'/>&", r#"<img src="a?b&amp;c" />&amp;"#), None);
        assert!(describe("<p onclick=a>b</p>", "<p>b</p>").unwrap().ends_with("<p onclick=a>"));
    }

    #[test]
    fn restricted_elements_and_event_handlers_are_found() {
        let allowed = "<!-- wp:a --><P title='a onb=c'><br/><math><mi>x</mi></math></p>";
        assert_eq!(find_restricted_markup(allowed), None);
        assert_eq!(find_restricted_markup(&format!("{allowed}<video><source src=a>")).unwrap(), "<source>");
        assert_eq!(find_restricted_markup("<a href='/' onclick=\"b()\">").unwrap(), "`onclick` attribute");
    }
}
