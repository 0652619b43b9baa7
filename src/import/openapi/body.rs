//! Converts a request body to params: one per field, if that is lossless.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{
    body_format::BodyFormat,
    operation::Operation,
    parameter,
    security::Credential,
    values::{iter_members, normalize_media_type},
};
use crate::{
    config::param::Location,
    import::{
        description::convert_description,
        reference::resolve_reference,
        schema::{ConversionError, SchemaConverter, build_union},
        tool::{Param, Tool},
        writer::join_sentences,
    },
    protocol::Object,
    source::http::WHOLE_BODY,
};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

pub struct Body<'a> {
    pub required: bool,
    /// The spec says `required: false`. Many omit the key from a body that the API needs.
    is_optional: bool,
    description: &'a Value,
    /// Each media type, with the object that contains its `schema`.
    contents: Vec<(String, &'a Value)>,
    /// Swagger's `formData` parameters.
    fields: Vec<&'a Value>,
}

impl<'a> Body<'a> {
    pub fn from_operation(
        operation: &Operation<'a>,
        body_parameter: Option<&'a Value>,
        fields: Vec<&'a Value>,
    ) -> Result<Option<Self>, String> {
        let root = &operation.spec.root;
        let body = body_parameter.map_or_else(|| resolve_reference(root, &operation.definition["requestBody"]), Ok)?;
        let resolve_content =
            |(media_type, media)| Ok((normalize_media_type(media_type), resolve_reference(root, media)?));
        let mut contents: Vec<_> =
            iter_members(&body["content"]).map(resolve_content).collect::<Result<_, String>>()?;
        if fields.iter().any(|field| field["type"] == "file") {
            contents = vec![(MULTIPART.into(), body)];
        } else if body_parameter.is_some() || !fields.is_empty() {
            let mut consumed_types = operation.get_media_types("consumes");
            // A spec-wide `consumes` of JSON does not apply to an operation with form fields.
            consumed_types.retain(|media_type| body_parameter.is_some() || media_type.contains("form"));
            consumed_types
                .extend(consumed_types.is_empty().then(|| if body_parameter.is_some() { JSON } else { FORM }.into()));
            contents = consumed_types.into_iter().map(|media_type| (media_type, body)).collect();
        }
        let (required, is_optional) =
            (fields.iter().chain([&body]).any(|part| part["required"] == true), body["required"] == false);
        let description = &body["description"];
        Ok((!contents.is_empty()).then_some(Self { required, is_optional, description, contents, fields }))
    }

    /// Whether its schema allows no field, as some generators write for an operation without a body.
    pub fn is_empty(&self) -> bool {
        let allows_no_field = |schema: &Value| {
            schema["additionalProperties"] == false && iter_members(&schema["properties"]).count() == 0
        };
        self.fields.is_empty() && self.contents.iter().all(|(_, media)| allows_no_field(&media["schema"]))
    }

    pub fn add_to_tool(
        self,
        tool: &mut Tool,
        operation: &Operation,
        credentials: &[Credential],
        converter: &mut SchemaConverter<'a>,
    ) -> Result<(), ConversionError> {
        let classify = |(media_type, media): &(String, &'a Value)| {
            Some((BodyFormat::classify(media_type, &media["schema"], &operation.spec.root)?, *media))
        };
        // Of two with the same kind, the spec's first.
        let mut formats: Vec<_> = self.contents.iter().filter_map(classify).collect();
        formats.dedup_by_key(|(format, _)| std::mem::discriminant(format));
        let Some((format, media)) = formats.into_iter().min_by(|a, b| a.0.cmp(&b.0)) else {
            return Err(format!("the body has media type {}, which cannot be sent", self.contents[0].0).into());
        };
        let mut params = Vec::new();
        for field in &self.fields {
            params.push(parameter::convert_parameter(operation, field, Location::Body, converter)?);
        }
        if params.is_empty() {
            params = self.convert_schema(converter.convert_body(&media["schema"])?, &format);
        }
        params.retain(|param| !credentials.iter().any(|credential| credential.uses_parameter("formData", &param.name)));
        for param in params.iter_mut().filter(|_| format.is_form()) {
            if param.name != WHOLE_BODY {
                let encoding = &media["encoding"][&param.name];
                set_field_encoding(&mut param.keys, encoding, format == BodyFormat::Multipart);
            } else if *param.keys.entry("type").or_insert("object".into()) != "object" {
                return Err("the form body has no named fields".into());
            }
        }
        if self.is_optional && params.iter().any(|param| param.required) {
            params.iter_mut().filter(|param| param.required).for_each(make_optional);
            tool.set_key("omit_empty_body", true);
        }
        tool.set_key("body", format.get_key());
        tool.params.extend(params);
        Ok(())
    }

