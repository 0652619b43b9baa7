//! Validates arguments against a schema, after coercing the common mistakes of models.

mod acceptance;
mod coerce;
mod large_union;

use std::sync::{LazyLock, OnceLock};

use jsonschema::Validator;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::{
    acceptance::accepts_type,
    coerce::{Coercer, contains_empty_string, parse_stringified},
    large_union::find_invalid_large_union,
};
use super::{
    error::Error,
    portable::has_type,
    schema::{DefinitionError, compile_schema, describe_violation},
};
use crate::protocol::{Object, json, json_tokens, truncate_text};

/// From this magnitude up, a float cannot distinguish adjacent integers.
const MIN_INEXACT_FLOAT: f64 = (1u64 << 53) as f64;

/// Below the depth at which `serde_json` refuses to parse.
const MAX_SERIALIZED_DEPTH: usize = 100;

type LazySchema = LazyLock<Value, Box<dyn FnOnce() -> Value + Send>>;

pub struct ArgumentValidator {
    pub schema: LazySchema,
    /// Passes on the empty string for an optional date, rather than omit it.
    pub keeps_empty_dates: bool,
    validator: OnceLock<Validator>,
}

impl ArgumentValidator {
    pub fn new(schema: Value) -> Result<Self, DefinitionError> {
        if schema["type"] != "object" {
            return Err("the arguments' schema must have type \"object\"".into());
        }
        let validator = compile_schema(&schema)?.into();
        Ok(Self { schema: LazyLock::new(Box::new(|| schema)), keeps_empty_dates: false, validator })
    }

    /// Keeps only the schema's text until it is used. Its tree and its validator take many times that memory.
    pub fn release_compiled_schema(&mut self) {
        let text = serde_json::to_string(&*self.schema).unwrap_or_default().into_boxed_str();
        if json::parse::<IgnoredAny>(&text, MAX_SERIALIZED_DEPTH).is_ok() {
            self.schema = LazyLock::new(Box::new(move || serde_json::from_str(&text).expect("it was parsed before")));
            self.validator.take();
        }
    }

    pub fn iter_properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema["properties"].as_object().into_iter().flatten()
    }

    pub fn has_property(&self, name: &str) -> bool {
        self.schema["properties"].get(name).is_some()
    }

    pub fn is_required(&self, name: &str) -> bool {
        self.schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
    }

    /// Returns the coerced arguments. `inexact_name` names one whose number was rounded when the request was parsed.
    pub fn validate(
        &self,
        mut arguments: Object,
        inexact_name: Option<&str>,
        max_depth: usize,
    ) -> Result<Object, Error> {
        let get_schema = |name: &str| &self.schema["properties"][name];
        arguments.retain(|name, value| {
            !value.is_null() || self.is_required(name) || accepts_type(&self.schema, get_schema(name), "null")
        });
        for (name, value) in &mut arguments {
            let mut is_exact = inexact_name != Some(name);
            if let Some(text) = value.as_str()
                && !accepts_type(&self.schema, get_schema(name), "string")
                && let Some(parsed) = parse_stringified(text, max_depth)
            {
                is_exact = !json_tokens::has_inexact_number(text);
                *value = parsed;
            }
            let reason = if !convert_whole_floats(value, get_schema(name), &mut Vec::new()) {
                "an integer too large to pass on exactly, where its schema has no type \"number\""
            } else if !is_exact {
                "a number with more digits than can be passed on exactly; round it to 15 significant digits"
            } else {
                continue;
            };
            let name = truncate_text(name, 100);
            return Err(Error::bad_arguments(format!("Invalid arguments: `{name}` contains {reason}.")));
        }
        let mut arguments = Value::Object(arguments);
        let validator = self.validator.get_or_init(|| compile_schema(&self.schema).expect("it was compiled before"));
        if !validator.is_valid(&arguments) || contains_empty_string(&arguments) {
            let mut coercer = Coercer::new(&self.schema, max_depth, self.keeps_empty_dates);
            coercer.coerce_value(&mut arguments, &[vec![&self.schema]], 0);
            if !convert_whole_floats(&mut arguments, &self.schema, &mut Vec::new()) {
                return Err(Error::bad_arguments("Invalid arguments: an integer is too large to pass on exactly."));
            }
            if !validator.is_valid(&arguments) {
                return Err(self.explain_rejection(validator, &arguments));
            }
        }
        Ok(arguments.as_object_mut().map(std::mem::take).unwrap_or_default())
    }

    fn explain_rejection(&self, validator: &Validator, arguments: &Value) -> Error {
        let violation = match find_invalid_large_union(arguments, &self.schema) {
            Some(path) => {
                let subject = path.strip_prefix('/').map(|path| format!("`{}`", truncate_text(path, 100)));
                let subject = subject.as_deref().unwrap_or("the input");
                Some(format!("{subject} does not fit its schema; send fewer items to get the reason"))
            }
            None => validator.validate(arguments).err().map(|error| describe_violation(&error, "the input")),
        };
        let mut message = format!("Invalid arguments: {}.", violation.unwrap_or_default());
        let is_closed = self.schema["additionalProperties"] == false && self.schema["patternProperties"].is_null();
        let mut names = arguments.as_object().into_iter().flatten().map(|(name, _)| name);
        // A misspelled name is often reported only as the required one that is missing.
        if let Some(unknown) = names.find(|name| is_closed && !self.has_property(name)) {
            let allowed: Vec<_> = self.iter_properties().map(|(name, _)| name).collect();
            message += &format!(" The names allowed are {allowed:?}, not {:?}.", truncate_text(unknown, 100));
        }
        Error::bad_arguments(message)
    }
}

