//! What tools, resources and prompts have in common: a name, arguments, a policy and a handler.

use std::sync::Arc;

use aws_lc_rs::digest::{Context as Hasher, SHA256};
use base64::prelude::*;
use jsonschema::Validator;
use serde_json::Value;

use super::{
    arguments::ArgumentValidator,
    error::Error,
    handler::Handler,
    schema::{DefinitionError, describe_violation},
    uri_template::UriTemplate,
};
use crate::{
    config::{
        credential::url_encode,
        limits::{PositiveDuration, Rate},
    },
    protocol::{Object, content::Output, mirror::MirroredArgument},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryKind {
    Tool,
    Prompt,
    Resource,
    ResourceTemplate,
}

impl EntryKind {
    /// For the log, the metrics and messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource | Self::ResourceTemplate => "resource",
        }
    }
}

/// What a call does, apart from who may make it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Effect {
    #[default]
    Read,
    Write,
    Destructive {
        needs_confirmation: bool,
    },
}

#[derive(Clone, Default)]
pub struct Policy {
    pub effect: Effect,
    /// If set, the handler commits a write itself, just before it is sent. Otherwise a write commits when it starts.
    pub source_name: Option<Arc<str>>,
    /// Visible only to callers who may write, and to tokens that list its name.
    pub is_restricted: bool,
    /// The source has no credential of its own, so the call fails unless the caller has signed in there.
    pub needs_sign_in: bool,
    /// Runs only as the inverse of a change.
    pub is_internal: bool,
    /// `list_changes` or `undo_change`, which every caller who may write can use.
    pub is_change_tool: bool,
    /// `confirm = false` on a built-in tool, which overrides its preview.
    pub is_confirmation_disabled: bool,
    /// `call` and `stdio` record its writes too.
    pub is_always_recorded: bool,
    /// A declared tool's method and path, with `{name}` for a param.
    pub route: Option<String>,
    /// The defaults and fixed values of a tool that writes, with secrets masked.
    pub implicit_arguments: Object,
    /// The handler never sends the client a message and never requests input.
    pub sends_no_client_messages: bool,
    pub upload_param: Option<UploadParam>,
    pub rate: Option<Rate>,
    pub timeout: Option<PositiveDuration>,
    pub cache_ttl: Option<PositiveDuration>,
    pub secret_arguments: Vec<String>,
}

/// A param that takes a file as Base64. A call without a file returns an upload link, which supplies it later.
#[derive(Clone)]
pub struct UploadParam {
    /// `PARAM.MEMBER` names a member of an object param. A call without that object needs no file.
    pub name: String,
    /// The other params by which the file may come.
    pub alternatives: Vec<String>,
    /// The one among them that takes a ChatGPT attachment, as `{download_url, file_id}`.
    pub attachment_name: Option<String>,
}

impl UploadParam {
    pub fn is_missing(&self, arguments: &Object) -> bool {
        let is_absent = |name: &String| match name.rsplit_once('.') {
            Some((param, member)) => arguments.get(param).is_some_and(|object| object.get(member).is_none()),
            None => !arguments.contains_key(name),
        };
        self.alternatives.iter().chain([&self.name]).all(is_absent)
    }

    /// `arguments` are valid, and lack the file.
    pub fn insert_file(&self, arguments: &mut Object, base64: String) {
        match self.name.rsplit_once('.') {
            Some((param, member)) => arguments[param][member] = base64.into(),
            None => _ = arguments.insert(self.name.clone(), base64.into()),
        }
    }
}

type Completer = Box<dyn Fn(&str, &str) -> Vec<String> + Send + Sync>;

/// An entry whose schema is not compiled yet.
pub struct EntryBuilder {
    pub name: String,
    /// The entry as clients see it in a list.
    pub listing: Object,
    pub schema: Value,
    pub policy: Policy,
    pub handler: Arc<dyn Handler>,
    /// Whatever decides the handler's behaviour and is not in the listing, such as its route.
    pub definition: String,
    pub completer: Option<Completer>,
}