    fn convert_schema(&self, mut schema: Object, format: &BodyFormat) -> Vec<Param> {
        let create_param =
            |name: &str, required, keys| Param { name: name.into(), location: Location::Body, required, keys };
        match format {
            BodyFormat::Text(media_type) if schema.get("type").is_none_or(|type_name| type_name != "string") => {
                schema = parameter::build_string_schema(schema, &format!("Written as {media_type}."));
            }
            BodyFormat::Binary(_) => convert_to_file(&mut schema, false),
            // Only a param of its own can be a file or have an encoding.
            BodyFormat::Form | BodyFormat::Multipart => merge_branches(&mut schema),
            _ => {}
        }
        let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
        let required: HashSet<_> = required.filter_map(Value::as_str).collect();
        let additional = schema.get("additionalProperties").filter(|additional| *additional != false);
        let has_only_declared_fields = !schema.contains_key("anyOf") && additional.is_none();
        let fields = schema.get("properties").and_then(Value::as_object).filter(|fields| {
            (has_only_declared_fields || format.is_form())
                && !fields.contains_key(WHOLE_BODY)
                && required.iter().all(|name| fields.contains_key(*name))
        });
        if let Some(fields) = fields {
            let get_keys = |field: &Value| field.as_object().cloned().unwrap_or_default();
            let other_fields = additional.map(|additional| {
                let map =
                    json!({ "type": "object", "additionalProperties": additional, "description": "Other fields." });
                create_param(WHOLE_BODY, false, get_keys(&map))
            });
            return fields
                .iter()
                .map(|(name, field)| create_param(name, required.contains(name.as_str()), get_keys(field)))
                .chain(other_fields)
                .collect();
        }
        // Without the param, the body is an empty object.
        let may_be_empty = required.is_empty() && schema.get("type").is_some_and(|type_name| type_name == "object");
        if may_be_empty && has_only_declared_fields && schema.contains_key("additionalProperties") {
            return Vec::new();
        }
        schema.extend(
            self.description.as_str().map(|text| ("description".into(), convert_description(text, 400).into())),
        );
        vec![create_param(WHOLE_BODY, self.required || !may_be_empty, schema)]
    }
}

fn make_optional(param: &mut Param) {
    param.required = false;
    if param.name != WHOLE_BODY {
        let description = param.keys.get("description").and_then(Value::as_str).unwrap_or_default().to_owned();
        let description = join_sentences([description, "Required if any body field is given.".into()]);
        param.keys.insert("description".into(), description.into());
    }
}

/// Makes the fields of each branch optional fields of `schema`.
fn merge_branches(schema: &mut Object) {
    let mut variants = IndexMap::<_, IndexSet<_>>::new();
    let branches = schema.get("anyOf").and_then(Value::as_array).into_iter().flatten();
    let field_maps = schema.get("properties").into_iter().chain(branches.map(|branch| &branch["properties"]));
    for (name, field) in field_maps.filter_map(Value::as_object).flatten() {
        variants.entry(name).or_default().insert(field.clone());
    }
    let fields: Object = variants.into_iter().map(|(name, schemas)| (name.clone(), build_union(schemas))).collect();
    if !fields.is_empty() {
        schema.shift_remove("anyOf");
        schema.insert("properties".into(), fields.into());
    }
}

fn set_field_encoding(keys: &mut Object, encoding: &Value, takes_files: bool) {
    let is_file_list = parameter::has_branch(keys, |schema| schema["items"]["format"] == "binary");
    if takes_files && (is_file_list || parameter::has_branch(keys, |schema| schema["format"] == "binary")) {
        convert_to_file(keys, is_file_list);
    } else {
        parameter::set_form_style(keys, encoding);
    }
}

fn convert_to_file(keys: &mut Object, is_list: bool) {
    keys.retain(|keyword, _| keyword == "description");
    keys.extend(is_list.then(|| ("type".into(), "array".into())));
    keys.insert("file".into(), true.into());
}
