//! The FastCGI responder, and a minimal client.

mod assembler;
mod cgi;
pub mod client;
mod connection;
mod record;

pub use self::connection::{delay_to_coalesce_reads, serve_connection};
