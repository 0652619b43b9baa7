//! `get_entity_details` on the official Rust SDK. Usage: `rmcp-peer SOCKET [--tuned] [--select]`

use std::{env, num::NonZeroU64, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rmcp::{
    ServerHandler,
    handler::server::{router::tool::ToolRouter, wrapper::Parameters},
    model::CallToolResult,
    schemars,
    serde_json::Value,
    tool, tool_handler, tool_router,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
    },
};
use tokio::{net::UnixListener, runtime::Builder};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    id: NonZeroU64,
}

struct Entities {
    router: ToolRouter<Self>,
    client: reqwest::Client,
    base_url: String,
    username: String,
    password: String,
    uses_select: bool,
}

#[tool_router]
impl Entities {
    #[tool(description = "Read one existing STDTBank entity by positive integer ID.")]
    async fn get_entity_details(&self, Parameters(arguments): Parameters<Arguments>) -> Result<CallToolResult, String> {
        self.fetch_entity(arguments.id).await.map_err(|error| error.to_string())
    }

    async fn fetch_entity(&self, id: NonZeroU64) -> reqwest::Result<CallToolResult> {
        let request = self.client.get(format!("{}/wp-json/eqstdt/v1/entities/{id}", self.base_url));
        let request = request.basic_auth(&self.username, Some(&self.password)).header("accept", "application/json");
        let mut entity: Value = request.send().await?.error_for_status()?.json().await?;
        if self.uses_select {
            select_note_fields(&mut entity);
        }
        Ok(CallToolResult::structured(entity))
    }
}

/// The equivalent of the jq filter `.notes |= map({term, html})`, applied in place.
fn select_note_fields(entity: &mut Value) {
    let notes = entity.get_mut("notes").and_then(Value::as_array_mut).into_iter().flatten();
    for note in notes.filter_map(Value::as_object_mut) {
        note.retain(|key, _| matches!(key.as_str(), "term" | "html"));
    }
}

#[tool_handler(router = self.router)]
impl ServerHandler for Entities {}

fn has_flag(flag: &str) -> bool {
    env::args().any(|argument| argument == flag)
}

fn main() -> Result<()> {
    let socket = env::args().nth(1).context("missing argument SOCKET")?;
    let mut runtime = if has_flag("--tuned") { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    runtime.enable_all().build()?.block_on(serve_socket(socket))
}

async fn serve_socket(socket: String) -> Result<()> {
    let entities = Arc::new(Entities {
        router: Entities::tool_router(),
        client: reqwest::Client::builder().pool_idle_timeout(None).build()?,
        base_url: env::var("STDT_REST_BASE_URL")?,
        username: env::var("STDT_REST_USERNAME")?,
        password: env::var("STDT_REST_APPLICATION_PASSWORD")?,
        uses_select: has_flag("--select"),
    });
    let config = StreamableHttpServerConfig::default().with_json_response(true);
    let mut sessions = LocalSessionManager::default();
    if has_flag("--tuned") {
        // In a session rmcp always responds with an event stream. Without a retry interval, that is a single event.
        sessions.session_config.sse_retry = None;
        // By default a session caches each response for 60 s, and scans the cache on every message.
        sessions.session_config.completed_cache_ttl = Duration::ZERO;
    }
    let service = StreamableHttpService::new(move || Ok(entities.clone()), Arc::new(sessions), config);
    let listener = UnixListener::bind(socket)?;
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(http1::Builder::new().serve_connection(stream, TowerToHyperService::new(service.clone())));
    }
}
