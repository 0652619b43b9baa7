//! Finds scripts that a write adds. WordPress stores an editor's, and they act as whoever previews the draft.
//!
//! The patterns ignore context, such as comments and quotes, so that no difference between parsers can hide a script.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::{fields::is_html_field, plan::Step};
use crate::source::wordpress::values::get_text;

/// `base` redirects the page's own scripts, and SVG's `animate` and `set` can assign a `javascript:` URL. Block
/// attributes spell `<` as `\u003c`.
static SCRIPT_MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:<|\\u003c)(?:script|base|animate|set)\b|[\s/"'](?:on[a-z]{3,}|srcdoc)\s*="#)
        .expect("the pattern is valid")
});
/// Captures the part of a URL that can be its scheme.
static URL_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u:href|src|action|data)(?-u:\s)*=(?-u:\s)*["']?([^"'<>/?=]*)"#).expect("the pattern is valid")
});

pub fn adds_script(step: &Step) -> bool {
    let mut html_fields = step.new.iter().filter(|(name, _)| is_html_field(name));
    html_fields.any(|(name, new)| has_new_script(step.old.get(name).map_or("", get_text), get_text(new)))
}

/// A block that is unchanged may keep its script.
fn has_new_script(old: &str, new: &str) -> bool {
    let old_blocks: HashSet<_> = old.split("<!-- wp:").map(str::trim_end).collect();
    new.split("<!-- wp:").any(|block| !old_blocks.contains(block.trim_end()) && contains_script(block))
}

fn contains_script(html: &str) -> bool {
    // Browsers ignore whitespace in a scheme, and an entity can spell any of its letters.
    let can_be_javascript = |url: &str| {
        url.contains('&') || url.replace(|character| character <= ' ', "").to_lowercase().starts_with("javascript:")
    };
    SCRIPT_MARKUP.is_match(html) || URL_START.captures_iter(html).any(|captures| can_be_javascript(&captures[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_script_is_found_and_ordinary_markup_is_not() {
        for html in [
            "<SCRIPT src=//example.com></script>",
            "<img/onerror\n=a() src=x>",
            "<a title='>'onfocus=a()>",
            "<a href = ' java\tscript:a()'>",
            "<a href=j&#97;vascript:a()>",
            "<iframe srcdoc='&lt;script>'>",
            r#"<!-- wp:a {"label":"\u003cscript\u003e"} /-->"#,
        ] {
            assert!(has_new_script("", html), "{html}");
        }
        for html in [
            r#"<iframe src="https://example.com/map?a=1&amp;b=2"></iframe><a href="mailto:a@example.com">a</a>"#,
            r#"<pre><code>&lt;script> let one = 1;</code></pre><img src="data:image/png;base64,AA==">"#,
            "<section>JavaScript: the basics</section>",
        ] {
            assert!(!has_new_script("", html), "{html}");
        }
    }

    #[test]
    fn an_existing_script_counts_only_if_its_block_changes() {
        let old = "<!-- wp:paragraph --><p>teh</p><!-- /wp:paragraph --><!-- wp:html --><script>a()</script><!-- /wp:html -->";
        assert!(!has_new_script(old, &old.replace("teh", "the")));
        assert!(!has_new_script(old, &format!("{old}\n\n<!-- wp:separator /-->")));
        assert!(has_new_script(old, &old.replace("a()", "b()")));
    }
}