/// Converts `453.0` to `453`. Returns false if an integer is too large to be exact, and so might name another record.
///
/// `path` leads from `schema` to `value`, with `None` for an array item.
fn convert_whole_floats<'a>(value: &'a mut Value, schema: &Value, path: &mut Vec<Option<&'a str>>) -> bool {
    let mut convert_child = |key, value| {
        path.push(key);
        let is_exact = convert_whole_floats(value, schema, path);
        path.pop();
        is_exact
    };
    match value {
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or_default();
            if float.abs() >= MIN_INEXACT_FLOAT {
                return declares_number(schema, path);
            }
            if float.fract() == 0.0 {
                *number = (float as i64).into();
            }
            true
        }
        Value::Array(items) => items.iter_mut().all(|item| convert_child(None, item)),
        Value::Object(members) => members.iter_mut().all(|(key, member)| convert_child(Some(key.as_str()), member)),
        _ => true,
    }
}

fn declares_number(schema: &Value, path: &[Option<&str>]) -> bool {
    let mut branches =
        ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    let is_declared_directly = match path {
        [] => has_type(schema, "number"),
        [None, rest @ ..] => declares_number(&schema["items"], rest),
        [Some(key), rest @ ..] => {
            declares_number(schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]), rest)
        }
    };
    is_declared_directly || branches.any(|branch| declares_number(branch, path))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::error::ErrorKind, *};

    fn validate_one(schema: Value, value: Value) -> Result<Option<Value>, ErrorKind> {
        let validator = ArgumentValidator::new(json!({ "type": "object", "properties": { "a": schema } })).unwrap();
        let result = validator.validate(Object::from_iter([("a".into(), value)]), None, 64);
        result.map(|mut arguments| arguments.remove("a")).map_err(|error| error.kind())
    }

    #[test]
    fn a_value_is_coerced_only_where_the_schema_rejects_it_as_given() {
        for (json_type, given, expected) in [
            (json!("integer"), json!("5"), Some(json!(5))),
            (json!("integer"), json!(5.0), Some(json!(5))),
            (json!("integer"), json!(null), None),
            (json!("array"), json!("[1, true]"), Some(json!([1, true]))),
            (json!(["integer", "string"]), json!("5"), Some(json!("5"))),
            (json!(["integer", "null"]), json!(null), Some(json!(null))),
        ] {
            assert_eq!(validate_one(json!({ "type": json_type }), given), Ok(expected));
        }
    }

    #[test]
    fn nested_values_are_coerced_by_the_same_rule() {
        let fields = json!({
            "zip": { "type": "string" },
            "ids": { "type": "array", "items": { "type": "integer" } },
            "day": { "type": "string", "format": "date" },
            "code": { "type": "string", "minLength": 2 },
            "note": { "type": ["string", "null"] },
        });
        let schema = json!({ "anyOf": [{ "type": "object", "properties": fields }, { "type": "boolean" }] });
        for (given, expected) in [
            (json!({ "zip": null, "note": null }), json!({ "note": null })),
            (json!({ "ids": ["1007", "2.0"], "zip": "1007" }), json!({ "ids": [1007, 2], "zip": "1007" })),
            (json!({ "day": "", "zip": "" }), json!({ "zip": "" })),
            (json!({ "code": "", "ids": "" }), json!({})),
        ] {
            assert_eq!(validate_one(schema.clone(), given), Ok(Some(expected)));
        }
        for given in [json!({ "ids": [null] }), json!({ "ids": ["1e22"] }), json!({ "ids": ["1.00000000000000001"] })] {
            assert_eq!(validate_one(schema.clone(), given), Err(ErrorKind::InvalidArguments));
        }
    }

    #[test]
    fn a_value_that_its_branch_accepts_is_unchanged() {
        let build_branch = |tag, mut fields: Value| {
            fields["kind"] = json!({ "const": tag });
            json!({ "type": "object", "properties": fields })
        };
        let counted = build_branch("count", json!({ "value": { "type": "integer" } }));
        let union = json!({ "anyOf": [counted, build_branch("text", json!({ "note": { "type": "string" } }))] });
        let patterns = json!({ "patternProperties": { "^x": {} }, "additionalProperties": { "type": "integer" } });
        let lists = json!({ "anyOf": [{ "items": { "type": "integer" } }, { "type": "array" }] });
        for (schema, given) in [
            (&union, json!({ "kind": "text", "value": "123", "note": "" })),
            (&union, json!({ "kind": "text", "value": null, "note": "" })),
            (&patterns, json!({ "x1": "123", "x2": "" })),
            (&lists, json!(["123", ""])),
        ] {
            assert_eq!(validate_one(schema.clone(), given.clone()), Ok(Some(given)));
        }
        let coerced = validate_one(union, json!({ "kind": "count", "value": "123" }));
        assert_eq!(coerced, Ok(Some(json!({ "kind": "count", "value": 123 }))));
    }

    #[test]
    fn a_blank_entry_of_a_map_is_rejected_rather_than_omitted() {
        let schema = json!({ "type": "object", "additionalProperties": { "type": "integer" } });
        for blank in [json!(null), json!("")] {
            assert_eq!(validate_one(schema.clone(), json!({ "key": blank })), Err(ErrorKind::InvalidArguments));
        }
    }

    #[test]
    fn a_recursive_schema_is_coerced_at_every_depth() {
        let fields = json!({ "id": { "type": "integer" }, "next": { "$ref": "#/properties/a" } });
        let schema = json!({ "anyOf": [{ "type": "object", "properties": fields }, { "type": "boolean" }] });
        let nest = |id: Value| (0..30).fold(json!(true), |next, _| json!({ "id": id, "next": next }));
        assert_eq!(validate_one(schema, nest(json!("1"))), Ok(Some(nest(json!(1)))));
    }

    #[test]
    fn a_coercion_that_would_change_the_value_is_rejected() {
        for (json_type, given) in
            [("integer", " 5"), ("integer", "1e22"), ("number", "1234567890123456.78"), ("boolean", "yes")]
        {
            assert_eq!(validate_one(json!({ "type": json_type }), json!(given)), Err(ErrorKind::InvalidArguments));
        }
    }
}