pub struct Entry {
    pub kind: EntryKind,
    pub name: Arc<str>,
    /// Its key in the catalog: the name, or a resource's URI or URI template.
    pub key: String,
    /// Serialized once, and copied into each list.
    pub listing: String,
    /// A hash that differs if a reload redefines the entry.
    pub fingerprint: String,
    pub arguments: ArgumentValidator,
    pub policy: Policy,
    pub handler: Arc<dyn Handler>,
    pub mirrored_arguments: Vec<MirroredArgument>,
    pub(super) output_validator: Option<Validator>,
    pub(super) uri_template: Option<UriTemplate>,
    completer: Option<Completer>,
}

impl EntryBuilder {
    pub fn new(name: &str, description: &str, schema: Value, handler: Arc<dyn Handler>) -> Self {
        let mut listing = Object::from_iter([("name".into(), name.into())]);
        listing.extend((!description.is_empty()).then(|| ("description".into(), description.into())));
        let (policy, definition) = Default::default();
        Self { name: name.into(), listing, schema, policy, handler, definition, completer: None }
    }

    pub fn set_listing_field(&mut self, key: &str, value: impl Into<Value>) {
        self.listing.insert(key.into(), value.into());
    }

    /// `extend_listing` adds the fields that derive from the arguments.
    pub(super) fn build(
        mut self,
        kind: EntryKind,
        extend_listing: impl FnOnce(&mut Object, &ArgumentValidator),
    ) -> Result<Entry, DefinitionError> {
        let arguments = ArgumentValidator::new(self.schema)?;
        extend_listing(&mut self.listing, &arguments);
        let listing = Value::from(self.listing).to_string();
        let mut hasher = Hasher::new(&SHA256);
        [&listing, &self.definition].iter().for_each(|text| hasher.update(text.as_bytes()));
        Ok(Entry {
            kind,
            name: self.name.as_str().into(),
            key: self.name,
            listing,
            fingerprint: BASE64_URL_SAFE_NO_PAD.encode(hasher.finish()),
            arguments,
            policy: self.policy,
            handler: self.handler,
            mirrored_arguments: Vec::new(),
            output_validator: None,
            uri_template: None,
            completer: self.completer,
        })
    }
}

impl Entry {
    pub fn is_write(&self) -> bool {
        self.policy.effect != Effect::Read
    }

    pub fn needs_confirmation(&self) -> bool {
        self.policy.effect == Effect::Destructive { needs_confirmation: true }
    }

    /// Summarizes a write whose tool has no preview.
    pub fn describe_call(&self, masked_arguments: &Object) -> String {
        let Some(route) = &self.policy.route else { return self.name.to_string() };
        let substitute_param = |part: &str| {
            let Some(name) = part.strip_suffix('}') else { return part.into() };
            match masked_arguments.get(name).or(self.policy.implicit_arguments.get(name)) {
                Some(value) => value.as_str().map_or_else(|| value.to_string(), |text| url_encode(text).to_string()),
                None => format!("{{{name}}}"),
            }
        };
        route.split('{').flat_map(|part| part.split_inclusive('}')).map(substitute_param).collect()
    }

    /// An unknown name may be a secret one, misspelled.
    pub fn is_secret_argument(&self, name: &str) -> bool {
        let secrets = &self.policy.secret_arguments;
        !secrets.is_empty() && (secrets.iter().any(|secret| secret == name) || !self.arguments.has_property(name))
    }

    pub fn has_output_schema(&self) -> bool {
        self.output_validator.is_some()
    }

    pub fn validate_output(&self, output: &Output) -> Result<(), Error> {
        let Some(validator) = &self.output_validator else { return Ok(()) };
        validator.validate(&output.to_structured().unwrap_or_default()).map_err(|error| {
            let violation = describe_violation(&error, "the output");
            Error::new(format!("The tool ran, but its output does not fit its published schema: {violation}."))
        })
    }

    /// Uses the entry's completer, else the values of the argument's `enum` that start with `prefix`.
    pub fn complete_argument(&self, name: &str, prefix: &str) -> Vec<String> {
        if let Some(completer) = &self.completer {
            return completer(name, prefix);
        }
        let prefix = prefix.to_lowercase();
        let choices = self.arguments.schema["properties"][name]["enum"].as_array().into_iter().flatten();
        let choices = choices
            .filter(|choice| !choice.is_null())
            .map(|choice| choice.as_str().map_or_else(|| choice.to_string(), str::to_owned));
        choices.filter(|choice| choice.to_lowercase().starts_with(&prefix)).collect()
    }
}
