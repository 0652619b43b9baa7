//! Read-only SQL sources. They share their tools, parameter binding, limits and result format.

mod builtin;
pub mod mysql;
mod operation;
pub mod postgres;
pub mod remote;
mod result;
pub mod sqlite;
