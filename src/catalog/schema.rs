//! Compiles JSON Schemas, and describes violations of them.

use std::fmt;

use jsonschema::{PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::Value;

use crate::protocol::truncate_text;

/// Why an entry cannot be added to a catalog.
#[derive(Debug)]
pub struct DefinitionError {
    message: String,
    /// The top-level property whose schema is not valid, if that is the cause.
    pub property_name: Option<String>,
}

impl<T: Into<String>> From<T> for DefinitionError {
    fn from(message: T) -> Self {
        Self { message: message.into(), property_name: None }
    }
}

impl fmt::Display for DefinitionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

pub(super) fn compile_schema(schema: &Value) -> Result<Validator, DefinitionError> {
    // The default engine backtracks, which a caller's text could exploit.
    let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
    options.build(schema).map_err(|error| {
        let pointer = error.instance_path().as_str();
        let property_name = pointer.strip_prefix("/properties/").and_then(|rest| rest.split('/').next());
        DefinitionError {
            message: format!("the schema is not valid at `{pointer}`: {error}"),
            property_name: property_name.map(str::to_owned),
        }
    })
}

/// For a schema that is used once.
pub fn check_value(schema: &Value, value: &Value, subject: &str) -> Result<(), String> {
    let validator = compile_schema(schema).map_err(|error| error.message)?;
    validator.validate(value).map_err(|error| describe_violation(&error, subject))
}

/// Names the invalid part and its rule, without quoting a value that may be large or secret.
pub(super) fn describe_violation(error: &ValidationError, root_name: &str) -> String {
    if let Some(nearest) = find_nearest_branch_error(error) {
        return describe_violation(nearest, root_name);
    }
    let subject = match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => format!("`{}`", truncate_text(path, 100)),
        None => root_name.into(),
    };
    let rule = match error.kind() {
        ValidationErrorKind::Enum { options } => format!("{subject} must be one of {options}"),
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let rules = context.iter().filter_map(|errors| Some(describe_violation(errors.first()?, root_name)));
            format!("{subject} fits none of its choices: {}", rules.collect::<Vec<_>>().join("; "))
        }
        _ => error.masked_with(subject.as_str()).to_string(),
    };
    let names_subject = subject == root_name || rule.contains(&subject);
    truncate_text(&if names_subject { rule } else { format!("{subject}: {rule}") }, 1000).into_owned()
}

/// For a failed `anyOf` or `oneOf`, returns the first error of the branch that the value most likely meant.
fn find_nearest_branch_error<'a>(error: &'a ValidationError) -> Option<&'a ValidationError<'static>> {
    let (ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }) = error.kind() else {
        return None;
    };
    let get_depth = |error: &ValidationError| error.instance_path().as_str().matches('/').count();
    let has_other_type = |cause: &ValidationError| {
        matches!(cause.kind(), ValidationErrorKind::Type { .. }) && get_depth(cause) == get_depth(error)
    };
    // A field with one allowed value usually selects the branch.
    let has_other_tag = |cause: &ValidationError| match cause.kind() {
        ValidationErrorKind::Enum { options } => options.as_array().is_some_and(|options| options.len() == 1),
        kind => matches!(kind, ValidationErrorKind::Constant { .. }),
    };
    let branches = context.iter().filter(|errors| !errors.iter().any(has_other_type));
    let nearest = branches.min_by_key(|errors| {
        let depth = errors.iter().map(get_depth).min();
        (errors.iter().any(has_other_tag), std::cmp::Reverse(depth), errors.len())
    });
    nearest.filter(|errors| !errors.iter().any(has_other_tag))?.first()
}
