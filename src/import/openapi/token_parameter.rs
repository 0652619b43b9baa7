//! Finds a required parameter that repeats the credential, which a model must not be asked for.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    operation::Operation,
    values::{MAX_ENTRY_COUNT, get_short_string, iter_entries, iter_members},
};
use crate::import::reference::resolve_reference;

/// In lower case, and without punctuation.
const NAMES: [&str; 4] = ["token", "accesstoken", "authtoken", "apikey"];
const DESCRIPTIONS: [&str; 4] = ["authentication token", "auth token", "api key", "api token"];

pub struct TokenParameter<'a> {
    pub name: &'a str,
    /// `query`, `header` or `formData`.
    pub parameter_in: &'a str,
    description: &'a Value,
}

/// Has the names of the token parameters that most operations require.
pub struct TokenParameterFinder(HashSet<String>);

impl TokenParameterFinder {
    pub fn new(operations: &[Operation]) -> Self {
        let mut counts = HashMap::<_, usize>::new();
        operations.iter().filter_map(find_candidate).for_each(|found| *counts.entry(found.name).or_default() += 1);
        counts.retain(|_, count| *count * 2 > operations.len());
        Self(counts.into_keys().map(str::to_owned).collect())
    }

    /// A token may also be data, as in "The API key to revoke", so the spec must suggest that it is not.
    pub fn find_parameter<'a>(&self, operation: &Operation<'a>) -> Option<TokenParameter<'a>> {
        find_candidate(operation).filter(|parameter| {
            let description = get_short_string(parameter.description).unwrap_or_default().to_lowercase();
            let sentence = description.split(['.', '\n']).next().unwrap_or_default().trim();
            let subject = sentence.trim_start_matches("your ").trim_end_matches(" for authentication");
            self.0.contains(parameter.name) || DESCRIPTIONS.contains(&subject)
        })
    }
}

fn find_candidate<'a>(operation: &Operation<'a>) -> Option<TokenParameter<'a>> {
    let convert_parameter = |parameter: &'a Value| {
        let (name, parameter_in) = get_short_string(&parameter["name"]).zip(parameter["in"].as_str())?;
        let is_candidate = parameter["required"] == true && matches!(parameter_in, "query" | "header" | "formData");
        is_candidate.then_some(TokenParameter { name, parameter_in, description: &parameter["description"] })
    };
    let parameters = operation.iter_parameters().take(MAX_ENTRY_COUNT).flatten().filter_map(convert_parameter);
    let form_fields = find_form_schema(operation).into_iter().flat_map(|schema| {
        iter_entries(&schema["required"]).filter_map(get_short_string).map(move |name| TokenParameter {
            name,
            parameter_in: "formData",
            description: &schema["properties"][name]["description"],
        })
    });
    parameters.chain(form_fields).find(|found| NAMES.contains(&&*found.name.to_lowercase().replace(['_', '-'], "")))
}

/// Returns `None` if the body may be JSON, which is preferred.
fn find_form_schema<'a>(operation: &Operation<'a>) -> Option<&'a Value> {
    let resolve = |value| resolve_reference(&operation.spec.root, value).ok();
    let content = &resolve(&operation.definition["requestBody"])?["content"];
    let (_, media) = iter_members(content).find(|(media_type, _)| media_type.contains("form"))?;
    resolve(&resolve(media)?["schema"]).filter(|_| iter_members(content).all(|(other, _)| !other.contains("json")))
}
