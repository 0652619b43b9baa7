//! OAuth over HTTP: metadata, the endpoints for clients, and the pages for users.

mod handler;
mod metadata;
mod page;
mod step;

pub use self::{
    page::render_relay,
    step::{Step, has_opaque_page_origin},
};
