//! `/mcp/changes`: the pages on which a person approves, rejects and undoes changes.

mod handler;
mod request;
mod sign_in;
mod view;
