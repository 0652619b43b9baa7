//! The tools through which a model finds and calls the others.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{
    catalog::{arguments::ArgumentValidator, entry::Entry, error::Error, portable::publish_schema},
    protocol::truncate_text,
};

#[derive(Clone, Copy, PartialEq)]
pub enum DiscoveryTool {
    Search,
    Describe,
    Call,
    CallWrite,
}

impl DiscoveryTool {
    pub const ALL: [Self; 4] = [Self::Search, Self::Describe, Self::Call, Self::CallWrite];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.get_name() == name)
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Search => "search_tools",
            Self::Describe => "describe_tool",
            Self::Call => "call_tool",
            Self::CallWrite => "call_write_tool",
        }
    }

    pub fn is_indirect_call(self) -> bool {
        matches!(self, Self::Call | Self::CallWrite)
    }

    pub fn get_validator(self) -> &'static ArgumentValidator {
        static VALIDATORS: LazyLock<[ArgumentValidator; 4]> = LazyLock::new(|| {
            DiscoveryTool::ALL.map(|tool| ArgumentValidator::new(tool.build_schema()).expect("the schema is valid"))
        });
        &VALIDATORS[self as usize]
    }

    fn build_schema(self) -> Value {
        let name = json!({ "type": "string", "description": "The tool's name." });
        let (required, properties) = match self {
            Self::Search => {
                let description = "An action and its object in a few words, such as \"list invoices\".";
                ("query", json!({ "query": { "type": "string", "maxLength": 1000, "description": description } }))
            }
            Self::Describe => {
                let description = "Describes only this argument, or a dotted path into it, in more detail.";
                ("name", json!({ "name": name, "path": { "type": "string", "description": description } }))
            }
            Self::Call | Self::CallWrite => {
                let arguments =
                    json!({ "type": "object", "additionalProperties": true, "description": "The tool's arguments." });
                ("name", json!({ "name": name, "arguments": arguments }))
            }
        };
        json!({ "type": "object", "properties": properties, "required": [required], "additionalProperties": false })
    }

    /// `tool_count` counts the tools that the caller may use.
    pub fn build_listing(self, server_name: &str, tool_count: usize, limits_results: bool) -> String {
        let description = match self {
            Self::Search => format!(
                "Search the {tool_count} tools of {} by keyword. Returns the best ten, with their required arguments. \
                 If none fits, try other words.",
                truncate_text(server_name, 100)
            ),
            Self::Describe => "Get a tool's full description and the schema of all its arguments.".into(),
            Self::Call if limits_results => "Call a tool that only reads. Add result_fields, a list of dotted paths \
                such as [\"id\", \"user.name\"], to its arguments to get only those fields."
                .into(),
            Self::Call => "Call a tool that only reads.".into(),
            Self::CallWrite => "Call a tool that changes something, which search_tools marks with [write].".into(),
        };
        let annotations = match self {
            Self::CallWrite => json!({ "readOnlyHint": false, "destructiveHint": true }),
            _ => json!({ "readOnlyHint": true }),
        };
        let (name, schema) = (self.get_name(), &*self.get_validator().schema);
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": annotations })
            .to_string()
    }
}

/// Returns the tool's listing or, with a `path`, the schema of that part of its arguments.
pub fn describe_tool(tool: &Entry, path: &str) -> Result<Value, Error> {
    if path.is_empty() {
        return Ok(serde_json::from_str(&tool.listing)?);
    }
    let mut schemas = vec![&*tool.arguments.schema];
    for name in path.split('.').map(|name| name.trim_end_matches("[]")) {
        let properties: Vec<_> = schemas.into_iter().flat_map(collect_properties).collect();
        schemas = properties.iter().filter(|(other, _)| *other == name).map(|(_, schema)| *schema).collect();
        if schemas.is_empty() {
            let (name, names) = (truncate_text(name, 100), Vec::from_iter(properties.iter().map(|(name, _)| name)));
            let message = format!("Invalid arguments: `path` names {name:?}, where the fields are {names:?}.");
            return Err(Error::bad_arguments(truncate_text(&message, 4000)));
        }
    }
    let schema = if let [schema] = schemas[..] { schema.clone() } else { json!({ "anyOf": schemas }) };
    Ok(json!({ "name": tool.name, "path": path, "schema": publish_schema(&schema).schema }))
}

/// Includes the properties of the schema's items and branches.
fn collect_properties(schema: &Value) -> Vec<(&String, &Value)> {
    let branches = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    let nested = branches.chain(schema.get("items")).flat_map(collect_properties);
    schema["properties"].as_object().into_iter().flatten().chain(nested).collect()
}
