//! `mcpman demo`

mod sample_api;
mod summary_tool;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use clap::Args;
use log::LevelFilter;
use serde_json::{Value, json};

use super::{output::print, runtime::block_on};
use crate::{
    auth::tokens,
    catalog::Error,
    config::{Document, Storage},
    daemon::{self, ShutdownSignals, build::build_server, listener::Listener},
    journal::{ChangeFilter, Journal},
    server::Server,
    telemetry::logger::{self, Destination},
    transport::fastcgi,
};

const CONFIG: &str = include_str!("mcpman.toml");

#[derive(Args)]
pub struct Demo {
    /// Exit after the calls
    #[arg(long)]
    once: bool,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let directory = tempfile::Builder::new().prefix("mcpman-demo-").tempdir()?;
        block_on(self.run_in_directory(directory.path()))
    }

    async fn run_in_directory(self, directory: &Path) -> Result<()> {
        let signals = ShutdownSignals::new()?;
        let config = directory.join("mcpman.toml");
        let http = Listener::bind_http("127.0.0.1:8765").or_else(|_| Listener::bind_http("127.0.0.1:0"))?;
        let url = format!("http://{}/mcp", http.get_tcp_address().context("the HTTP listener has no address")?);
        let entities = sample_api::create_entities();
        let api_url = format!("http://{}", sample_api::start_server(entities.clone()).await?);
        fs::write(&config, CONFIG.replace("${DEMO_URL}", &url).replace("${DEMO_API}", &api_url))?;
        rusqlite::Connection::open(directory.join("shop.db"))?.execute_batch(include_str!("shop.sql"))?;
        let mut snapshot = build_server(&Document::read(&config)?)?.snapshot;
        snapshot.catalog.insert_entry(summary_tool::create_tool(&entities).into_entry().map_err(Error::other)?);
        let server = Server::new(snapshot);
        let socket = directory.join("mcpman.sock");
        let storage = Storage::Files { state: directory.join("var"), sessions: directory.join("var/sessions") };
        daemon::start_listeners(&server, &storage, vec![Listener::bind_fastcgi(&socket.to_string_lossy())?, http])?;
        let token = tokens::Token { name: "demo".into(), write: true, ..Default::default() };
        let bearer = format!("Bearer {}", tokens::add_token(&server.get_records(), token, None)?);

        print(format_args!(
            "This is the configuration. The demo adds one tool in Rust, which edits a summary.\n\n{}",
            fs::read_to_string(&config)?
        ))?;
        let build_tool_call =
            |name, arguments| build_request("tools/call", json!({ "name": name, "arguments": arguments }));
        let first_call = build_tool_call("get_entity_details", json!({ "id": 453 }));
        print("Over FastCGI, as Apache would send it:")?;
        let params = [("REQUEST_METHOD", "POST"), ("REQUEST_URI", "/mcp"), ("HTTP_AUTHORIZATION", &bearer)];
        print_exchange(
            &first_call,
            &fastcgi::client::send_request(&socket, &params, first_call.to_string().as_bytes()).await?.1,
        )?;
        print("Over HTTP:")?;
        for message in [
            build_tool_call("search_entities", json!({ "search": "smpte" })),
            build_tool_call("get_entity_details", json!({ "id": 999 })),
            build_tool_call(
                "query",
                json!({ "sql": "SELECT name, sum(quantity) AS sold FROM orders JOIN products p ON p.id = product GROUP BY 1" }),
            ),
            build_tool_call("query", json!({ "sql": "DELETE FROM orders" })),
            build_request("resources/read", json!({ "uri": "demo://entities/451" })),
            build_request("prompts/get", json!({ "name": "summarize_entity", "arguments": { "id": "451" } })),
        ] {
            print_exchange(&message, &post_request(&url, &bearer, &message).await?)?;
        }
        print("An edit waits for a person, and nothing has changed yet:")?;
        let summary = "Records, converts, filters and plays audio and video";
        let edit = build_tool_call(summary_tool::NAME, json!({ "id": 453, "summary": summary }));
        print_exchange(&edit, &post_request(&url, &bearer, &edit).await?)?;
        for change in Journal::new(server.get_records()).iter_pending(ChangeFilter::All)? {
            print(format_args!("The reviewer sees this diff:\n\n{}\n", change?.format_details()))?;
        }
        if self.once {
            return Ok(());
        }

        let token = tokens::Token { name: "reviewer".into(), approve: true, ..Default::default() };
        let review_token = tokens::add_token(&server.get_records(), token, None)?;
        print(format_args!("To approve it, and then undo it, open {url}/changes and paste this token:\n"))?;
        print(format_args!("  {review_token}\n"))?;
        print(format_args!("Serving at {url} until Ctrl-C. Try one of these:\n"))?;
        print(format_args!("  curl {url} -H 'Authorization: {bearer}' -d '{first_call}'\n"))?;
        print(format_args!("  claude mcp add --transport http demo {url} --header 'Authorization: {bearer}'\n"))?;
        logger::start_logger(Destination::StandardError, LevelFilter::Info)?;
        signals.serve_until_shutdown(&server).await;
        Ok(())
    }
}

fn build_request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

async fn post_request(url: &str, bearer: &str, message: &Value) -> Result<String> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let (request, body) = (agent.post(url).header("Authorization", bearer), message.to_string());
    Ok(tokio::task::spawn_blocking(move || request.send(body)?.body_mut().read_to_string()).await??)
}

fn print_exchange(message: &Value, response: &str) -> Result<()> {
    let result = &serde_json::from_str::<Value>(response)?["result"];
    ensure!(result.is_object(), "the demo's request was rejected: {response}");
    let error_prefix = if result["isError"] == true { "isError: " } else { "" };
    let text_pointers = ["/content/0/text", "/contents/0/text", "/messages/0/content/text"];
    let text = text_pointers.into_iter().find_map(|pointer| result.pointer(pointer)?.as_str()).unwrap_or_default();
    Ok(print(format_args!(
        "  → {} {}\n  ← {error_prefix}{text}\n",
        message["method"].as_str().unwrap_or_default(),
        message["params"]
    ))?)
}
