//! The schemas that jointly constrain one value, and their keywords that contain no subschema.

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::{import::writer::sanitize_line, protocol::Object};

/// A longer `enum` costs more tokens than it is worth.
const MAX_ENUM_COUNT: usize = 300;
const MAX_ENUM_VALUE_BYTES: usize = 200;

#[derive(Default)]
pub struct SchemaLayers<'a> {
    pub schemas: Vec<&'a Value>,
    /// The branches of a `oneOf` or `anyOf`, except null.
    pub branches: Vec<&'a Value>,
    pub has_null_branch: bool,
}

impl<'a> SchemaLayers<'a> {
    pub fn iter_keyword(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.schemas.iter().filter_map(move |schema| schema.get(keyword))
    }

    pub fn get_keyword(&self, keyword: &str) -> &'a Value {
        self.iter_keyword(keyword).next().unwrap_or(&Value::Null)
    }

    pub fn get_string(&self, keyword: &str) -> Option<&'a str> {
        self.iter_keyword(keyword).find_map(Value::as_str)
    }

    /// Returns the schema with a `discriminator`, if the value may be any of its subtypes rather than a given one.
    pub fn find_discriminated_base(&self) -> Option<&'a Value> {
        let index = self.schemas.iter().position(|schema| !schema["discriminator"].is_null())?;
        let is_extended = self.schemas[..index]
            .iter()
            .any(|schema| schema["allOf"][1].is_object() || schema["properties"].is_object());
        (!is_extended && self.branches.is_empty()).then(|| self.schemas[index])
    }

    /// Returns the values of `const` or `enum`.
    pub fn get_enum_values(&self) -> &'a [Value] {
        let enum_values = self.iter_keyword("const").next().map(std::slice::from_ref);
        let enum_values = enum_values.or(self.get_keyword("enum").as_array().map(Vec::as_slice));
        enum_values.filter(|enum_values| enum_values.len() <= MAX_ENUM_COUNT).unwrap_or_default()
    }

    fn iter_declared_types(&self) -> impl Iterator<Item = &'a str> {
        let declared = self.get_keyword("type");
        declared
            .as_array()
            .map_or(std::slice::from_ref(declared), Vec::as_slice)
            .iter()
            .take(8)
            .filter_map(Value::as_str)
    }

    pub fn is_nullable(&self) -> bool {
        self.has_null_branch
            || self.get_keyword("nullable") == true
            || self.get_keyword("x-nullable") == true
            || self.iter_declared_types().any(|type_name| type_name == "null")
            || self.get_enum_values().contains(&Value::Null)
    }

    /// Excludes null. Empty if the type is unconstrained.
    fn infer_types(&self) -> Vec<&'static str> {
        let normalize_type_name = |type_name| match type_name {
            "string" => Some("string"),
            "integer" | "int" => Some("integer"),
            "number" | "float" => Some("number"),
            "boolean" | "bool" => Some("boolean"),
            "array" => Some("array"),
            "object" => Some("object"),
            _ => None,
        };
        let declared: Option<_> =
            self.iter_declared_types().filter(|type_name| *type_name != "null").map(normalize_type_name).collect();
        let mut types: IndexSet<_> = declared.unwrap_or_default();
        if self.get_keyword("type").is_null() {
            types.extend(self.get_enum_values().iter().filter_map(get_type_name));
            types.extend(self.get_keyword("properties").is_object().then_some("object"));
            types.extend(self.get_keyword("items").is_object().then_some("array"));
        }
        types.into_iter().collect()
    }

    pub fn allows_type(&self, type_name: &str) -> bool {
        self.infer_types().contains(&type_name)
    }

    pub fn convert_constraints(&self) -> Object {
        let (mut constraints, mut types) = (Object::new(), self.infer_types());
        // The loader adds null to the `enum` of a nullable type, since TOML has no null.
        let enum_values = self.get_enum_values().iter().filter(|value| !value.is_null());
        let enum_values: Option<Vec<_>> = enum_values.map(|value| coerce_enum_value(value, &types)).collect();
        if self.get_keyword("type") == "null" || !types.is_empty() && self.is_nullable() {
            types.push("null");
        }
        let mut set_constraint = |keyword: &str, constraint: Option<Value>| {
            constraints.extend(constraint.map(|constraint| (keyword.into(), constraint)))
        };
        set_constraint(
            "type",
            if types.len() > 1 { Some(json!(types)) } else { types.first().map(|type_name| json!(type_name)) },
        );
        set_constraint("enum", enum_values.filter(|enum_values| !enum_values.is_empty()).map(Value::from));
        let format = self.get_string("format").filter(|format| format.len() < 40 && types.contains(&"string"));
        // Swagger's and OpenAPI 3.1's spellings of a file.
        let is_file = self.get_keyword("type") == "file"
            || self.get_keyword("contentEncoding").is_null()
                && self
                    .get_string("contentMediaType")
                    .is_some_and(|name| !name.contains("json") && !name.starts_with("text/"));
        let format = if is_file { Some("binary") } else { format };
        set_constraint("format", format.map(Value::from));
        let get_number = |keyword| parse_number(self.get_keyword(keyword));
        for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
            // Before OpenAPI 3.1, the exclusive keyword was a boolean that modified the inclusive one.
            set_constraint(if self.get_keyword(exclusive) == true { exclusive } else { bound }, get_number(bound));
            set_constraint(exclusive, get_number(exclusive));
        }
        set_constraint("multipleOf", get_number("multipleOf").filter(|step| step.as_f64() > Some(0.0)));
        for count in ["minLength", "maxLength", "minItems", "maxItems"] {
            set_constraint(count, get_number(count).filter(|count| count.as_i64() >= Some(0)));
        }
        set_constraint("uniqueItems", (self.get_keyword("uniqueItems") == true).then_some(true.into()));
        constraints
    }

    /// Returns the sentences to append to the description. A `default` keyword would be sent, so it is only described.
    pub fn build_description_notes(&self, constraints: &Object) -> Vec<String> {
        let default = self.get_keyword("default");
        let items = default.as_array().map_or(std::slice::from_ref(default), Vec::as_slice);
        let violates_enum =
            |item| constraints.get("enum").and_then(Value::as_array).is_some_and(|values| !values.contains(item));
        let is_useful =
            (1..=10).contains(&items.len()) && items.iter().all(|item| is_short_scalar(item) && !violates_enum(item));
        let default = (is_useful && default != "").then(|| sanitize_line(&format!("Default: {default}."), 300));
        default.into_iter().chain((self.get_keyword("deprecated") == true).then(|| "Deprecated.".into())).collect()
    }
}

