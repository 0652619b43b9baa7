//! The Redis or Valkey backend.

mod circuit_breaker;
pub mod client;
mod persistence;
mod rates;
pub mod records;
pub mod sessions;
