//! Generates a configuration from a WordPress route index, an OpenAPI spec or a database.

mod base_url;
pub mod database_server;
mod description;
mod fetch;
mod generated_config;
pub mod generated_file;
mod names;
pub mod openapi;
mod outline;
mod pattern;
mod reference;
mod schema;
pub mod sqlite;
mod tool;
pub mod wordpress;
mod writer;

pub use self::{base_url::parse_base_url, generated_config::GeneratedConfig, outline::ConfigOutline};
