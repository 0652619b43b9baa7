//! A declared param: a JSON Schema plus mcpman's options.

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::{Document, SourceLocation, SpannedString};
use crate::protocol::Object;

pub(super) type ParamTables = IndexMap<SpannedString, toml::Table>;

#[derive(Clone, Serialize)]
pub struct Param {
    pub name: String,
    #[serde(skip)]
    pub source_location: SourceLocation,
    pub schema: Value,
    pub options: ParamOptions,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ParamOptions {
    pub optional: bool,
    #[serde(rename = "in")]
    pub location: Option<Location>,
    #[serde(rename = "as")]
    pub upstream_name: Option<String>,
    pub style: Option<Style>,
    pub explode: Option<bool>,
    pub secret: bool,
    /// The argument is a file, or a list of them.
    pub file: bool,
    pub value: Option<Value>,
}

const OPTION_KEYS: [&str; 8] = ["optional", "in", "as", "style", "explode", "secret", "file", "value"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Location {
    Path,
    Query,
    Header,
    Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// The value as JSON text, which is OpenAPI's default for an object in a form.
    Json,
}

/// JSON Schema ignores keywords that it does not know, so a misspelled rule would silently check nothing.
const KEYWORDS: &str = "$anchor $comment $defs $dynamicAnchor $dynamicRef $id $ref $schema additionalProperties allOf \
    anyOf const contains contentEncoding contentMediaType contentSchema default dependentRequired dependentSchemas \
    deprecated description else enum examples exclusiveMaximum exclusiveMinimum format if items maxContains maxItems \
    maxLength maxProperties maximum minContains minItems minLength minProperties minimum multipleOf not oneOf pattern \
    patternProperties prefixItems properties propertyNames readOnly required then title type unevaluatedItems \
    unevaluatedProperties uniqueItems writeOnly";

const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "array", "object", "null"];

impl Param {
    pub(super) fn parse_all(tables: ParamTables, document: &Document) -> Result<Vec<Self>> {
        let parse = |(name, table): (SpannedString, _)| {
            let source_location = document.locate(&name);
            Self::parse(name.get_ref(), &source_location, table)
                .map_err(|reason| source_location.error(format!("param `{name}`: {reason}")))
        };
        tables.into_iter().map(parse).collect()
    }

    fn parse(name: &str, source_location: &SourceLocation, table: toml::Table) -> Result<Self, String> {
        let (options, schema): (Object, Object) = table
            .into_iter()
            .map(|(key, value)| (key, convert_to_json(value)))
            .partition(|(key, _)| OPTION_KEYS.contains(&key.as_str()));
        let options = ParamOptions::deserialize(Value::from(options)).map_err(|error| error.to_string())?;
        if schema.get("required").is_some_and(Value::is_boolean) {
            return Err("params are required unless they say `optional = true`; remove `required`".into());
        }
        let mut schema = schema.into();
        check_schema(&mut schema)?;
        if options.file {
            add_file_schema(&mut schema)?;
        }
        Ok(Self { name: name.into(), source_location: source_location.clone(), schema, options })
    }

    pub fn error(&self, reason: impl std::fmt::Display) -> anyhow::Error {
        self.source_location.error(format!("param `{}`: {reason}", self.name))
    }

    /// Keeps the names of its fields. Subschemas are most of a large configuration, and only validation needs them.
    pub fn clone_without_subschemas(&self) -> Self {
        let keywords = self.schema.as_object().into_iter().flatten();
        let keywords = keywords.filter_map(|(keyword, rule)| match (keyword.as_str(), rule) {
            ("properties", Value::Object(fields)) => Some((keyword, fields.keys().map(|name| (name, true)).collect())),
            ("additionalProperties" | "allOf" | "anyOf" | "description" | "items" | "oneOf", _) => None,
            _ => Some((keyword, rule.clone())),
        });
        let (name, source_location, options) = (self.name.clone(), self.source_location.clone(), self.options.clone());
        Self { name, source_location, schema: keywords.collect(), options }
    }

    /// Whether `path` has a placeholder for it, under either of its names.
    pub fn is_named_in(&self, path: &str) -> bool {
        [&self.name, self.get_upstream_name()].iter().any(|name| path.contains(&format!("{{{name}}}")))
    }

    pub fn is_hidden(&self) -> bool {
        self.options.value.is_some()
    }

    pub fn is_required(&self) -> bool {
        !self.options.optional && self.schema.get("default").is_none()
    }

    pub fn get_upstream_name(&self) -> &str {
        self.options.upstream_name.as_deref().unwrap_or(&self.name)
    }

    /// Returns the value to use in a call with these validated `arguments`.
    pub fn get_value<'a>(&'a self, arguments: &'a Object) -> Option<&'a Value> {
        self.options.value.as_ref().or_else(|| arguments.get(&self.name)).or_else(|| self.schema.get("default"))
    }
}

/// Describes a file in `schema`, or in its `items` if it is an array.
fn add_file_schema(schema: &mut Value) -> Result<(), String> {
    if schema.get("type").is_some_and(|kind| kind != "array") {
        return Err("a file has no `type`, and a list of files has `type = \"array\"`".into());
    }
    let file = if schema["type"] == "array" {
        schema["items"] = json!({});
        &mut schema["items"]
    } else {
        schema
    };
    file["type"] = "object".into();
    file["properties"] = json!({
        "filename": { "type": "string", "maxLength": 255 },
        "base64": { "type": "string", "description": "Without this or `text`, the call returns an upload link." },
        "text": { "type": "string" },
    });
    (file["required"], file["additionalProperties"]) = (json!(["filename"]), false.into());
    Ok(())
}

/// Builds the schema that a client sees for these params.
pub fn build_input_schema(params: &[Param]) -> Value {
    let iter_visible_params = || params.iter().filter(|param| !param.is_hidden());
    let properties: Object = iter_visible_params().map(|param| (param.name.clone(), param.schema.clone())).collect();
    let required: Vec<_> = iter_visible_params().filter(|param| param.is_required()).map(|param| &param.name).collect();
    let mut schema = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema["additionalProperties"] = false.into();
    schema
}

/// Rejects unknown keywords, and adds to a nullable `enum` the null that TOML cannot express.
pub(super) fn check_schema(schema: &mut Value) -> Result<(), String> {
    let Value::Object(keywords) = schema else { return Ok(()) };
    let is_nullable =
        keywords.get("type").and_then(Value::as_array).is_some_and(|types| types.contains(&"null".into()));
    for (keyword, value) in keywords {
        if !keyword.starts_with("x-") && !KEYWORDS.split(' ').any(|known| known == keyword) {
            return Err(format!(
                "unknown key `{keyword}`; use a JSON Schema keyword or, on the param itself, {}",
                OPTION_KEYS.join(", ")
            ));
        }
        match (keyword.as_str(), value) {
            ("type", Value::String(name)) if !TYPES.contains(&name.as_str()) => {
                return Err(format!("there is no type {name:?}; use {}", TYPES.join(", ")));
            }
            ("enum", Value::Array(choices)) if is_nullable => choices.push(Value::Null),
            ("properties" | "patternProperties" | "$defs", Value::Object(schemas)) => {
                schemas.values_mut().try_for_each(check_schema)?
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter_mut().try_for_each(check_schema)?
            }
            ("items" | "additionalProperties" | "not" | "if" | "then" | "else", schema) => check_schema(schema)?,
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn convert_to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(convert_to_json).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, convert_to_json(value))).collect(),
    }
}
