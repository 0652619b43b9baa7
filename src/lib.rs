//! An MCP server for FastCGI, HTTP and stdio. Most people declare tools in TOML and run the `mcpman` command; this
//! API is for tools that need code.
//!
//! ```no_run
#![doc = include_str!("../examples/word_count.rs")]
//! ```

// A module imports only from those below it. The blank lines keep rustfmt from sorting them.
mod cli;

mod api;

mod import;

mod daemon;

mod transport;

mod endpoint;

mod server;

mod execution;

mod auth;

mod source;

mod transform;

mod catalog;

mod journal;

mod http_client;

mod store;

mod telemetry;

mod config;

mod runtime;

mod protocol;

pub use api::{Server, Transport};
pub use catalog::{Context, Error, ErrorKind, Input, NoArguments, Prompt, Resource, Tool};
#[doc(hidden)]
pub use cli::run as run_command_line;
pub use journal::{FieldChange, Inverse, ObjectChange, Preview};
pub use protocol::{
    client::Level,
    content::{Content, Contents, Output, Turn},
};
