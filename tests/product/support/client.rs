//! An MCP client that exposes its HTTP requests and responses.

use std::{
    io::{BufRead, BufReader, Read},
    time::Duration,
};

use serde_json::{Value, json};

pub const STATELESS: &str = "2026-07-28";

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    pub url: String,
    headers: Vec<(String, String)>,
    /// Set on 2026-07-28.
    capabilities: Option<Value>,
}

pub struct HttpResponse {
    pub status: u16,
    headers: http::HeaderMap,
    body: BufReader<ureq::BodyReader<'static>>,
}

pub fn build_request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub fn build_initialize_request(revision: &str, capabilities: Value) -> Value {
    let info = json!({ "name": "test", "version": "1" });
    build_request(
        1,
        "initialize",
        json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": info }),
    )
}

/// The text of a tool result that must have failed.
#[track_caller]
pub fn get_error_text(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap()
}

pub fn fetch_metrics(client: &Client) -> String {
    client.at(&format!("{}/metrics", client.url)).send_http("GET", ()).read_text()
}

impl Client {
    pub fn new(url: &str) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0).accept("");
        let agent = config.timeout_global(Some(Duration::from_secs(30))).build().new_agent();
        let client = Self { agent, url: url.into(), headers: Vec::new(), capabilities: None };
        client
            .with_header("Accept", "application/json, text/event-stream")
            .with_header("Content-Type", "application/json")
    }

    /// Sets a header, or removes it if `value` is empty.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(other, _)| other != name);
        client.headers.extend((!value.is_empty()).then(|| (name.into(), value.into())));
        client
    }

    pub fn at(&self, url: &str) -> Self {
        Self { url: url.into(), ..self.clone() }
    }

    pub fn to_stateless(&self, capabilities: Value) -> Self {
        Self { capabilities: Some(capabilities), ..self.with_header("MCP-Protocol-Version", STATELESS) }
    }

    pub fn open_session_with(&self, revision: &str, capabilities: Value) -> Self {
        let response = self.post_body(build_initialize_request(revision, capabilities));
        assert_eq!(response.status, 200);
        self.with_header("Mcp-Session-Id", response.get_header("mcp-session-id"))
    }

    pub fn open_session(&self) -> Self {
        self.open_session_with("2025-11-25", json!({}))
    }

    pub fn get_session_id(&self) -> &str {
        &self.headers.iter().find(|(name, _)| name == "Mcp-Session-Id").unwrap().1
    }

    pub fn send_http(&self, method: &str, body: impl ureq::AsSendBody) -> HttpResponse {
        let request = http::Request::builder().method(method).uri(&self.url);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let (head, body) = self.agent.run(request.body(body).unwrap()).unwrap().into_parts();
        HttpResponse { status: head.status.as_u16(), headers: head.headers, body: BufReader::new(body.into_reader()) }
    }

    pub fn post_body(&self, body: impl ToString) -> HttpResponse {
        self.send_http("POST", body.to_string())
    }

    /// Sends a request with the headers and metadata that its revision requires.
    pub fn send(&self, method: &str, mut params: Value) -> HttpResponse {
        let Some(capabilities) = &self.capabilities else { return self.post_body(build_request(1, method, params)) };
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
        let name = params["name"].as_str().or(params["uri"].as_str()).unwrap_or_default();
        self.with_header("Mcp-Method", method).with_header("Mcp-Name", name).post_body(build_request(
            1,
            method,
            params.clone(),
        ))
    }

    #[track_caller]
    pub fn fetch_result(&self, method: &str, params: Value) -> Value {
        let mut reply = self.send(method, params).read_json();
        assert!(reply["result"].is_object(), "{reply}");
        reply["result"].take()
    }

    #[track_caller]
    pub fn fetch_error(&self, method: &str, params: Value) -> Value {
        let mut reply = self.send(method, params).read_json();
        assert!(reply["error"].is_object(), "{reply}");
        reply["error"].take()
    }

    #[track_caller]
    pub fn call_tool(&self, name: &str, arguments: Value) -> Value {
        self.fetch_result("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    /// The `structuredContent` of a call that must succeed.
    #[track_caller]
    pub fn call_for_data(&self, name: &str, arguments: Value) -> Value {
        let mut result = self.call_tool(name, arguments);
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    pub fn send_ping(&self) -> u16 {
        self.send("ping", json!({})).status
    }

    pub fn list_tool_names(&self) -> Vec<String> {
        self.fetch_result("tools/list", json!({}))["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }
}

impl HttpResponse {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn read_text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }

    #[track_caller]
    pub fn read_json(self) -> Value {
        assert_eq!(self.get_header("content-type"), "application/json");
        serde_json::from_str(&self.read_text()).unwrap()
    }

    pub fn read_line(&mut self) -> Option<String> {
        (&mut self.body).lines().next().map(Result::unwrap)
    }

    /// The next event's data, or `None` at the end of the stream.
    pub fn read_event_text(&mut self) -> Option<String> {
        assert_eq!(self.get_header("content-type"), "text/event-stream");
        std::iter::from_fn(|| self.read_line()).find_map(|line| Some(line.strip_prefix("data: ")?.into()))
    }

    #[track_caller]
    pub fn read_event(&mut self) -> Value {
        serde_json::from_str(&self.read_event_text().expect("the stream ended")).unwrap()
    }
}