/// Generators also write a bound of 10 as `"10"` or `10.0`.
fn parse_number(constraint: &Value) -> Option<Value> {
    let number =
        constraint.as_number().cloned().or_else(|| constraint.as_str().filter(|text| text.len() < 40)?.parse().ok())?;
    let integer = number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0 && float.abs() < 1e15);
    Some(integer.map_or(number.into(), |float| (float as i64).into()))
}

fn get_type_name(value: &Value) -> Option<&'static str> {
    match value {
        Value::String(_) => Some("string"),
        Value::Bool(_) => Some("boolean"),
        Value::Number(number) => Some(if number.is_f64() { "number" } else { "integer" }),
        Value::Array(_) => Some("array"),
        Value::Object(_) => Some("object"),
        Value::Null => None,
    }
}

/// Whether `value` is a short scalar that TOML represents exactly.
fn is_short_scalar(value: &Value) -> bool {
    value
        .as_str()
        .map_or(value.is_boolean() || value.is_i64() || value.is_f64(), |text| text.len() <= MAX_ENUM_VALUE_BYTES)
}

/// Coerces `value` to one of `types`. Specs often list `1` for `"1"`, or the reverse, which would leave no valid value.
fn coerce_enum_value(value: &Value, types: &[&str]) -> Option<Value> {
    let has_allowed_type = |value: &Value| {
        is_short_scalar(value)
            && (get_type_name(value).is_some_and(|type_name| types.contains(&type_name))
                || value.is_number() && types.contains(&"number"))
    };
    let value = Some(value).filter(|value| is_short_scalar(value))?;
    let coerce = || value.as_str().map_or_else(|| Some(value.to_string().into()), |text| text.parse().ok());
    Some(value.clone()).filter(has_allowed_type).or_else(|| coerce().filter(has_allowed_type))
}
