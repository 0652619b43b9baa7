//! How a browser displays each element.

use super::dom::Node;

const HIDDEN_ELEMENTS: [&str; 7] = ["noembed", "noframes", "rp", "script", "style", "template", "title"];
#[rustfmt::skip]
pub const BLOCK_ELEMENTS: [&str; 38] = [
    "address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "dialog", "div", "dl", "dt",
    "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hgroup", "hr",
    "legend", "li", "main", "menu", "nav", "ol", "p", "pre", "section", "summary", "table", "ul",
];
/// Inline boxes, whose text is separate from the adjacent text even without whitespace.
pub const BOX_ELEMENTS: [&str; 9] = ["button", "desc", "label", "option", "td", "text", "textarea", "th", "tspan"];
pub const MEDIA_ELEMENTS: [&str; 9] =
    ["area", "audio", "embed", "iframe", "image", "img", "object", "picture", "video"];

pub fn is_hidden(node: Node) -> bool {
    // KaTeX repeats its MathML as positioned spans, whose text is meaningless without the stylesheet.
    HIDDEN_ELEMENTS.contains(&node.get_name()) || node.iter_classes().any(|class| class == "katex-html")
}

/// Returns the delimiters of a strikethrough, superscript or subscript, whether by tag or by inline style.
pub fn get_style_delimiters(node: Node, is_markdown: bool) -> Option<(&'static str, &'static str)> {
    let (name, style) = (node.get_name(), node.get_attribute("style").unwrap_or_default());
    let alignment = style.split_once("vertical-align:").map_or("", |(_, value)| value.trim_start());
    if matches!(name, "del" | "s" | "strike") || style.contains("line-through") {
        Some(("~~", "~~"))
    } else if name == "sup" || alignment.starts_with("super") {
        Some(if is_markdown { ("<sup>", "</sup>") } else { ("^(", ")") })
    } else if name == "sub" || alignment.starts_with("sub") {
        Some(if is_markdown { ("<sub>", "</sub>") } else { ("_(", ")") })
    } else {
        None
    }
}

/// Returns what an `input`, `meter` or `progress` element displays.
pub fn get_control_text(node: Node) -> Option<String> {
    let input_type = node.get_attribute("type").unwrap_or_default().to_ascii_lowercase();
    match (input_type.as_str(), node.find_attribute(&["value"]), node.find_attribute(&["max"])) {
        ("hidden" | "password", ..) => None,
        ("checkbox" | "radio", ..) => Some(if node.get_attribute("checked").is_some() { "☑" } else { "☐" }.into()),
        (_, Some(value), Some(max)) if node.get_name() != "input" => Some(format!("{value}/{max}")),
        (_, value, _) => value.map(Into::into),
    }
}
