//! The `drafts` and `publish` groups of built-in tools.
//!
//! A tool that writes only builds a `Plan`. `preview` shows it, `apply` carries it out, and `undo` reverses it.

mod apply;
mod comments;
mod conflict;
mod definitions;
mod download;
mod drafts;
mod dropped;
mod edit_post;
mod fields;
mod listing;
mod media;
mod operation;
mod plan;
mod post;
mod preview;
mod schedule;
mod scripts;
mod side_effects;
mod sources;
mod terms;
mod undo;
mod update_posts;
mod usage;

pub use self::definitions::list_editing_tools;
