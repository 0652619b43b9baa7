//! Parses and validates the TOML configuration.

pub mod access;
pub mod auth;
pub mod credential;
mod document;
pub mod entry;
mod env_file;
mod include;
pub mod limits;
mod loader;
mod locate;
pub mod param;
pub mod prompt;
pub mod resource;
mod settings;
pub mod source;
mod storage;
pub mod tool;
mod variables;

pub(crate) use self::document::reject_keys;
pub use self::{
    document::{Document, SourceLocation, SourceSnippet, SpannedString, read_text_file},
    loader::Config,
    locate::{LaunchMode, is_local_test, locate_config},
    settings::{Discovery, ServerInfo, Settings, is_loopback},
    storage::{RedisAddress, Storage},
    variables::{Variables, get_environment_variable},
};
