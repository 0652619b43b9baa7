//! The `postgres` source.
//!
//! It uses `postgres-protocol`, the codec and authentication of `tokio-postgres`. That client cannot request the text
//! form of a prepared statement's values, which is the only one that every type has, or limit the size of a row.

mod arrays;
mod connection;
mod dialect;
mod login;
mod stream;
mod values;

pub use self::connection::PostgresConnection;
