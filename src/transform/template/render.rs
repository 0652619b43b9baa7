//! Compiles and renders a template.

use std::{collections::BTreeMap, error::Error as _};

use anyhow::Result;
use minijinja::{
    AutoEscape, Environment, ErrorKind, Value,
    machinery::{self, CodeGenerator, Instructions},
    value::Serde,
};

use super::{environment::build_environment, instrument, validate};
use crate::{
    config::{SourceSnippet, param::Param},
    protocol::Object,
    transform::{
        guard::run_guarded,
        limits::{TransformError, TransformLimits},
    },
};

/// The template's name in error messages.
const NAME: &str = "text";
/// One unit of fuel pays for an instruction or for 64 bytes, and a growing buffer may hold twice its length.
const MEMORY_BYTES_PER_FUEL: usize = 128;

pub struct Template {
    text: String,
    params: Vec<Param>,
}

impl Template {
    pub fn new(SourceSnippet { text, source_location }: SourceSnippet, params: &[Param]) -> Result<Self> {
        if !params.is_empty() {
            let names: Vec<_> = params.iter().map(|param| param.name.as_str()).collect();
            check_text(&text, &names).map_err(|message| source_location.error(message))?;
        }
        Ok(Self { text, params: params.to_vec() })
    }

    /// The text, if it has no params and so needs no rendering: `{{` is then only text.
    pub fn as_fixed_text(&self) -> Option<&str> {
        self.params.is_empty().then_some(&self.text)
    }

    pub fn render(&self, arguments: &Object, limits: &TransformLimits) -> Result<String, TransformError> {
        if let Some(text) = self.as_fixed_text() {
            return Ok(text.into());
        }
        let variables = self
            .params
            .iter()
            .filter_map(|param| Some((param.name.as_str(), Value::from(Serde(param.get_value(arguments)?)))));
        render_text(&self.text, Value::from_pairs(variables), limits)
    }
}

/// The instructions borrow `text`, so they are compiled for each render. That takes microseconds.
fn compile_text(text: &str) -> Result<Instructions<'_>, minijinja::Error> {
    let mut generator = CodeGenerator::new(NAME, text);
    generator.compile_stmt(&machinery::parse(text, NAME, Default::default())?);
    Ok(generator.finish().0)
}

pub(super) fn check_text(text: &str, param_names: &[&str]) -> Result<(), String> {
    let describe = |error: &dyn std::fmt::Display| format!("`text`: {error}");
    let environment = build_environment();
    validate::check_syntax_size(text).map_err(|error| describe(&error))?;
    let program = compile_text(text).map_err(|error| describe(&error))?;
    validate::check_called_names(&program, &environment).map_err(|error| describe(&error))?;
    let used = environment.template_from_str(text).map_err(|error| describe(&error))?.undeclared_variables(false);
    let is_known = |name: &str| param_names.contains(&name) || environment.globals().any(|(global, _)| global == name);
    if let Some(name) = used.iter().filter(|name| !is_known(name)).min() {
        return Err(format!("`text` names {name}; add `params.{name} = {{ type = \"string\" }}`"));
    }
    match param_names.iter().find(|name| !used.contains(**name) && text.contains(&format!("{{{name}}}"))) {
        Some(name) => Err(format!("in `text`, write {{{name}}} as {{{{ {name} }}}}")),
        None => Ok(()),
    }
}

pub(super) fn render_text(text: &str, variables: Value, limits: &TransformLimits) -> Result<String, TransformError> {
    let mut environment: Environment = build_environment();
    instrument::add_check_filters(&mut environment);
    environment.set_fuel(Some((limits.max_memory_bytes / MEMORY_BYTES_PER_FUEL) as u64));
    let mut program = compile_text(text).map_err(convert_error)?;
    instrument::insert_checks(&mut program);
    let mut rendered = String::new();
    run_guarded(limits, || {
        let (blocks, mut output) = (BTreeMap::new(), machinery::make_string_output(&mut rendered));
        let outcome = machinery::eval(&environment, &program, variables, &blocks, &mut output, AutoEscape::None);
        outcome.map(drop).map_err(convert_error)
    })?;
    if rendered.len() > limits.max_output_bytes {
        return Err(TransformError::OutputTooLarge { max_bytes: limits.max_output_bytes });
    }
    Ok(rendered)
}

fn convert_error(error: minijinja::Error) -> TransformError {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<minijinja::Error>()).unwrap_or(&error);
    match cause.kind() {
        ErrorKind::OutOfFuel => TransformError::WorkLimitExceeded,
        _ => TransformError::Evaluation(error.to_string()),
    }
}
