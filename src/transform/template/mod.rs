//! The text of a prompt or resource, with its params filled in. A value is never read as a template itself.

mod environment;
mod instrument;
mod render;
#[cfg(test)]
mod tests;
mod validate;

pub use render::Template;
