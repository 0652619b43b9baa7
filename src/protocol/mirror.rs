//! The HTTP headers that repeat parts of a 2026-07-28 request for proxies, and must agree with it.

use std::borrow::Cow;

use base64::prelude::*;
use http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::{error::RpcError, message::Request};

pub const VERSION_HEADER: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD_HEADER: HeaderName = HeaderName::from_static("mcp-method");
const NAME_HEADER: HeaderName = HeaderName::from_static("mcp-name");

/// An argument that a schema marks with `x-mcp-header`.
pub struct MirroredArgument {
    header: HeaderName,
    path: Vec<String>,
}

impl MirroredArgument {
    pub fn find_all(schema: &Value) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        Self::collect_from(schema, Some(Vec::new()), &mut found)?;
        Ok(found)
    }

    /// `path` is `None` once the path from the root includes any keyword but `properties`.
    fn collect_from(schema: &Value, path: Option<Vec<String>>, found: &mut Vec<Self>) -> Result<(), String> {
        for item in schema.as_array().into_iter().flatten() {
            Self::collect_from(item, None, found)?;
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("x-mcp-header", _) => found.push(Self::new(schema, value, path.clone(), found)?),
                ("properties", Value::Object(properties)) => {
                    for (name, property) in properties {
                        let path = path.as_ref().map(|path| [path.as_slice(), std::slice::from_ref(name)].concat());
                        Self::collect_from(property, path, found)?;
                    }
                }
                ("const" | "default" | "enum" | "examples", _) => {}
                _ => Self::collect_from(value, None, found)?,
            }
        }
        Ok(())
    }

    fn new(schema: &Value, name: &Value, path: Option<Vec<String>>, others: &[Self]) -> Result<Self, String> {
        let header =
            name.as_str().filter(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '-'));
        let header = header.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
        let header = header.ok_or(format!(
            "x-mcp-header {name} may contain only letters, digits and hyphens, since Apache drops other headers"
        ))?;
        let is_plain = matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean"));
        let path = path.filter(|_| is_plain);
        let path =
            path.ok_or(format!("x-mcp-header {name} must be on a string, integer or boolean under `properties`"))?;
        if others.iter().any(|other| other.header == header) {
            return Err(format!("x-mcp-header {name} is used twice"));
        }
        Ok(Self { header, path })
    }
}

pub fn check_version_header(headers: &HeaderMap, declared: &str) -> Result<(), RpcError> {
    expect_header(headers, &VERSION_HEADER, |header| header == declared)
}

pub fn check_request_headers(
    headers: &HeaderMap,
    request: &Request,
    arguments: &[MirroredArgument],
) -> Result<(), RpcError> {
    expect_header(headers, &METHOD_HEADER, |header| header == request.method)?;
    let name = match request.method.as_str() {
        "tools/call" | "prompts/get" => request.get_string("name").ok(),
        "resources/read" => request.get_string("uri").ok(),
        _ => None,
    };
    if let Some(name) = name {
        expect_header(headers, &NAME_HEADER, |header| {
            decode_header_value(header).is_some_and(|header| header == name)
        })?;
    }
    for argument in arguments {
        let root = request.params.get("arguments").unwrap_or(&Value::Null);
        let value = argument.path.iter().fold(root, |value, key| &value[key]);
        if !value.is_null() || headers.contains_key(&argument.header) {
            expect_header(headers, &argument.header, |header| {
                decode_header_value(header).is_some_and(|header| matches_value(&header, value))
            })?;
        }
    }
    Ok(())
}

fn expect_header(headers: &HeaderMap, name: &HeaderName, is_match: impl Fn(&str) -> bool) -> Result<(), RpcError> {
    let mut values = headers.get_all(name).iter();
    let reason = match (values.next(), values.next()) {
        (None, _) => "is missing",
        (Some(value), None) if value.to_str().is_ok_and(|value| is_match(value.trim())) => return Ok(()),
        _ => "does not match the request's body",
    };
    Err(RpcError::header_mismatch(format!("The {name} header {reason}.")))
}

fn decode_header_value(header: &str) -> Option<Cow<'_, str>> {
    match header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(header.into()),
    }
}

fn matches_value(header: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => header == text,
        Value::Bool(flag) => header.parse() == Ok(*flag),
        Value::Number(number) => header.parse().ok() == number.as_f64(),
        _ => false,
    }
}
