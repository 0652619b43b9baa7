//! The `read` group of built-in tools.

mod definitions;
mod lists;
mod names;
mod posts;
mod search;

pub use self::definitions::list_reading_tools;
