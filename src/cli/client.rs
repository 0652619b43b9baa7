//! `mcpman client`

use std::{env, path};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use url::Url;

use super::{
    config_flag::ConfigFlag,
    output::{print, print_note},
};
use crate::{
    config::{Config, Document, LaunchMode, is_local_test, is_loopback},
    daemon::build::build_server,
    protocol::Object,
    source::sql::sqlite::parse_path,
};

const TOKEN_VARIABLE: &str = "MCPMAN_TOKEN";

#[derive(Args)]
pub struct Client {
    app: ClientApp,
    /// Connect to this address [default: server.url if it is set, else stdio]
    #[arg(long)]
    url: Option<Url>,
    /// Start mcpman on this machine, even though server.url is set
    #[arg(long, conflicts_with_all = ["url", "token"])]
    stdio: bool,
    /// Send a bearer token rather than sign in
    #[arg(long)]
    token: bool,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ClientApp {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
}

impl Client {
    pub fn run(self) -> Result<()> {
        let document = self.config.load_document_for(LaunchMode::DesktopClient);
        if let (Err(_), Some(url), None) = (&document, &self.url, &self.config.config) {
            // The server is on another machine.
            return self.print_remote(url.host_str().unwrap_or("mcpman"), url, self.token);
        }
        let document = document?;
        let config = Config::load(&document)?;
        let settings = &config.settings;
        match self.url.as_ref().or(settings.public_url.as_ref()).filter(|_| !self.stdio) {
            Some(url) => {
                let requires_token = config.oauth.is_none() && !settings.anonymous;
                self.print_remote(&settings.info.name, url, self.token || requires_token)
            }
            None if self.token => bail!("--token is for a remote server; pass --url, or set server.url"),
            None => self.print_local(&document, &config),
        }
    }

    fn print_local(&self, document: &Document, config: &Config) -> Result<()> {
        // A client would only report that the server failed to start.
        let build = build_server(document)?;
        let path_to_string = |path: &path::Path| path.to_str().map(str::to_owned).context("a path is not UTF-8");
        let mut arguments = vec!["stdio".to_owned()];
        let mut variables = Object::new();
        for (name, value) in &build.used_environment {
            if value.is_none() {
                print_note(format_args!(
                    "{name} is a secret, so it is not printed. Fill it in, or keep it in mcpman.env."
                ));
            }
            variables.insert(name.clone(), value.clone().unwrap_or_else(|| self.app.format_variable(name)).into());
        }
        // A client starts the server in an arbitrary working directory.
        let mut paths = vec!["SSL_CERT_FILE"];
        match document.get_absolute_path() {
            Some(path) => arguments.extend(["--config".into(), path_to_string(&path)?]),
            None if is_local_test() => _ = variables.insert("STDT_MCP_LOCAL_TEST".into(), "1".into()),
            None => paths.push("DB_PATH"),
        }
        for (name, value) in paths.into_iter().filter_map(|name| Some((name, env::var_os(name)?))) {
            if !value.is_empty() {
                let value = if name == "DB_PATH" { parse_path(value.as_ref())? } else { value.into() };
                variables.insert(name.into(), path_to_string(&path::absolute(value)?)?.into());
            }
        }
        let mut server =
            json!({ "type": "stdio", "command": path_to_string(&env::current_exe()?)?, "args": arguments });
        if !variables.is_empty() {
            server["env"] = variables.into();
        }
        self.print_settings(&config.settings.info.name, server)
    }

    fn print_remote(&self, name: &str, url: &Url, sends_token: bool) -> Result<()> {
        if self.app == ClientApp::ClaudeDesktop {
            print_note(
                "Claude Desktop's file takes no remote servers. Paste this under Settings, Connectors, Add custom connector.",
            );
            if is_loopback(url) {
                print_note(format_args!(
                    "warning: {url} is a loopback address. A connector connects from its vendor's servers, and cannot \
                     reach it. Pass --stdio, or set server.url to a public https:// address."
                ));
            } else if sends_token {
                print_note("warning: a connector cannot send a token. It signs in with OAuth, which needs server.url.");
            }
            return Ok(print(url)?);
        }
        let mut server = json!({ "type": "http", "url": url.as_str() });
        if sends_token {
            print_note(format_args!(
                "Set {TOKEN_VARIABLE} to a token from `mcpman token add NAME` where the client runs."
            ));
            server["headers"] =
                json!({ "Authorization": format!("Bearer {}", self.app.format_variable(TOKEN_VARIABLE)) });
        }
        self.print_settings(name, server)
    }

    fn print_settings(&self, name: &str, mut server: Value) -> Result<()> {
        let has_no_type =
            self.app == ClientApp::ClaudeDesktop || (self.app == ClientApp::Cursor && server["type"] == "http");
        server.as_object_mut().filter(|_| has_no_type).map(|server| server.shift_remove("type"));
        let (file, key) = match self.app {
            ClientApp::ClaudeDesktop => ("claude_desktop_config.json (Settings, Developer, Edit Config)", "mcpServers"),
            ClientApp::ClaudeCode => (".mcp.json in your project", "mcpServers"),
            ClientApp::Cursor => ("~/.cursor/mcp.json", "mcpServers"),
            ClientApp::Vscode => (".vscode/mcp.json in your project", "servers"),
        };
        print_note(format_args!("Merge this into {file}:"));
        Ok(print(format_args!("{:#}", json!({ key: { format_server_key(name): server } })))?)
    }
}

/// The server's key in a client's settings. Clients prefix tool names with it.
pub fn format_server_key(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "mcpman".into() } else { words.join("-").to_lowercase() }
}

impl ClientApp {
    /// The reference to the environment variable `name` in this client's settings.
    fn format_variable(self, name: &str) -> String {
        match self {
            Self::ClaudeDesktop => format!("<{name}>"),
            Self::ClaudeCode => format!("${{{name}}}"),
            Self::Cursor | Self::Vscode => format!("${{env:{name}}}"),
        }
    }
}
