//! `mcpman tools`

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::{config_flag::ConfigFlag, local_client::LocalClient, output::print, runtime::block_on};
use crate::config::{Discovery, LaunchMode};

#[derive(Args)]
pub struct Tools {
    /// Print the tools/list result
    #[arg(long)]
    json: bool,
    /// List every tool, even if server.discovery is "search"
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    config: ConfigFlag,
}

impl Tools {
    pub fn run(self) -> Result<()> {
        let server = self.config.create_local_server(LaunchMode::Operator)?;
        server.executor.edit_snapshot(|snapshot| snapshot.settings.limits.page_size = usize::MAX);
        if self.all {
            server.executor.edit_snapshot(|snapshot| snapshot.catalog.set_discovery(Discovery::List));
        }
        let result = block_on(async {
            LocalClient::connect(server).await?.send_request("tools/list", json!({}), |_| Ok(false)).await
        })?;
        if self.json {
            return Ok(print(result)?);
        }
        let result: Value = serde_json::from_str(result.get())?;
        for tool in result["tools"].as_array().into_iter().flatten() {
            let get_text = |key: &str| tool[key].as_str().unwrap_or_default();
            let label = match (&tool["annotations"]["readOnlyHint"], &tool["annotations"]["destructiveHint"]) {
                (_, Value::Bool(true)) => "  [destructive]",
                (Value::Bool(false), _) => "  [writes]",
                _ => "",
            };
            print(format_args!(
                "{}({}){label}\n    {}",
                get_text("name"),
                format_signature(&tool["inputSchema"]),
                get_text("description").trim().replace('\n', "\n    ")
            ))?;
        }
        Ok(())
    }
}

/// Such as `id: integer, page?: integer`.
fn format_signature(schema: &Value) -> String {
    let format_parameter = |(name, property): (&String, &Value)| {
        let is_required = schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        let json_type = property["type"].as_str().or(property["type"][0].as_str()).unwrap_or("any");
        format!("{name}{}: {json_type}", if is_required { "" } else { "?" })
    };
    schema["properties"].as_object().into_iter().flatten().map(format_parameter).collect::<Vec<_>>().join(", ")
}
