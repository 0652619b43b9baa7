//! Parses Markdown into a tree, and renders its inline content as the block editor's rich text.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

use super::{
    error::BlockError,
    markup::get_inline_element,
    parser::MAX_DEPTH,
    serialize::{escape_attribute, escape_text},
};

/// A `Start` event with the nodes up to its end, or any other event.
pub struct Node<'a> {
    pub event: Event<'a>,
    pub children: Box<[Node<'a>]>,
}

/// A megabyte of prose has about 50,000.
const MAX_SYNTAX_CHARACTER_COUNT: usize = 150_000;

/// Parsing takes up to 400 bytes of memory for each character that may be syntax, so their number is limited.
pub fn check_markdown_size(markdown: &str) -> Result<(), BlockError> {
    match markdown.bytes().filter(|byte| b"\n\r!&*+-<>[\\]_`|~".contains(byte)).nth(MAX_SYNTAX_CHARACTER_COUNT) {
        Some(_) => Err(BlockError::InvalidEdit("the text is too long for one call; add it in parts with edit_post")),
        None => Ok(()),
    }
}

pub fn parse_markdown(markdown: &str) -> Result<Vec<Node<'_>>, BlockError> {
    check_markdown_size(markdown)?;
    let (mut nodes, mut ancestors) = (Vec::new(), Vec::new());
    for event in
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_FOOTNOTES)
    {
        match event {
            // WordPress keeps footnotes outside the content.
            Event::Start(Tag::FootnoteDefinition(_)) => {
                return Err(BlockError::UnsupportedMarkdown("write its footnotes as links, or as a numbered list"));
            }
            Event::Start(_) if ancestors.len() == MAX_DEPTH => {
                return Err(BlockError::TooDeep { max_depth: MAX_DEPTH });
            }
            Event::Start(_) => ancestors.push((event, std::mem::take(&mut nodes))),
            Event::End(_) => {
                let (event, siblings) = ancestors.pop().expect("the parser's events are balanced");
                let children = std::mem::replace(&mut nodes, siblings).into_boxed_slice();
                nodes.push(Node { event, children });
            }
            _ => nodes.push(Node { event, children: Box::default() }),
        }
    }
    Ok(nodes)
}

impl Node<'_> {
    pub fn is_inline(&self) -> bool {
        match &self.event {
            Event::Start(tag) => {
                matches!(tag, Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::Link { .. } | Tag::Image { .. })
            }
            event => !matches!(event, Event::Rule),
        }
    }
}

pub fn collect_text(nodes: &[Node]) -> String {
    let get_text = |node: &Node| match &node.event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => text.to_string(),
        Event::SoftBreak | Event::HardBreak => " ".into(),
        _ => collect_text(&node.children),
    };
    nodes.iter().map(get_text).collect()
}

/// The bracket is escaped because WordPress runs shortcodes inside code too.
pub fn escape_code(code: &str) -> String {
    escape_text(code).replace('[', "&#91;")
}

pub fn format_image(url: &str, alt_text: &[Node]) -> String {
    format!(r#"<img src="{}" alt="{}""#, escape_attribute(url), escape_attribute(&collect_text(alt_text)))
}

pub fn render_inline(nodes: &[Node]) -> Result<String, BlockError> {
    let (mut html, mut open_elements) = (String::new(), Vec::new());
    let unbalanced_error = BlockError::UnsupportedMarkdown("an inline HTML tag is unbalanced; close it, or write \\<");
    for Node { event, children } in nodes {
        let wrap_children = |name| render_inline(children).map(|inner| format!("<{name}>{inner}</{name}>"));
        html += &match event {
            Event::Text(text) => escape_text(text),
            // The editor escapes brackets only in a code block, so this departs from it only for a possible shortcode.
            Event::Code(code) if code.split('[').skip(1).any(|rest| rest.starts_with(char::is_alphabetic)) => {
                format!("<code>{}</code>", escape_code(code))
            }
            Event::Code(code) => format!("<code>{}</code>", escape_text(code)),
            Event::SoftBreak => " ".into(),
            Event::HardBreak => "<br>".into(),
            Event::InlineHtml(tag) if matches!(&**tag, "<br>" | "<br/>" | "<br />") => "<br>".into(),
            // WordPress finds a block's delimiter even in an attribute.
            Event::InlineHtml(tag) if tag.contains("<!--") => escape_text(tag),
            Event::InlineHtml(tag) if tag.starts_with("<img ") => tag.to_string(),
            Event::InlineHtml(tag) => match get_inline_element(tag) {
                // Such as the `<String>` of `Vec<String>`, which a browser would hide.
                None => escape_text(tag),
                Some(name) if !tag.starts_with("</") => {
                    open_elements.push(name);
                    tag.to_string()
                }
                name if open_elements.pop() == name => tag.to_string(),
                _ => return Err(unbalanced_error),
            },
            Event::Start(Tag::Emphasis) => wrap_children("em")?,
            Event::Start(Tag::Strong) => wrap_children("strong")?,
            Event::Start(Tag::Strikethrough) => wrap_children("s")?,
            Event::Start(Tag::Image { dest_url, title, .. }) => {
                format_image(dest_url, children) + &format_title(title) + ">"
            }
            Event::Start(Tag::Link { link_type, dest_url, title, .. }) => {
                let scheme = if *link_type == LinkType::Email { "mailto:" } else { "" };
                let (url, title, label) = (escape_attribute(dest_url), format_title(title), render_inline(children)?);
                format!(r#"<a href="{scheme}{url}"{title}>{label}</a>"#)
            }
            _ => return Err(BlockError::UnsupportedMarkdown("it has a block where only text can be")),
        };
    }
    if open_elements.is_empty() { Ok(html) } else { Err(unbalanced_error) }
}

fn format_title(title: &str) -> String {
    if title.is_empty() { String::new() } else { format!(r#" title="{}""#, escape_attribute(title)) }
}
