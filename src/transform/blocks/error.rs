//! Why block markup could not be read, converted or edited.

use std::fmt;

/// Displays as a clause that tells a model what to do.
#[derive(Debug, PartialEq)]
pub enum BlockError {
    TooDeep { max_depth: usize },
    UnbalancedDocument,
    UnbalancedFragment,
    UnknownPath(String),
    InvalidEdit(&'static str),
    UnsupportedMarkdown(&'static str),
    WrongChild { parent: &'static str, child: &'static str },
    NoMatch,
    AmbiguousMatch { match_count: usize },
    CrossesMarkup(String),
    Overlap { other_index: usize },
    InEdit { index: usize, cause: Box<Self> },
}

impl fmt::Display for BlockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooDeep { max_depth } => write!(f, "the text is nested deeper than {max_depth} levels"),
            Self::UnbalancedDocument => {
                f.write_str("the post's <!-- wp:… --> comments are unbalanced, so only replace_text can edit it")
            }
            Self::UnbalancedFragment => {
                f.write_str("the HTML has an unfinished tag, or a <!-- wp:NAME --> without its <!-- /wp:NAME -->")
            }
            Self::UnknownPath(path) => write!(f, "no block has the path {path:?}; get_blocks lists the paths"),
            Self::InvalidEdit(reason) => f.write_str(reason),
            Self::UnsupportedMarkdown(reason) => write!(f, "the Markdown cannot be converted: {reason}"),
            Self::WrongChild { parent, child } => write!(f, "a {parent} block can contain only {child} blocks"),
            Self::NoMatch => f.write_str(
                "`find` matches no text; try fewer words. It does not search tags, attributes or shortcodes",
            ),
            Self::AmbiguousMatch { match_count } => {
                write!(f, "`find` matches {match_count} times; add surrounding words, or pass `all`: true")
            }
            Self::CrossesMarkup(markup) => write!(
                f,
                "the changed text spans the markup `{markup}`; change each side separately, or `replace` the block"
            ),
            Self::Overlap { other_index } => {
                write!(f, "it overlaps edits[{other_index}]; every edit refers to the text before this call")
            }
            Self::InEdit { index, cause } => write!(f, "edits[{index}]: {cause}"),
        }
    }
}

impl std::error::Error for BlockError {}
