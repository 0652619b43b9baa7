//! Lexical search over the tools, for catalogs that are too large to list.

mod hit;
mod index;
mod query;
mod synonyms;
mod terms;
mod tools;

pub use self::{
    hit::format_hits,
    index::SearchIndex,
    tools::{DiscoveryTool, describe_tool},
};
