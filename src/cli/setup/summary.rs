//! What `setup` prints when it has succeeded.

use anyhow::Result;
use serde_json::json;
use url::Url;

use super::step::CONFIG_FILE;
use crate::{
    cli::{client::format_server_key, output::print},
    config::{Config, Document, access::OAuth},
    daemon::build::build_server,
};

pub fn print_client_instructions(url: &Url) -> Result<()> {
    let document = Document::read(CONFIG_FILE.as_ref())?;
    let config = Config::load(&document)?;
    let name = format_server_key(&config.settings.info.name);
    let sign_in = match &config.oauth {
        Some(OAuth::BuiltIn { sign_in: Some(sign_in), .. }) => {
            format!("with a WordPress account that has one of these roles: {}", sign_in.roles.join(", "))
        }
        Some(OAuth::External(jwt)) => format!("at {}", jwt.issuer),
        _ => "with a token from `mcpman token add NAME`".into(),
    };
    let write_note = match build_server(&document)?.snapshot.catalog.has_writes() {
        true => format!("Review the assistant's changes at {url}/changes"),
        false => "The tools only read. For WordPress, `--publish` adds those that edit and publish.".into(),
    };
    Ok(print(format_args!(
        "\nmcpman is ready. Give your assistant this URL:\n\n    {url}\n\n\
         claude.ai, Claude Desktop  Settings > Connectors > Add custom connector\n\
         ChatGPT                    In developer mode, create a connector with OAuth\n\
         Claude Code                claude mcp add --transport http {name} {url}\n\
         Cursor                     Merge into ~/.cursor/mcp.json: {}\n\
         VS Code                    code --add-mcp '{}'\n\n\
         Sign in {sign_in}.\n{write_note}",
        json!({ "mcpServers": { &name: { "url": url.as_str() } } }),
        json!({ "name": name, "type": "http", "url": url.as_str() }),
    ))?)
}
