//! The tools, resources and prompts that a server offers, and the interface of their handlers.

mod arguments;
mod context;
mod entry;
mod error;
mod handler;
mod input;
pub mod messages;
pub mod portable;
mod prompt;
mod registry;
mod resource;
mod schema;
pub mod search;
mod tool;
mod uri_template;

pub use self::{
    context::{CallState, CallerIdentity, ClientChannel, Context, ProgressReporter},
    entry::{Effect, Entry, EntryBuilder, EntryKind, Policy, UploadParam},
    error::{Error, ErrorKind, WriteOutcome},
    handler::{EntryOutput, Handler, HandlerFuture, NoArguments},
    input::Input,
    prompt::Prompt,
    registry::{Catalog, ToolHints, suggest_name},
    resource::Resource,
    schema::{DefinitionError, check_value},
    tool::Tool,
};
