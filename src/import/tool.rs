//! A generated tool and its serialization as TOML.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    names::{self, NameAllocator},
    writer::{TomlWriter, sanitize_line},
};
use crate::{
    config::param::Location,
    protocol::Object,
    source::{http::WHOLE_BODY, result_limit::RESULT_ARGUMENT_NAMES},
};

pub struct Tool {
    pub description: String,
    pub method: String,
    /// A template whose placeholders are the params' upstream names.
    pub path: String,
    pub params: Vec<Param>,
    /// Additional keys of the tool's table.
    pub keys: Object,
}

pub struct Param {
    /// The upstream name.
    pub name: String,
    pub location: Location,
    pub required: bool,
    /// The schema keywords, and options such as `style`.
    pub keys: Object,
}

impl Tool {
    pub fn new(description: String, method: &str, path: String) -> Self {
        Self { description, method: method.to_uppercase(), path, params: Vec::new(), keys: Object::new() }
    }

    pub fn set_key(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.insert(key.into(), value.into());
    }

    pub fn takes_body(&self) -> bool {
        matches!(self.method.as_str(), "POST" | "PUT" | "PATCH")
    }

    pub fn write_table(mut self, name: &str, source: &str, writer: &mut TomlWriter) {
        // Path params come first, so that they keep their names in a collision.
        self.params.sort_by_key(|param| param.location != Location::Path);
        let names = self.allocate_param_names();
        let path_params = self.params.iter().zip(&names).filter(|(param, _)| param.location == Location::Path);
        let portable_names: HashMap<_, _> = path_params.map(|(param, name)| (param.name.as_str(), name)).collect();
        let rename_placeholder =
            |(literal, name): (&str, Option<&str>)| match name.and_then(|name| portable_names.get(name)) {
                Some(name) => format!("{literal}{{{name}}}"),
                None => literal.into(),
            };
        let path: String = split_path_template(&self.path).map(rename_placeholder).collect();
        let path = if path.is_empty() { "/" } else { &path };
        let method = Some(&self.method).filter(|method| *method != "GET");
        writer.write_table_header(&["tools", name]);
        writer.write_keys(json!({ "description": self.description, "source": source, "method": method, "path": path }));
        let default_location = if self.takes_body() { Location::Body } else { Location::Query };
        for (param, name) in self.params.into_iter().zip(names) {
            writer.write_dotted_key(&["params", &name], &param.into_table(&name, default_location).into());
        }
        writer.write_keys(self.keys.into());
    }

    fn allocate_param_names(&self) -> Vec<String> {
        let mut names = NameAllocator::for_params();
        RESULT_ARGUMENT_NAMES.iter().for_each(|name| _ = names.allocate_name(name));
        let allocate_name = |param: &Param| {
            let location_name = get_location_name(param.location);
            let name = names::make_portable(&param.name).unwrap_or(location_name.into());
            names.allocate_name(&if names.contains_name(&name) && name != location_name {
                format!("{location_name}_{name}")
            } else {
                name
            })
        };
        self.params.iter().map(allocate_name).collect()
    }
}

impl Param {
    fn into_table(mut self, name: &str, default_location: Location) -> Object {
        if self.name != WHOLE_BODY && !self.name.is_ascii() {
            // The portable name omits non-ASCII characters, so the description includes the original.
            let description = self.keys.get("description").and_then(Value::as_str).unwrap_or_default();
            let description = sanitize_line(&format!("({}) {description}", self.name), 1000);
            self.keys.insert("description".into(), description.into());
        }
        let is_secret = self.keys.get("format").is_some_and(|format| format == "password");
        let (is_in_path, is_renamed) = (self.location == Location::Path, name != self.name);
        let options = [
            ("optional", (!self.required && !is_in_path).then_some(json!(true))),
            (
                "in",
                (!is_in_path && (is_renamed || self.location != default_location))
                    .then_some(json!(get_location_name(self.location))),
            ),
            ("as", (is_renamed && (!is_in_path || self.keys.contains_key("style"))).then_some(json!(self.name))),
            ("secret", is_secret.then_some(json!(true))),
        ];
        self.keys.extend(options.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        self.keys
    }
}

fn get_location_name(location: Location) -> &'static str {
    match location {
        Location::Path => "path",
        Location::Query => "query",
        Location::Header => "header",
        Location::Body => "body",
    }
}

/// Yields each literal part of `path`, with the name of the placeholder that follows it.
pub fn split_path_template(path: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    path.split_inclusive('}').map(|piece| match piece.strip_suffix('}').and_then(|piece| piece.split_once('{')) {
        Some((literal, name)) => (literal, Some(name)),
        None => (piece, None),
    })
}

/// Rejects a path that is malformed or that escapes the source's base URL.
pub fn check_path(path: &str) -> Result<(), &'static str> {
    let (route, query) = path.split_once('?').unwrap_or((path, ""));
    let is_malformed = |(literal, name): (&str, Option<&str>)| {
        literal.contains(['{', '}']) || name.is_some_and(|name| name.is_empty() || name.contains('{'))
    };
    if path.len() > 2000 || split_path_template(route).any(is_malformed) || query.contains(['{', '}']) {
        return Err("the path is not a valid template such as /items/{id}");
    }
    let decoded = percent_encoding::percent_decode_str(route).decode_utf8_lossy();
    if route.contains("://") || decoded.split(['/', '\\', ';']).any(|segment| segment == "..") {
        return Err("the path escapes the API's base URL");
    }
    Ok(())
}
