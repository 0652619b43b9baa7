//! WordPress's block markup: a lossless parser, outlines, edits, and conversion from Markdown.

mod attribute_text;
mod edit;
mod error;
mod fragment;
mod inline;
mod markdown;
mod markdown_text;
mod markup;
mod outline;
mod parser;
mod replace_text;
mod serialize;
#[cfg(test)]
mod tests;
mod visible_text;

pub use self::{
    edit::{Edit, apply_edits},
    fragment::{check_html, convert_markdown_to_html},
    markdown::convert_markdown,
    markup::{list_tags, strip_shortcodes},
    outline::{build_outline, get_block_source},
};
