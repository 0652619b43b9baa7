//! Resources, fixed and templated.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    context::Context,
    entry::{Entry, EntryBuilder, EntryKind},
    error::Error,
    handler::{EntryOutput, wrap_closure},
    portable,
    schema::DefinitionError,
    uri_template::UriTemplate,
};
use crate::protocol::content::Contents;

/// Something that clients read by URI.
pub struct Resource {
    pub(crate) uri: String,
    pub(crate) builder: EntryBuilder,
}

impl Resource {
    /// `uri` may contain `{name}` for one segment and `{+name}` for several. Their values are the handler's arguments.
    pub fn new<A, F>(
        uri: &str,
        name: &str,
        description: &str,
        handler: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<Contents, Error>> + Send + 'static,
    {
        let handler = wrap_closure(handler, EntryOutput::Resource);
        Self {
            uri: uri.into(),
            builder: EntryBuilder::new(name, description, portable::generate_schema::<A>(), handler),
        }
    }

    /// The media type to show in lists.
    pub fn mime_type(mut self, mime_type: &str) -> Self {
        self.builder.set_listing_field("mimeType", mime_type);
        self
    }

    /// Adds MCP's `audience`, `priority` and `lastModified` hints.
    pub fn annotations(mut self, annotations: Value) -> Self {
        self.builder.set_listing_field("annotations", annotations);
        self
    }

    /// Suggests values, given a variable's name and what was typed so far. Without this, enums complete themselves.
    pub fn complete(mut self, completer: impl Fn(&str, &str) -> Vec<String> + Send + Sync + 'static) -> Self {
        self.builder.completer = Some(Box::new(completer));
        self
    }

    pub(crate) fn into_entry(self) -> Result<Entry, DefinitionError> {
        let Self { uri, mut builder } = self;
        let template = UriTemplate::parse(&uri)?;
        let names = &template.variable_names;
        let (kind, field) =
            if names.is_empty() { (EntryKind::Resource, "uri") } else { (EntryKind::ResourceTemplate, "uriTemplate") };
        builder.set_listing_field(field, uri.as_str());
        let mut entry = builder.build(kind, |_, _| {})?;
        let arguments = &entry.arguments;
        if let Some(name) = names.iter().find(|name| !arguments.has_property(name)) {
            return Err(format!("the URI names {{{name}}}, which is not among the params").into());
        }
        if let Some((name, _)) =
            arguments.iter_properties().find(|(name, _)| arguments.is_required(name) && !names.contains(name))
        {
            return Err(format!("param `{name}` is required, but the URI has no {{{name}}}").into());
        }
        (entry.key, entry.uri_template) = (uri, Some(template));
        Ok(entry)
    }
}
