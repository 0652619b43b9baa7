//! Converts between bytes on a connection and requests and responses.

pub mod fastcgi;
pub mod http;
mod socket;
pub mod stdio;

pub use socket::{Socket, register_descriptor};
