//! The `sqlite` source: read-only queries on a database that another process may be writing.

mod call;
mod connection;
mod database;
mod dialect;
mod error;
mod file;
mod functions;
mod interrupt;
mod path;
mod source;
mod statement;
mod strategy;

pub use self::{database::Database, path::parse_path, source::open_source};
