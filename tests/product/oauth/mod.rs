//! The built-in authorization server. The system tests add the official clients, a browser and real WordPress.

pub mod client;
mod consent;
mod tokens;
mod upgrade;
mod wordpress;
