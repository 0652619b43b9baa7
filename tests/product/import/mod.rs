//! `mcpman init`. Its tests on a real WordPress are in tests/system.

mod fixtures;
mod openapi;
mod real_specs;
mod schemas;
mod sqlite;
mod untrusted;
mod update;
