//! `mcpman call`

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    config_flag::ConfigFlag,
    local_client::LocalClient,
    output::{print, print_note},
    runtime::block_on,
};
use crate::{
    catalog::{EntryKind, check_value},
    config::LaunchMode,
    protocol::{Object, json, json_tokens::has_inexact_number},
};

#[derive(Args)]
pub struct Call {
    tool: String,
    /// A value is text, or JSON where the tool expects a number, boolean, array or object
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,
    /// Print the whole result
    #[arg(long)]
    json: bool,
    /// Confirm a destructive call without a prompt
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallResult {
    content: Vec<Value>,
    is_error: bool,
}

impl Call {
    pub fn run(self) -> Result<()> {
        let server = self.config.create_local_server(LaunchMode::Operator)?;
        let snapshot = server.get_snapshot();
        let catalog = &snapshot.catalog;
        let tool = catalog.get_entry(EntryKind::Tool, &self.tool).map(|tool| &tool.arguments);
        let validator = tool.or_else(|| Some(catalog.find_discovery_tool(&self.tool)?.get_validator()));
        let validator = validator.with_context(|| {
            let suggestion = catalog.suggest_name(EntryKind::Tool, &self.tool, |_| true);
            format!("there is no tool {:?}; `mcpman tools` lists them.{suggestion}", self.tool)
        })?;
        let mut arguments = Object::new();
        for argument in &self.arguments {
            let (name, value) = argument.split_once('=').context("write each argument as NAME=VALUE")?;
            let schema = &validator.schema["properties"][name];
            let expects_array = schema["type"] == "array";
            ensure!(
                !expects_array || value.starts_with('['),
                "{name} is a list; write it as JSON, such as {name}='[\"a\",\"b\"]'"
            );
            ensure!(
                arguments.insert(name.into(), parse_argument(name, value, schema)?).is_none(),
                "{name} is given twice; write a list as {name}='[1,2]'"
            );
        }
        let params = json!({ "name": self.tool, "arguments": arguments });
        let raw_result = block_on(async {
            LocalClient::connect(server)
                .await?
                .send_request("tools/call", params, |prompt| self.confirm_call(prompt))
                .await
        })?;

        let result: CallResult = serde_json::from_str(raw_result.get())?;
        let text = result.content.iter().map(format_content).collect::<Vec<_>>().join("\n");
        if self.json {
            print(raw_result)?;
        } else if !result.is_error {
            print(&text)?;
        }
        if result.is_error { bail!(text) } else { Ok(()) }
    }

    fn confirm_call(&self, prompt: &str) -> Result<bool> {
        if self.yes {
            return Ok(true);
        }
        ensure!(
            io::stdin().is_terminal(),
            "{} is destructive, and there is no terminal to confirm on; pass --yes",
            self.tool
        );
        print_note(format_args!("{prompt}\nType y to continue:"));
        let input = io::stdin().lines().next().transpose()?.unwrap_or_default();
        Ok(matches!(input.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}

/// The server parses a string only where the schema rejects strings, so a list or an object is parsed here if the
/// schema accepts it.
fn parse_argument(name: &str, text: &str, schema: &Value) -> Result<Value> {
    let parsed = json::parse::<Value>(text, 64).ok().filter(|value| value.is_array() || value.is_object());
    let Some(parsed) = parsed.filter(|value| check_value(schema, value, "").is_ok()) else { return Ok(text.into()) };
    ensure!(!has_inexact_number(text), "{name} contains a number with more digits than can be passed on exactly");
    Ok(parsed)
}

fn format_content(content: &Value) -> String {
    let media_type = content["mimeType"].as_str().or(content["resource"]["mimeType"].as_str()).unwrap_or_default();
    content["text"].as_str().map_or_else(|| format!("[{media_type}; --json prints it as base64]"), str::to_owned)
}
