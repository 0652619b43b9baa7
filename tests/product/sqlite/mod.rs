//! The `sqlite` source.

mod application;
mod fixture;
mod functions;
mod paths;
mod queries;
mod results;
