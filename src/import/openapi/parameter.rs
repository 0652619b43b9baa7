//! Converts a parameter's location and serialization style.

use http::HeaderName;
use serde_json::Value;

use super::{
    operation::Operation,
    security::Credential,
    values::{get_essence, iter_members, normalize_media_type},
};
use crate::{
    catalog::portable::has_type,
    config::param::Location,
    import::{
        reference::resolve_reference,
        schema::{ConversionError, SchemaConverter},
        tool::Param,
    },
    protocol::Object,
    source::http::is_reserved_header,
};

/// These would let a read-only caller turn a GET into a DELETE.
const METHOD_OVERRIDES: [&str; 4] = ["_method", "x-http-method", "x-http-method-override", "x-method-override"];

/// Returns the location of a query or header parameter that the model supplies, or `None` if it is handled elsewhere.
pub fn map_location(
    parameter_in: &str,
    name: &str,
    credentials: &[Credential],
) -> Result<Option<Location>, &'static str> {
    match parameter_in {
        "path" | "body" | "formData" | "querystring" => Ok(None),
        _ if credentials.iter().any(|credential| credential.uses_parameter(parameter_in, name)) => Ok(None),
        _ if METHOD_OVERRIDES.contains(&name) => Err("it would let a caller override the HTTP method"),
        "query" => Ok(Some(Location::Query)),
        "header" => match HeaderName::try_from(name) {
            Ok(header) if is_reserved_header(&header) || header == "authorization" => Ok(None),
            Ok(_) => Ok(Some(Location::Header)),
            Err(_) => Err("the name is not a valid header name"),
        },
        "cookie" => Err("cookies are not supported"),
        _ => Err("`in` is not an OpenAPI parameter location"),
    }
}

pub fn convert_parameter<'a>(
    operation: &Operation,
    parameter: &'a Value,
    location: Location,
    converter: &mut SchemaConverter<'a>,
) -> Result<Param, ConversionError> {
    let media = find_media(parameter, converter.root)?;
    // Swagger puts schema keywords on the parameter itself. In both versions its description takes precedence.
    let mut keys = converter.convert_param(&[parameter, &media.map_or(parameter, |(_, media)| media)["schema"]])?;
    let is_form_encoded = matches!(location, Location::Query | Location::Body);
    if let Some((media_type, _)) = media.filter(|(media_type, _)| media_type.contains("json")) {
        keys = build_string_schema(keys, &format!("Written as {}.", normalize_media_type(media_type)));
    } else if !operation.spec.is_swagger {
        add_style(&mut keys, parameter, location);
    } else if parameter["type"] == "array" {
        let (key, value): (_, Value) = match parameter["collectionFormat"].as_str().unwrap_or("csv") {
            "multi" => ("explode", Value::Null),
            "csv" => ("explode", is_form_encoded.then_some(false).into()),
            "ssv" if is_form_encoded => ("style", "spaceDelimited".into()),
            "pipes" if is_form_encoded => ("style", "pipeDelimited".into()),
            format => {
                let separator =
                    [("ssv", "spaces"), ("pipes", "|")].into_iter().find(|(known_format, _)| *known_format == format);
                keys = build_string_schema(
                    keys,
                    &format!("A list, separated by {}.", separator.map_or("tabs", |(_, name)| name)),
                );
                ("style", Value::Null)
            }
        };
        keys.extend((!value.is_null()).then(|| (key.into(), value)));
    }
    let name = parameter["name"].as_str().unwrap_or_default().into();
    Ok(Param { name, location, required: parameter["required"] == true, keys })
}

/// Converts OpenAPI 3.2's `in: querystring` to a param for each field of its form.
pub fn convert_query_string<'a>(
    parameter: &'a Value,
    converter: &mut SchemaConverter<'a>,
) -> Result<Vec<Param>, ConversionError> {
    let media = find_media(parameter, converter.root)?;
    let media = media.filter(|(media_type, _)| get_essence(media_type) == "application/x-www-form-urlencoded");
    let (_, media) = media.ok_or("its whole query string is one value, and only a form's fields can be sent")?;
    let schema = Value::from(converter.convert_body(&media["schema"])?);
    let fields = schema["properties"].as_object().ok_or("its query string has no named fields")?;
    let convert_field = |(name, field): (&String, &Value)| {
        let mut keys = field.as_object().cloned().unwrap_or_default();
        set_form_style(&mut keys, &media["encoding"][name]);
        let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name));
        Param { name: name.clone(), location: Location::Query, required, keys }
    };
    Ok(fields.iter().map(convert_field).collect())
}

fn find_media<'a>(parameter: &'a Value, root: &'a Value) -> Result<Option<(&'a str, &'a Value)>, String> {
    let resolve = |(media_type, media)| Ok((media_type, resolve_reference(root, media)?));
    iter_members(&parameter["content"]).next().map(resolve).transpose()
}

/// Without a `style` or `explode`, OpenAPI encodes a form's field by its content type, which is JSON for an object.
pub fn set_form_style(keys: &mut Object, encoding: &Value) {
    if !encoding["style"].is_null() || !encoding["explode"].is_null() {
        add_style(keys, encoding, Location::Body);
    } else if has_branch(keys, |schema| has_type(schema, "object"))
        || encoding["contentType"].as_str().is_some_and(|name| name.contains("json"))
    {
        keys.insert("style".into(), "json".into());
    }
}

/// Whether a schema, or a branch of it, matches.
pub fn has_branch(keys: &Object, is_match: fn(&Value) -> bool) -> bool {
    let schema = Value::from(keys.clone());
    is_match(&schema) || schema["anyOf"].as_array().is_some_and(|branches| branches.iter().any(is_match))
}

/// Copies `style` and `explode` if they differ from the defaults for `location`.
fn add_style(keys: &mut Object, definition: &Value, location: Location) {
    let (default_style, other_styles): (_, &[_]) = match location {
        Location::Path => ("simple", &["label", "matrix"]),
        Location::Header => ("simple", &[]),
        Location::Query | Location::Body => ("form", &["spaceDelimited", "pipeDelimited", "deepObject"]),
    };
    let style = definition["style"].as_str().filter(|style| other_styles.contains(style));
    keys.extend(style.map(|style| ("style".into(), style.into())));
    let explode =
        definition["explode"].as_bool().filter(|explode| *explode != (style.unwrap_or(default_style) == "form"));
    keys.extend(explode.filter(|_| style != Some("deepObject")).map(|explode| ("explode".into(), explode.into())));
}

/// Returns a string schema for an encoding that no `style` produces, so that the model serializes the value itself.
pub fn build_string_schema(mut schema: Object, encoding_hint: &str) -> Object {
    let description = schema.shift_remove("description");
    let description = description.as_ref().and_then(Value::as_str).unwrap_or_default();
    let schema = if schema.is_empty() { String::new() } else { format!("Its schema: {}", Value::from(schema)) };
    let description = format!("{description} {encoding_hint} {schema}");
    Object::from_iter([("type".into(), "string".into()), ("description".into(), description.trim().into())])
}
