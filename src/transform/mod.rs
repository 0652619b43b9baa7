//! Pure data transformations: jq filters, HTML conversion, block editing and templates.

pub mod blocks;
mod buffer;
mod guard;
pub mod html;
mod jq;
mod limits;
pub mod projection;
mod template;

pub use jq::{Filter, FilterCompiler, FilterInput};
pub use limits::{TransformError, TransformLimits};
pub use template::Template;
