//! The Rust API.

use std::{
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use mcpman::{
    Content, Contents, Context, Error, Input, Level, NoArguments, Prompt, Resource, Server, Tool, Transport, Turn,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

fn serve() -> (Server, Client, TestEnvironment) {
    let environment = TestEnvironment::new("[access]\nanonymous = true");
    let server = Server::from_config(environment.path("mcpman.toml")).unwrap();
    // No other test binds this loopback address, so the port is still free a moment later.
    let address = TcpListener::bind("127.0.0.2:0").unwrap().local_addr().unwrap();
    serve_in_background(server.clone(), Transport::Http(address.to_string()));
    wait_until("it listens", || TcpStream::connect(address).is_ok());
    (server, Client::new(&format!("http://{address}/mcp")), environment)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Metre,
    Mile,
}

#[derive(Deserialize, JsonSchema)]
struct Route {
    /// How far.
    length: u32,
    unit: Option<Unit>,
    #[serde(default)]
    legs: Vec<Route>,
}

#[test]
fn typed_arguments_give_a_portable_schema_and_are_checked() {
    let (server, client, _site) = serve();
    let measure =
        async |route: Route, _| Ok(json!([route.length, matches!(route.unit, Some(Unit::Mile)), route.legs.len()]));
    server.add_tool(Tool::new("measure", "Measures.", measure)).unwrap();
    let listed = &client.fetch_result("tools/list", json!({}))["tools"][0];
    assert_eq!(
        (&listed["inputSchema"]["properties"]["length"]["description"], &listed["annotations"]),
        (&json!("How far."), &json!({ "readOnlyHint": true }))
    );
    assert!(!listed.to_string().contains("$ref") && !listed.to_string().contains("$defs"), "{listed}");
    let client = client.open_session();
    assert_eq!(
        client.call_for_data("measure", json!({ "length": "3", "unit": "mile", "legs": [{ "length": 1 }] })),
        json!({ "items": [3, true, 1] })
    );
    assert_contains(
        get_error_text(&client.call_tool("measure", json!({ "length": 3, "units": "mile" }))),
        "'units' was unexpected",
    );
    assert_contains(get_error_text(&client.call_tool("measure", json!({ "length": 1u64 << 40 }))), "Invalid arguments");
}

#[test]
fn bad_definitions_are_refused() {
    let server = Server::new("test", "1");
    let add = |name, schema| {
        server.add_tool(Tool::with_schema(name, "", schema, async |_: Value, _| Ok(""))).unwrap_err().to_string()
    };
    let with = |property| json!({ "type": "object", "properties": { "a": property } });
    assert_contains(add("a b", with(json!({}))), "name must be");
    assert_contains(add("a", json!({ "type": "array" })), "type \"object\"");
    assert_contains(add("a", with(json!({ "$ref": "file:///nonexistent.json" }))), "schema is not valid");
    assert_contains(add("a", with(json!({ "type": "number", "x-mcp-header": "A" }))), "string, integer or boolean");
    let unnamed = Resource::new("x://{id}", "x", "", async |_: NoArguments, _| Ok(Contents::text("text/plain", "")));
    assert_contains(server.add_resource(unnamed).unwrap_err().to_string(), "not among the params");
}

#[test]
fn a_panic_a_timeout_or_a_wrong_output_fails_only_its_call() {
    let (server, client, _site) = serve();
    server
        .add_tool(Tool::new("panics", "", async |_: NoArguments, _| -> Result<String, Error> {
            panic!("private detail")
        }))
        .unwrap();
    server
        .add_tool(
            Tool::new("hangs", "", |_: NoArguments, _| std::future::pending::<Result<String, Error>>())
                .timeout(Duration::from_millis(50)),
        )
        .unwrap();
    let schema = json!({ "type": "object", "required": ["a"] });
    server.add_tool(Tool::new("strays", "", async |_: NoArguments, _| Ok(json!({}))).output_schema(schema)).unwrap();
    assert_eq!(get_error_text(&client.call_tool("panics", json!({}))), "The call failed with an internal error.");
    assert_eq!(get_error_text(&client.call_tool("hangs", json!({}))), "The call timed out after 50ms.");
    assert_contains(get_error_text(&client.call_tool("strays", json!({}))), "does not fit its published schema");
}

#[test]
fn a_write_runs_to_its_end_when_the_client_disconnects() {
    let (server, client, environment) = serve();
    let finished = Arc::new(AtomicBool::new(false));
    let flag = finished.clone();
    let write = move |_: NoArguments, context: Context| {
        let flag = flag.clone();
        async move {
            context.log(Level::Error, "half-way").await;
            tokio::time::sleep(Duration::from_millis(300)).await;
            flag.store(true, SeqCst);
            Ok("done")
        }
    };
    server.add_tool(Tool::new("write", "", write).writes()).unwrap();
    assert!(client.list_tool_names().is_empty());
    let writer = client.with_header(
        "Authorization",
        &format!("Bearer {}", environment.run_expect_success(&["token", "add", "w", "--write"])),
    );
    assert_eq!(writer.send("tools/call", json!({ "name": "write" })).read_event()["params"]["data"], "half-way");
    wait_until("the write has finished", || finished.load(SeqCst));
}

#[test]
fn log_messages_obey_the_level_of_the_session_or_request() {
    let (server, client, _site) = serve();
    let logs = async |_: NoArguments, context: Context| {
        context.log(Level::Info, "info").await;
        context.log(Level::Error, "error").await;
        Ok("")
    };
    server.add_tool(Tool::new("logs", "", logs)).unwrap();
    let first = |client: &Client, meta| {
        client.send("tools/call", json!({ "name": "logs", "_meta": meta })).read_event()["params"]["data"].take()
    };
    let session = client.open_session();
    assert_eq!(first(&session, json!({})), "info");
    session.fetch_result("logging/setLevel", json!({ "level": "warning" }));
    assert_eq!(first(&session, json!({})), "error");
    assert_eq!(first(&client.to_stateless(json!({})), json!({ "io.modelcontextprotocol/logLevel": "error" })), "error");
    assert_eq!(client.to_stateless(json!({})).call_tool("logs", json!({}))["isError"], false);
}

#[test]
fn one_handler_collects_validated_responses_over_several_rounds() {
    let (server, client, _site) = serve();
    let asks = async |_: NoArguments, context: Context| {
        let form = Input::elicit("Age?", json!({ "type": "object", "properties": { "age": { "type": "integer" } } }));
        Ok(json!([context.ask("age", form)?["content"]["age"], context.ask("roots", Input::roots())?["roots"]]))
    };
    server.add_tool(Tool::new("asks", "", asks)).unwrap();
    let client = client.to_stateless(json!({ "elicitation": {}, "roots": {} }));
    let again = |before: &Value, answers| json!({ "name": "asks", "requestState": before["requestState"], "inputResponses": answers });
    let age = |age: Value| json!({ "age": { "action": "accept", "content": { "age": age } } });
    let first = client.call_tool("asks", json!({}));
    assert_contains(
        client.fetch_error("tools/call", again(&first, age(json!("old"))))["message"].as_str().unwrap(),
        "`age` is not of type",
    );
    let second = client.fetch_result("tools/call", again(&first, age(json!(7))));
    let third = client.fetch_result("tools/call", again(&second, json!({ "roots": { "roots": [] } })));
    assert_eq!(third["structuredContent"]["items"], json!([7, []]));
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    path: String,
    unit: Unit,
}

#[test]
fn resources_are_read_completed_and_watched() {
    let (server, client, _site) = serve();
    let read = async |Page { path, unit }, _| match unit {
        Unit::Metre => Ok(Contents::text("text/plain", path)),
        Unit::Mile => Err(Error::not_found("no miles")),
    };
    server.add_resource(Resource::new("map://{unit}/{+path}", "map", "", read)).unwrap();
    let (client, uri) = (client.open_session(), "map://metre/a/%ED%95%9C");
    assert_eq!(client.fetch_result("resources/read", json!({ "uri": uri }))["contents"][0]["text"], "a/한");
    assert_eq!(client.fetch_error("resources/read", json!({ "uri": "map://mile/a" }))["code"], -32002);
    assert_eq!(
        client.to_stateless(json!({})).fetch_error("resources/read", json!({ "uri": "nothing://here" }))["code"],
        -32602
    );
    let typed = json!({ "ref": { "type": "ref/resource", "uri": "map://{unit}/{+path}" }, "argument": { "name": "unit", "value": "Mi" } });
    assert_eq!(client.fetch_result("completion/complete", typed)["completion"]["values"], json!(["mile"]));

    let mut stream = client.send_http("GET", ());
    client.fetch_result("resources/subscribe", json!({ "uri": uri }));
    server.resource_updated("map://metre/unwatched");
    server.resource_updated(uri);
    assert_eq!(stream.read_event()["params"], json!({ "uri": uri }));
    client.fetch_result("resources/unsubscribe", json!({ "uri": uri }));
    server.resource_updated(uri);
    server.remove_resource("map://{unit}/{+path}").unwrap();
    assert_eq!(stream.read_event()["method"], "notifications/resources/list_changed");
}

#[test]
fn content_that_a_revision_lacks_becomes_a_kind_that_it_has() {
    let (server, client, _site) = serve();
    let turns = async |_: NoArguments, _| {
        Ok(vec![Turn::user(Content::audio("audio/wav", [0])), Turn::assistant(Content::link("a://b", "B"))])
    };
    server.add_prompt(Prompt::new("p", "", turns)).unwrap();
    for (revision, kinds) in [
        ("2024-11-05", ["resource", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
    ] {
        let messages = &client
            .open_session_with(revision, json!({}))
            .fetch_result("prompts/get", json!({ "name": "p" }))["messages"];
        assert_eq!([0, 1].map(|index| messages[index]["content"]["type"].as_str().unwrap()), kinds);
    }
}
