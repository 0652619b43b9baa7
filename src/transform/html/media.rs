//! Finds the real URL of a link, image or embedded resource.

use super::dom::Node;

/// Lazy loaders put the URL in one of these, and a placeholder in `src`.
#[rustfmt::skip]
const LAZY_URL_ATTRIBUTES: [&str; 9] = [
    "data-src", "data-lazy-src", "data-original", "data-lazy", "data-lazyload", "data-orig-src", "data-echo",
    "data-cfsrc", "data-src-cmplz",
];
const LAZY_SRCSET_ATTRIBUTES: [&str; 2] = ["data-srcset", "data-lazy-srcset"];
const LAZY_BACKGROUND_ATTRIBUTES: [&str; 3] = ["data-bg", "data-background-image", "data-bg-image"];
/// These contain or run something, and locate nothing. A `data:` URL can also be megabytes long.
const INLINE_SCHEMES: [&str; 4] = ["about:", "blob:", "data:", "javascript:"];

fn is_usable_url(url: &&str) -> bool {
    let has_scheme = |scheme: &&str| url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    !url.is_empty() && !INLINE_SCHEMES.iter().any(has_scheme)
}

pub fn find_url<'a>(node: Node<'a>, attributes: &[&str]) -> Option<&'a str> {
    attributes.iter().filter_map(|name| node.get_attribute(name)).find(is_usable_url)
}

pub fn find_media_url(node: Node<'_>) -> Option<&str> {
    let find_in_srcset =
        |names: &[&str]| names.iter().filter_map(|name| node.get_attribute(name)).find_map(select_largest_candidate);
    find_url(node, &LAZY_URL_ATTRIBUTES)
        .or_else(|| find_in_srcset(&LAZY_SRCSET_ATTRIBUTES))
        .or_else(|| find_url(node, &["src", "data", "href"]))
        .or_else(|| find_in_srcset(&["srcset"]))
        .or_else(|| {
            let is_url = |param: &Node| matches!(param.get_attribute("name"), Some("movie" | "src" | "url"));
            node.iter_children_named(&["param"]).filter(is_url).find_map(|param| find_url(param, &["value"]))
        })
}

/// Page builders and WordPress's cover block show content images as backgrounds.
pub fn find_background_url(node: Node<'_>) -> Option<&str> {
    fn parse_css_url(css: &str) -> Option<&str> {
        let argument = css.split_once("url(")?.1.trim_start();
        match argument.chars().next().filter(|first| matches!(first, '"' | '\'')) {
            Some(quote) => argument[1..].split(quote).next(),
            None => argument.split(')').next().map(str::trim_end),
        }
    }
    let lazy_url = node.find_attribute(&LAZY_BACKGROUND_ATTRIBUTES).and_then(|value| {
        // Some themes put a color in `data-bg`.
        parse_css_url(value).or(value.contains('/').then_some(value))
    });
    lazy_url.or_else(|| parse_css_url(node.get_attribute("style")?.split_once("background")?.1)).filter(is_usable_url)
}

/// A URL may contain commas, so a candidate is split at whitespace first.
fn select_largest_candidate(mut srcset: &str) -> Option<&str> {
    let is_space = |c: char| c.is_ascii_whitespace();
    let candidates = std::iter::from_fn(|| {
        let candidate = srcset.trim_start_matches(|c| is_space(c) || c == ',');
        let (url, rest) = candidate.split_once(is_space).unwrap_or((candidate, ""));
        let descriptor;
        (descriptor, srcset) = if url.ends_with(',') { ("", rest) } else { rest.split_once(',').unwrap_or((rest, "")) };
        let size = descriptor.trim().trim_end_matches(['w', 'x']).parse().unwrap_or(1.0);
        (!url.is_empty()).then(|| (url.trim_end_matches(','), size))
    });
    let largest = candidates.filter(|(url, _)| is_usable_url(url)).max_by(|a, b| f64::total_cmp(&a.1, &b.1));
    largest.map(|(url, _)| url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_usable_srcset_candidate_is_selected() {
        for (srcset, expected) in [
            ("a.jpg 300w, b.jpg 1024w,c.jpg 768w", Some("b.jpg")),
            ("a.jpg, /w_2,h_3/b.jpg 1.5x", Some("/w_2,h_3/b.jpg")),
            ("data:image/gif;base64,R0lG 2x, a.jpg", Some("a.jpg")),
            (" , ", None),
        ] {
            assert_eq!(select_largest_candidate(srcset), expected);
        }
    }
}
