//! Prompts.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    context::Context,
    entry::{Entry, EntryBuilder, EntryKind},
    error::Error,
    handler::{EntryOutput, wrap_closure},
    portable,
    schema::DefinitionError,
};
use crate::protocol::content::Turn;

/// A prompt that a user can pick in their client.
pub struct Prompt(pub(crate) EntryBuilder);

impl Prompt {
    /// Its arguments come from the type of its handler's first parameter.
    pub fn new<A, F>(name: &str, description: &str, handler: impl Fn(A, Context) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<Vec<Turn>, Error>> + Send + 'static,
    {
        Self(EntryBuilder::new(
            name,
            description,
            portable::generate_schema::<A>(),
            wrap_closure(handler, EntryOutput::Prompt),
        ))
    }

    /// Suggests values, given an argument's name and what was typed so far. Without this, enums complete themselves.
    pub fn complete(mut self, completer: impl Fn(&str, &str) -> Vec<String> + Send + Sync + 'static) -> Self {
        self.0.completer = Some(Box::new(completer));
        self
    }

    pub(crate) fn into_entry(self) -> Result<Entry, DefinitionError> {
        self.0.build(EntryKind::Prompt, |listing, arguments| {
            let describe_argument = |(name, schema): (&String, &Value)| {
                let mut argument = json!({ "name": name, "required": arguments.is_required(name) });
                if let Some(description) = schema.get("description") {
                    argument["description"] = description.clone();
                }
                argument
            };
            listing.insert("arguments".into(), arguments.iter_properties().map(describe_argument).collect());
        })
    }
}
