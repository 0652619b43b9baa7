//! The definition of a built-in tool, and the operation of one that only reads.

use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json};

use super::client::{Client, Site};
use crate::{
    catalog::{Context, Error, HandlerFuture},
    config::{
        SourceLocation,
        entry::EntryConfig,
        param::{Param, ParamOptions},
    },
    protocol::Object,
    source::{
        interface::{CompiledOperation, Operation},
        payload::{OperationOutput, Payload},
    },
};

pub type BuiltinTool = (EntryConfig, CompiledOperation);

pub struct ToolFactory<'a> {
    pub site: &'a Arc<Site>,
    pub source_location: &'a SourceLocation,
}

impl ToolFactory<'_> {
    /// `params` has a schema for each name. The first `required_count` of them are required.
    pub fn create_entry(&self, name: &str, description: &str, params: Value, required_count: usize) -> EntryConfig {
        let create_param = |(index, (name, schema)): (usize, (&String, &Value))| Param {
            name: name.clone(),
            source_location: self.source_location.clone(),
            schema: schema.clone(),
            options: ParamOptions { optional: index >= required_count, ..Default::default() },
        };
        let params = params.as_object().into_iter().flatten().enumerate().map(create_param).collect();
        // If a plugin's many routes turn on tool search, the site's own tools are still listed.
        EntryConfig { is_pinned: true, ..EntryConfig::new(name, description, params, self.source_location.clone()) }
    }

    pub fn create_read<F: Future<Output = Result<Value, Error>> + Send + 'static>(
        &self,
        sends_credential: impl Fn(&Object) -> bool + Send + Sync + 'static,
        read: impl Fn(Client, Value) -> F + Send + Sync + 'static,
    ) -> CompiledOperation {
        CompiledOperation::new_read(ReadOperation {
            site: self.site.clone(),
            sends_credential: Box::new(sends_credential),
            read: Box::new(move |client, arguments| read(client, arguments).boxed()),
        })
    }
}

struct ReadOperation {
    site: Arc<Site>,
    sends_credential: Box<dyn Fn(&Object) -> bool + Send + Sync>,
    read: Box<dyn Fn(Client, Value) -> HandlerFuture<Value> + Send + Sync>,
}

impl Operation for ReadOperation {
    fn run(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput> {
        async move {
            let client =
                Client::connect(self.site.clone(), context.clone(), (self.sends_credential)(&arguments)).await?;
            let result = (self.read)(client, Object::clone(&arguments).into()).await?;
            Ok(create_output(&self.site, &context, &result))
        }
        .boxed()
    }
}

/// Credentials are masked only here, because an edit must write back the source that it read.
pub fn create_output(site: &Site, context: &Context, result: &Value) -> OperationOutput {
    Payload::Json(site.upstream.create_redactor(context).redact_data(&result.to_string()).into_owned()).into()
}

pub fn build_text_schema(description: &str) -> Value {
    if description.is_empty() {
        json!({ "type": "string" })
    } else {
        json!({ "type": "string", "description": description })
    }
}

pub fn build_positive_integer_schema() -> Value {
    json!({ "type": "integer", "minimum": 1 })
}

pub fn build_id_list_schema(description: &str) -> Value {
    json!({ "type": "array", "items": { "type": "integer" }, "description": description })
}

/// Returns `first`, the params that every collection route accepts, and `last`.
pub fn build_list_params(first: Value, last: Value) -> Value {
    let common = json!({
        "search": { "type": "string" },
        "page": build_positive_integer_schema(),
        "per_page": { "type": "integer", "maximum": 100 },
        "include": { "type": "array", "items": { "type": "integer" } },
    });
    merge_objects([first, common, last])
}

pub fn merge_objects(objects: impl IntoIterator<Item = Value>) -> Value {
    let into_members = |object| if let Value::Object(members) = object { members } else { Object::new() };
    objects.into_iter().flat_map(into_members).collect::<Object>().into()
}
