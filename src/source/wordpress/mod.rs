//! The `wordpress` source: an HTTP source with WordPress's routing rules and failure modes, and built-in tools.

mod cache;
mod client;
mod collections;
mod dialect;
mod editing;
mod health;
mod parts;
mod reading;
mod routing;
mod settings;
mod source;
mod stray_output;
mod tool;
mod values;

pub use self::{
    collections::Collection,
    health::check_site_health,
    source::open_source,
    stray_output::{describe_foreign_response, measure_json},
};
