//! Tools.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    context::Context,
    entry::{Effect, Entry, EntryBuilder, EntryKind},
    error::Error,
    handler::{EntryOutput, HandlerWithPreview, erase_types, wrap_closure},
    portable,
    schema::{DefinitionError, compile_schema},
};
use crate::{
    config::limits::PositiveDuration,
    journal::Preview,
    protocol::{content::Output, mirror::MirroredArgument},
};

/// A tool. It is read-only unless marked with [`Tool::writes`] or [`Tool::destructive`].
pub struct Tool(pub(crate) EntryBuilder);

impl Tool {
    /// A tool whose input schema comes from the type of its handler's first parameter.
    pub fn new<A, O, F>(
        name: &str,
        description: &str,
        handler: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Into<Output>,
        F: Future<Output = Result<O, Error>> + Send + 'static,
    {
        Self::with_schema(name, description, portable::generate_schema::<A>(), handler)
    }

    /// A tool that publishes `schema` as written. The handler may take a `serde_json::Value`.
    pub fn with_schema<A, O, F>(
        name: &str,
        description: &str,
        schema: Value,
        handler: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        O: Into<Output>,
        F: Future<Output = Result<O, Error>> + Send + 'static,
    {
        let handler = wrap_closure(handler, |output: O| EntryOutput::Tool(output.into()));
        Self(EntryBuilder::new(name, description, schema, handler))
    }

    pub fn title(mut self, title: &str) -> Self {
        self.0.set_listing_field("title", title);
        self
    }

    /// Publishes `schema`, and fails any call whose output does not fit it.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.0.set_listing_field("outputSchema", schema);
        self
    }

    /// Adds MCP hints such as `idempotentHint`. `readOnlyHint` and `destructiveHint` derive from the effect.
    pub fn annotations(mut self, annotations: Value) -> Self {
        self.0.set_listing_field("annotations", annotations);
        self
    }

    /// Only callers who may write see it. Once started, it runs to its end even if the client disconnects.
    pub fn writes(mut self) -> Self {
        self.0.policy.effect = Effect::Write;
        self
    }

    /// Like [`Tool::writes`], and the user confirms each call first.
    pub fn destructive(mut self) -> Self {
        self.0.policy.effect = Effect::Destructive { needs_confirmation: true };
        self
    }

    /// For a tool that writes: describes what a call would change. It must change nothing, and runs before each call.
    pub fn preview<A, F>(mut self, preview: impl Fn(A, Context) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<Preview, Error>> + Send + 'static,
    {
        self.0.handler = Arc::new(HandlerWithPreview { handler: self.0.handler, preview: erase_types(preview, Some) });
        self.0.policy.is_always_recorded = true;
        self
    }

    /// Hides the tool from clients, so that it runs only as the [`Inverse`](crate::Inverse) of a change.
    pub fn internal(mut self) -> Self {
        self.0.policy.is_internal = true;
        self
    }

    /// Replaces the server's time limit for each run of the handler.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.policy.timeout = Some(PositiveDuration(timeout.min(PositiveDuration::MAX)));
        self
    }

    /// Shows the tool only to the owner, to callers who may write, and to tokens whose `--tools` list its name.
    pub fn restricted(mut self) -> Self {
        self.0.policy.is_restricted = true;
        self
    }

    /// Keeps this argument's value out of the log and the journal.
    pub fn secret(mut self, argument: &str) -> Self {
        self.0.policy.secret_arguments.push(argument.into());
        self
    }

    pub(crate) fn into_entry(self) -> Result<Entry, DefinitionError> {
        let Self(builder) = self;
        if !portable::is_portable_name(&builder.name) {
            return Err("a tool's name must be 1 to 64 letters, digits, _ or -".into());
        }
        let output_schema = builder.listing.get("outputSchema");
        if output_schema.is_some_and(|schema| schema["type"] != "object") {
            return Err("an output schema must have type \"object\"; a list arrives as {\"items\": […]}".into());
        }
        let output_validator = output_schema.map(compile_schema).transpose()?;
        let mirrored_arguments = MirroredArgument::find_all(&builder.schema)?;
        let effect = builder.policy.effect;
        let mut entry = builder.build(EntryKind::Tool, |listing, arguments| {
            let mut hints = listing.shift_remove("annotations").filter(Value::is_object).unwrap_or(json!({}));
            hints["readOnlyHint"] = (effect == Effect::Read).into();
            if effect != Effect::Read {
                hints["destructiveHint"] = (effect != Effect::Write).into();
            }
            let schema = listing.shift_remove("inputSchema").unwrap_or_else(|| arguments.schema.clone());
            listing.extend([("inputSchema".into(), schema), ("annotations".into(), hints)]);
        })?;
        (entry.output_validator, entry.mirrored_arguments) = (output_validator, mirrored_arguments);
        Ok(entry)
    }
}
