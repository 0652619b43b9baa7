//! An MCP client inside the process, so that commands take the same path as any client.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::mpsc;

use crate::{
    catalog::messages::{MessageReceiver, open_channel},
    protocol::{error::RpcError, revision::Revision},
    server::Server,
    transport::stdio::serve_owner_session,
};

pub struct LocalClient {
    sender: mpsc::Sender<Result<Bytes, RpcError>>,
    receiver: MessageReceiver,
}

#[derive(Deserialize)]
struct ServerMessage {
    id: Option<Value>,
    params: Option<Value>,
    /// Kept as text, so that numbers keep their exact digits.
    result: Option<Box<RawValue>>,
    error: Option<Value>,
}

impl LocalClient {
    pub async fn connect(server: Arc<Server>) -> Result<Self> {
        let ((sender, lines), (messages, receiver)) = (mpsc::channel(1), open_channel());
        tokio::spawn(serve_owner_session(server, lines, messages));
        let mut client = Self { sender, receiver };
        let initialize_params =
            json!({ "protocolVersion": Revision::NEWEST_WITH_SESSIONS, "capabilities": { "elicitation": {} } });
        client.send_request("initialize", initialize_params, |_| Ok(false)).await?;
        Ok(client)
    }

    /// Returns the result. `confirm` handles each elicitation request that precedes it.
    pub async fn send_request(
        &mut self,
        method: &str,
        params: Value,
        confirm: impl Fn(&str) -> Result<bool>,
    ) -> Result<Box<RawValue>> {
        self.send_message(&json!({ "jsonrpc": "2.0", "id": 0, "method": method, "params": params })).await?;
        loop {
            let message: ServerMessage =
                serde_json::from_slice(&self.receiver.messages.recv().await.context("the server stopped")?)?;
            match message {
                ServerMessage { result: Some(result), .. } => return Ok(result),
                ServerMessage { error: Some(error), .. } => bail!("{}", error["message"].as_str().unwrap_or_default()),
                ServerMessage { id: Some(id), params: Some(params), .. } => {
                    let action =
                        if confirm(params["message"].as_str().unwrap_or_default())? { "accept" } else { "decline" };
                    self.send_message(&json!({ "jsonrpc": "2.0", "id": id, "result": { "action": action } })).await?;
                }
                _ => {}
            }
        }
    }

    async fn send_message(&self, message: &Value) -> Result<()> {
        self.sender.send(Ok(message.to_string().into())).await.ok().context("the server stopped")
    }
}
