//! The official Rust client. support/sdk_clients.py describes the arguments and the output.

use std::{env, error::Error};

use rmcp::{
    model::ProtocolVersion,
    service::{ClientLifecycleMode, ClientServiceExt},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [mode, call, target, rest @ ..] = arguments.as_slice() else { return Err("too few arguments".into()) };
    let lifecycle = match mode.as_str() {
        "legacy" => ClientLifecycleMode::Initialize,
        _ => ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None },
    };
    let client = if target.contains("://") {
        let mut config = StreamableHttpClientTransportConfig::with_uri(target.as_str());
        config.auth_header = env::var("TOKEN").ok();
        ().serve_with_lifecycle(StreamableHttpClientTransport::from_config(config), lifecycle).await?
    } else {
        let mut command = tokio::process::Command::new(target);
        command.args(rest);
        ().serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
    };
    let revision = client.peer_info().map(|server| server.protocol_version.clone());
    let tools = client.list_all_tools().await?;
    let result = client.call_tool(serde_json::from_str(call)?).await?;
    println!("{}", json!({ "revision": revision, "tools": tools, "result": result }));
    client.cancel().await?;
    Ok(())
}
