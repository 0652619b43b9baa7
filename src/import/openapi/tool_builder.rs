//! Converts one operation to a tool.

use indexmap::IndexMap;
use serde_json::json;

use super::{
    body::Body,
    operation::Operation,
    parameter,
    security::Credential,
    values::{get_essence, get_short_string, iter_members, normalize_media_type},
};
use crate::{
    config::param::Location,
    import::{
        description::convert_description,
        reference::resolve_reference,
        schema::{ConversionError, SchemaConverter},
        tool::{Param, Tool, check_path, split_path_template},
        writer::{join_sentences, sanitize_line},
    },
    protocol::Object,
};

const MAX_DESCRIPTION_BYTES: usize = 1000;

/// The optional parts that a tool omits, each with the reason.
pub type OmittedParts = Vec<(String, String)>;

pub fn build_tool<'a>(
    operation: &Operation<'a>,
    credentials: &[Credential],
    converter: &mut SchemaConverter<'a>,
) -> Result<(Tool, OmittedParts), ConversionError> {
    // Specs add a fragment to distinguish two operations on one path. The loader would interpolate `${`.
    let path = operation.path.split('#').next().unwrap_or_default().trim_start_matches('/').replace("${", "%24{");
    check_path(&path)?;
    let (mut tool, mut omitted_parts) =
        (Tool::new(build_description(operation), operation.method, path), OmittedParts::new());
    converter.consume_budget(tool.description.len())?;

    let mut parameters_by_key = IndexMap::new();
    for parameter in operation.iter_parameters() {
        let parameter = parameter?;
        let name_and_location = get_short_string(&parameter["name"]).zip(get_short_string(&parameter["in"]));
        let (name, parameter_in) = name_and_location.ok_or("a parameter lacks `name` or `in`")?;
        converter.consume_budget(name.len())?;
        parameters_by_key.insert(
            (parameter_in, if parameter_in == "header" { name.to_lowercase() } else { name.into() }),
            parameter,
        );
    }
    for name in split_path_template(&tool.path).filter_map(|(_, name)| name) {
        if tool.params.iter().all(|param| param.name != name) {
            tool.params.push(match parameters_by_key.get(&("path", name.into())) {
                Some(parameter) => parameter::convert_parameter(operation, parameter, Location::Path, converter)?,
                None => {
                    let keys = Object::from_iter([("type".into(), json!("string"))]);
                    Param { name: name.into(), location: Location::Path, required: true, keys }
                }
            });
        }
    }
    for ((parameter_in, name), parameter) in &parameters_by_key {
        match parameter::map_location(parameter_in, name, credentials) {
            Ok(Some(location)) => {
                tool.params.push(parameter::convert_parameter(operation, parameter, location, converter)?)
            }
            Ok(None) => {}
            Err(reason) if parameter["required"] == true => {
                return Err(format!("required parameter `{name}`: {reason}").into());
            }
            Err(reason) => omitted_parts.push((format!("the parameter `{name}`"), reason.into())),
        }
    }
    let filter_by_location = |requested| {
        parameters_by_key
            .iter()
            .filter(move |((parameter_in, _), _)| *parameter_in == requested)
            .map(|(_, parameter)| *parameter)
    };
    for parameter in filter_by_location("querystring") {
        let params = parameter::convert_query_string(parameter, converter)?.into_iter();
        tool.params.extend(
            params.filter(|param| matches!(parameter::map_location("query", &param.name, credentials), Ok(Some(_)))),
        );
    }
    let body =
        Body::from_operation(operation, filter_by_location("body").next(), filter_by_location("formData").collect())?;
    match body {
        Some(body) if operation.is_write() => body.add_to_tool(&mut tool, operation, credentials, converter)?,
        Some(body) if body.is_empty() => {}
        Some(body) if body.required => return Err("a body is required, but the method cannot have one".into()),
        Some(_) => omitted_parts.push(("the body".into(), "the method cannot have a body".into())),
        None => {}
    }
    tool.set_key("accept", select_accept_header(operation));
    Ok((tool, omitted_parts))
}

fn build_description(operation: &Operation) -> String {
    let get_text = |key| {
        let text = [operation.definition, operation.path_item].into_iter().find_map(|level| level[key].as_str());
        convert_description(text.unwrap_or_default(), MAX_DESCRIPTION_BYTES)
    };
    let (summary, details) = (get_text("summary"), get_text("description"));
    let starts_with_summary = details
        .strip_prefix(summary.trim_end_matches('.'))
        .is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
    let description = if summary.is_empty() && details.is_empty() {
        format!("{} {}", operation.method.to_uppercase(), operation.path)
    } else if starts_with_summary {
        details
    } else {
        join_sentences([summary, details])
    };
    let warning = if operation.definition["deprecated"] == true { "Deprecated. " } else { "" };
    sanitize_line(&format!("{warning}{description}"), MAX_DESCRIPTION_BYTES)
}

/// Returns `None` if the operation can return `application/json`.
fn select_accept_header(operation: &Operation) -> Option<String> {
    let success_responses =
        iter_members(&operation.definition["responses"]).filter(|(status, _)| status.starts_with('2'));
    let success_responses =
        success_responses.filter_map(|(_, response)| resolve_reference(&operation.spec.root, response).ok());
    let mut response_types = operation.get_media_types("produces");
    response_types.extend(
        success_responses
            .flat_map(|response| iter_members(&response["content"]))
            .map(|(media_type, _)| normalize_media_type(media_type)),
    );
    if response_types.iter().any(|media_type| media_type == "application/json" || media_type == "*/*") {
        return None;
    }
    response_types.retain(|media_type| media_type.contains('/'));
    response_types
        .iter()
        .find(|media_type| get_essence(media_type).ends_with("json"))
        .or(response_types.first())
        .cloned()
}
