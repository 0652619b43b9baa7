//! Encodes a value in a path, query or header, in each of OpenAPI's styles.

use std::borrow::Cow;

use serde_json::Value;

use super::plan::Binding;
use crate::config::{
    credential::url_encode as encode,
    param::{Location, Style},
};

/// A string stays as it is, null is empty, and anything else becomes JSON.
pub fn format_scalar(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

/// Returns an array's items, or an object's members as `key{equals}value`, each escaped for its location.
fn encode_parts(binding: &Binding, value: &Value, equals: &str) -> Vec<String> {
    let escape = |text: &str| if binding.location == Location::Header { text.into() } else { encode(text).to_string() };
    match value {
        Value::Array(items) => items.iter().map(|item| escape(&format_scalar(item))).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| escape(key) + equals + &escape(&format_scalar(member))).collect()
        }
        scalar => vec![escape(&format_scalar(scalar))],
    }
}

/// For a path or a header.
pub fn encode_inline(binding: &Binding, value: &Value) -> String {
    let parts = encode_parts(binding, value, if binding.explode { "=" } else { "," });
    let name = encode(binding.param.get_upstream_name());
    match (binding.style, binding.explode) {
        (Style::Label, true) => format!(".{}", parts.join(".")),
        (Style::Label, false) => format!(".{}", parts.join(",")),
        (Style::Matrix, true) if value.is_object() => format!(";{}", parts.join(";")),
        (Style::Matrix, _) if parts.concat().is_empty() => format!(";{name}"),
        (Style::Matrix, true) => parts.iter().map(|part| format!(";{name}={part}")).collect(),
        (Style::Matrix, false) => format!(";{name}={}", parts.join(",")),
        _ => parts.join(","),
    }
}

/// Returns the `name=value` pairs for a query or a form. Null has none, and neither has an empty array
/// in a query.
pub fn encode_pairs(binding: &Binding, value: &Value) -> Vec<String> {
    let name = encode(binding.param.get_upstream_name()).to_string();
    let is_in_body = binding.location == Location::Body;
    let separator = match binding.style {
        Style::SpaceDelimited => "%20",
        Style::PipeDelimited => "%7C",
        _ => ",",
    };
    match value {
        Value::Null => Vec::new(),
        _ if binding.style == Style::Json => vec![format!("{name}={}", encode(&format_scalar(value)))],
        _ if binding.style == Style::DeepObject => encode_bracketed(name, value, is_in_body),
        _ if is_in_body && !binding.explode && is_empty_container(value) => vec![format!("{name}=")],
        Value::Object(_) if binding.explode => encode_parts(binding, value, "="),
        _ => match encode_parts(binding, value, separator) {
            parts if binding.explode || parts.is_empty() => parts.iter().map(|part| format!("{name}={part}")).collect(),
            parts => vec![format!("{name}={}", parts.join(separator))],
        },
    }
}

pub fn is_empty_container(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|members| members.is_empty())
}

/// `a[b][0]=c`, which is also how PHP and Rails read nested values. With `keeps_empty`, an empty list is `a=`.
fn encode_bracketed(name: String, value: &Value, keeps_empty: bool) -> Vec<String> {
    match value {
        _ if keeps_empty && is_empty_container(value) => vec![format!("{name}=")],
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, member)| encode_bracketed(format!("{name}%5B{}%5D", encode(key)), member, keeps_empty))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| encode_bracketed(format!("{name}%5B{index}%5D"), item, keeps_empty))
            .collect(),
        scalar => vec![format!("{name}={}", encode(&format_scalar(scalar)))],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::{SourceLocation, param::Param};

    fn create_binding(location: Location, style: Style, explode: bool) -> Binding {
        let (source_location, options) = (SourceLocation::for_test(), Default::default());
        let param = Param { name: "k".into(), source_location, schema: json!({}), options };
        Binding { param, location, style, explode, allows_slash: true, normalize_value: None }
    }

    #[test]
    fn query_styles_follow_openapi_and_escape_their_separators() {
        for (style, explode, value, expected) in [
            (Style::Form, true, json!(["a&b", 2]), "k=a%26b&k=2"),
            (Style::Form, false, json!({ "a": "b,c" }), "k=a,b%2Cc"),
            (Style::Form, false, json!([]), ""),
            (Style::PipeDelimited, false, json!([1, 2]), "k=1%7C2"),
            (Style::DeepObject, true, json!({ "a": [true] }), "k%5Ba%5D%5B0%5D=true"),
        ] {
            assert_eq!(encode_pairs(&create_binding(Location::Query, style, explode), &value).join("&"), expected);
        }
    }

    #[test]
    fn path_values_are_escaped_and_header_values_are_not() {
        for (location, style, explode, value, expected) in [
            (Location::Path, Style::Simple, true, json!({ "a": "b/c" }), "a=b%2Fc"),
            (Location::Path, Style::Label, false, json!([1, 2]), ".1,2"),
            (Location::Path, Style::Matrix, false, json!(""), ";k"),
            (Location::Header, Style::Simple, false, json!(["a b", "c/d"]), "a b,c/d"),
        ] {
            assert_eq!(encode_inline(&create_binding(location, style, explode), &value), expected);
        }
    }
}
