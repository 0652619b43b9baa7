//! Converts the `markdown` or `html` of an edit to the markup that its destination can contain.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;
use serde_json::Value;

use super::{
    error::BlockError,
    inline::check_markdown_size,
    markdown::{convert_markdown, convert_menu_items},
    markup::{has_unfinished_markup, list_tags},
    parser::{Document, FREEFORM, iter_delimiters},
    serialize::{BLOCK_SEPARATOR, format_block},
};

/// Each parent, and the only block that it may contain.
#[rustfmt::skip]
const REQUIRED_CHILDREN: [(&str, &str); 6] = [
    ("list", "list-item"), ("list-item", "list"), ("columns", "column"), ("buttons", "button"), ("gallery", "image"),
    ("social-links", "social-link"),
];

/// How much of a text is parsed as Markdown, to tell what it is.
const SAMPLE_BYTES: usize = 32 << 10;

static DELIMITER_NEWLINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(<!-- wp:[^\n]*-->)\n|\n(<!-- /wp:)").expect("the pattern is valid"));

pub enum Fragment<'a> {
    Markdown(&'a str),
    Html(&'a str),
}

impl<'a> Fragment<'a> {
    pub fn select(markdown: &'a Option<String>, html: &'a Option<String>) -> Result<Self, BlockError> {
        match (markdown, html) {
            (Some(text), None) | (None, Some(text)) if text.trim().is_empty() => {
                Err(BlockError::InvalidEdit("the new text is empty; `delete` removes a block"))
            }
            (Some(markdown), None) => Ok(Self::Markdown(markdown)),
            (None, Some(html)) => Ok(Self::Html(html.trim_ascii())),
            _ => Err(BlockError::InvalidEdit("pass either `markdown` or `html`")),
        }
    }

    pub fn convert_for(self, document: &Document, parent_name: Option<&str>) -> Result<String, BlockError> {
        let markup = match (self, parent_name) {
            // One block would stop WordPress from adding the paragraph tags that a classic post omits.
            (Self::Markdown(markdown), _) if document.is_classic() => convert_markdown_to_html(markdown)?,
            (Self::Markdown(markdown), Some("navigation" | "navigation-submenu")) => convert_menu_items(markdown)?,
            (Self::Markdown(markdown), Some("list")) => convert_list_items(markdown)?,
            (Self::Markdown(markdown), _) => convert_markdown(markdown)?,
            (Self::Html(html), _) => {
                check_html(html)?;
                let needs_block = !document.is_classic() && Document::parse(html)?.is_classic();
                if needs_block { format_block("html", Value::Null, html) } else { html.into() }
            }
        };
        check_children(&Document::parse(&markup)?, parent_name)?;
        Ok(markup)
    }
}

/// Rejects HTML whose blocks are unbalanced, and Markdown that was passed as HTML.
pub fn check_html(html: &str) -> Result<(), BlockError> {
    let is_markdown_syntax = |event| {
        matches!(
            event,
            Event::Start(Tag::Heading { .. } | Tag::List(_) | Tag::Strong | Tag::Link { .. } | Tag::Image { .. })
                | Event::Start(Tag::CodeBlock(pulldown_cmark::CodeBlockKind::Fenced(_)))
        )
    };
    let sample = &html[..html.floor_char_boundary(SAMPLE_BYTES)];
    if list_tags(html).next().is_none() && Parser::new(sample).any(is_markdown_syntax) {
        return Err(BlockError::InvalidEdit(
            "that is Markdown, not HTML; pass it as `markdown`, or put it in <p> tags",
        ));
    }
    let is_complete = Document::parse(html)?.is_balanced && !has_unfinished_markup(html);
    if is_complete { Ok(()) } else { Err(BlockError::UnbalancedFragment) }
}

pub fn check_children(fragment: &Document, parent_name: Option<&str>) -> Result<(), BlockError> {
    for block in &fragment.blocks {
        match REQUIRED_CHILDREN.into_iter().find(|(parent, _)| Some(*parent) == parent_name) {
            Some((parent, child)) if block.name != child => {
                return Err(BlockError::WrongChild { parent, child });
            }
            None if matches!(block.name, "list-item" | "column" | "button" | "social-link") => {
                return Err(BlockError::InvalidEdit("that block is valid only inside its own kind of parent block"));
            }
            _ if block.name == FREEFORM && parent_name.is_some() => {
                return Err(BlockError::InvalidEdit("inside a block, all HTML must be in blocks of its own"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Returns HTML without block delimiters, for a classic post or a comment.
pub fn convert_markdown_to_html(markdown: &str) -> Result<String, BlockError> {
    let markup = convert_markdown(markdown)?;
    let markup = DELIMITER_NEWLINE.replace_all(&markup, "$1$2");
    let (mut html, mut offset) = (String::new(), 0);
    for delimiter in iter_delimiters(&markup) {
        html += &markup[offset..delimiter.range.start];
        offset = delimiter.range.end;
    }
    Ok(html + &markup[offset..])
}

/// Takes a list, or the text of one item.
fn convert_list_items(markdown: &str) -> Result<String, BlockError> {
    check_markdown_size(markdown)?;
    let is_paragraph = matches!(Parser::new(markdown).next(), Some(Event::Start(Tag::Paragraph)));
    let markup = convert_markdown(&format!("{}{markdown}", if is_paragraph { "- " } else { "" }))?;
    let document = Document::parse(&markup)?;
    let blocks = document.blocks.iter().flat_map(|block| match block.name {
        "list" => &block.children[..],
        _ => std::slice::from_ref(block),
    });
    Ok(blocks.map(|block| &markup[block.range.clone()]).collect::<Vec<_>>().join(BLOCK_SEPARATOR))
}
