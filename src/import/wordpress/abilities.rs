//! Generates one tool for each ability that the site shows over REST.

use anyhow::Result;
use serde_json::{Value, json};

use super::tool_set::ToolSet;
use crate::{
    config::param::Location,
    import::{
        schema::{ConversionError, SchemaConverter},
        tool::{Param, Tool, check_path},
        writer::{join_sentences, sanitize_line},
    },
};

pub const ABILITIES_ROUTE: &str = "wp-abilities/v1/abilities";

pub fn add_ability_tools(tools: &mut ToolSet) -> Result<()> {
    let abilities = tools.site.fetch_all_pages(ABILITIES_ROUTE)?;
    let mut converter =
        SchemaConverter::new(&abilities, abilities.to_string().len(), abilities.as_array().map_or(0, Vec::len));
    for ability in abilities.as_array().into_iter().flatten() {
        let name = ability["name"].as_str().unwrap_or_default();
        let tool_name = tools.names.allocate_name(&name.replace(['/', '-'], "_"));
        let result = match is_read_only(ability) || tools.options.allows_writes() {
            true => converter.convert_within_budget(|converter| build_tool(name, ability, converter)),
            false => Err("the ability is not marked read-only; pass --write".into()),
        };
        match result {
            Ok(tool) => tools.write_tool(&tool_name, tool, true),
            Err(reason) => tools.config.report_omission(&format!("the ability {name}"), &reason),
        }
    }
    Ok(())
}

fn is_read_only(ability: &Value) -> bool {
    ability["meta"]["annotations"]["readonly"] == true
}

fn build_tool<'a>(
    name: &str,
    ability: &'a Value,
    converter: &mut SchemaConverter<'a>,
) -> Result<Tool, ConversionError> {
    let path = format!("{ABILITIES_ROUTE}/{name}/run");
    check_path(&path)?;
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'/')) {
        return Err("the name is not that of an ability".into());
    }
    // WordPress accepts only the method that the annotations imply.
    let annotations = &ability["meta"]["annotations"];
    let method = match () {
        _ if is_read_only(ability) => "GET",
        _ if annotations["destructive"] == true && annotations["idempotent"] == true => "DELETE",
        _ => "POST",
    };
    let sentences = ["label", "description"].map(|key| sanitize_line(ability[key].as_str().unwrap_or_default(), 1000));
    let mut tool = Tool::new(join_sentences(sentences), method, path);
    let schema = &ability["input_schema"];
    if schema.is_object() {
        let (mut keys, location) =
            (converter.convert_param(&[schema])?, if tool.takes_body() { Location::Body } else { Location::Query });
        if location == Location::Query && keys.get("type") == Some(&json!("object")) {
            keys.insert("style".into(), "deepObject".into());
        }
        let has_required_property = keys.get("required").is_some();
        let required = schema.get("default").is_none() && (has_required_property || schema["type"] != "object");
        tool.params.push(Param { name: "input".into(), location, required, keys });
    }
    tool.set_key("restricted", true);
    tool.set_key("destructive", (method != "GET").then_some(true));
    Ok(tool)
}
