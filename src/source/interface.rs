//! The traits that a kind of source implements.

use std::sync::Arc;

use anyhow::Result;

use super::payload::OperationOutput;
use crate::{
    catalog::{Context, Effect, HandlerFuture, UploadParam},
    config::entry::{EntryConfig, OperationConfig},
    http_client::BlockingClient,
    journal::Preview,
    protocol::Object,
    transform::FilterCompiler,
};

/// One `[sources.NAME]` table, ready for use.
pub trait Source: Send + Sync {
    /// Validates the keys of a declared tool or resource, and prepares its calls.
    fn compile_operation(
        &self,
        entry: &EntryConfig,
        config: OperationConfig,
        filters: &mut FilterCompiler,
    ) -> Result<CompiledOperation>;

    /// The tools that the source provides without a declaration.
    fn list_builtin_tools(&self) -> Result<Vec<(EntryConfig, CompiledOperation)>> {
        Ok(Vec::new())
    }

    /// For `doctor`. Blocks, and returns a description. An error names the fix.
    fn check_health(&self) -> Result<String>;

    /// Whether the source says `writes = true`.
    fn allows_writes(&self) -> bool {
        false
    }

    /// Whether writes and restricted tools work only with the credential of a signed-in user.
    fn needs_sign_in(&self) -> bool {
        false
    }

    /// Identifies the upstream. If it changes, a confirmation that is still open no longer applies.
    fn get_address(&self) -> &str;

    /// For signing in, a client with the source's TLS settings.
    fn create_blocking_client(&self) -> Option<BlockingClient> {
        None
    }
}

/// What one tool, resource or prompt does when it is called.
pub trait Operation: Send + Sync {
    /// An operation that writes must commit `context`'s call control just before its first side effect.
    fn run(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput>;

    /// Describes what a write would change, and changes nothing. It precedes each `run`, and a pending change runs only
    /// if its summary and objects are still those that were reviewed. Return `Error::conflict` for a stale version.
    fn preview_change(self: Arc<Self>, _arguments: Arc<Object>, _context: Context) -> HandlerFuture<Option<Preview>> {
        Box::pin(std::future::ready(Ok(None)))
    }

    /// For a write whose file may come by an upload link.
    fn get_upload_param(&self) -> Option<UploadParam> {
        None
    }
}

pub struct CompiledOperation {
    pub operation: Arc<dyn Operation>,
    pub effect: Effect,
    pub is_idempotent_write: bool,
    /// Runs only as the inverse of a change.
    pub is_internal: bool,
}

impl CompiledOperation {
    pub fn new_read(operation: impl Operation + 'static) -> Self {
        Self { operation: Arc::new(operation), effect: Effect::Read, is_idempotent_write: false, is_internal: false }
    }
}
