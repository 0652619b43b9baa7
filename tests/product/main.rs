//! Tests that go through the doors a user would use, and need nothing but Rust.

mod access;
mod api;
mod arguments;
mod cache;
mod clients;
mod commands;
mod configuration;
mod daemon;
mod declared;
mod docs;
mod fastcgi;
mod faults;
mod import;
mod input;
mod jwt;
mod oauth;
mod rest;
mod select;
mod sessions;
mod sqlite;
mod status;
mod stdio;
mod streams;
mod support;
mod upstream;
mod wordpress;
