//! Previews and undo, with tools of the Rust API.

use std::{
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use mcpman::{Context, Error, FieldChange, Inverse, ObjectChange, Preview, Server, Tool, Transport};
use schemars::JsonSchema;
use serde::Deserialize;

use super::fixture::*;
use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Edit {
    text: String,
    expected: Option<String>,
}

/// Serves one notice. Setting it to a text with `!` needs confirmation.
struct NoticeServer {
    /// Every text that the notice has had.
    texts: Arc<Mutex<Vec<String>>>,
    client: Client,
    environment: TestEnvironment,
}

fn create_edit_tool(name: &str, texts: &Arc<Mutex<Vec<String>>>) -> Tool {
    let (read_texts, written_texts) = (texts.clone(), texts.clone());
    let preview = move |Edit { text, expected }, _| {
        let old = read_texts.lock().unwrap().last().unwrap().clone();
        async move {
            if expected.is_some_and(|expected| expected != old) {
                return Err(Error::conflict(format!("The notice was changed to {old:?}.")));
            }
            let arguments = serde_json::from_value(json!({ "text": old, "expected": text }))?;
            let needs_confirmation = text.contains('!') || old.contains('!');
            let fields = vec![FieldChange { name: "text".into(), old, new: text }];
            Ok(Preview {
                summary: "Edit the notice".into(),
                needs_confirmation,
                objects: vec![ObjectChange { name: "Notice".into(), link: Some("javascript:alert(1)".into()), fields }],
                inverse: Some(Inverse { tool: "restore".into(), arguments }),
                ..Default::default()
            })
        }
    };
    let write = move |Edit { text, .. }, context: Context| {
        written_texts.lock().unwrap().push(text);
        async move { Ok(json!({ "change_id": context.get_change_id() })) }
    };
    Tool::new(name, "Sets the notice.", write).writes().preview(preview)
}

impl NoticeServer {
    fn start() -> Self {
        let (environment, texts) = (TestEnvironment::new(""), Arc::new(Mutex::new(vec!["We open at nine".into()])));
        let server = Server::from_config(environment.path("mcpman.toml")).unwrap();
        server.add_tool(create_edit_tool("edit", &texts)).unwrap();
        server.add_tool(create_edit_tool("restore", &texts).internal()).unwrap();
        server.add_change_tools().unwrap();
        // No other test binds this loopback address, so the port is still free a moment later.
        let address = TcpListener::bind("127.0.0.3:0").unwrap().local_addr().unwrap();
        serve_in_background(server, Transport::Http(address.to_string()));
        wait_until("it listens", || TcpStream::connect(address).is_ok());
        let mut server = Self { texts, client: Client::new(&format!("http://{address}/mcp")), environment };
        server.client = server.create_writer("writer");
        server
    }

    fn create_writer(&self, name: &str) -> Client {
        let token = self.environment.run_expect_success(&["token", "add", name, "--write", "--tools", "edit"]);
        self.client.with_header("Authorization", &format!("Bearer {token}"))
    }

    fn edit_notice(&self, text: &str) -> String {
        self.client.call_for_data("edit", json!({ "text": text }))["change_id"].as_str().unwrap().into()
    }

    fn get_text(&self) -> String {
        self.texts.lock().unwrap().last().unwrap().clone()
    }

    fn open_review_page(&self) -> ReviewBrowser {
        ReviewBrowser::sign_in_as_approver(&self.client.url, &self.environment)
    }
}

#[test]
fn a_caller_undoes_its_own_change_once_and_can_undo_the_undo() {
    let server = NoticeServer::start();
    assert_eq!(server.client.list_tool_names(), ["edit", "list_changes", "undo_change"]);
    assert_eq!(server.client.fetch_error("tools/call", json!({ "name": "restore" }))["code"], -32602);
    let id = server.edit_notice("We open at ten");
    let result = server.create_writer("other").call_tool("undo_change", json!({ "id": id }));
    assert_contains(get_error_text(&result), "no such change");
    let results = run_concurrently(8, |_| server.client.call_tool("undo_change", json!({ "id": id })));
    assert_eq!(*server.texts.lock().unwrap(), ["We open at nine", "We open at ten", "We open at nine"]);
    assert_eq!(get_state(&server.environment, &id), "undone");
    let undo_id = &results.iter().find(|result| result["isError"] == false).unwrap()["structuredContent"]["change_id"];
    server.client.call_for_data("undo_change", json!({ "id": undo_id }));
    assert_eq!(server.get_text(), "We open at ten");
}

#[test]
fn undo_refuses_an_object_that_was_modified_since_and_says_how() {
    let server = NoticeServer::start();
    let id = server.edit_notice("We open at ten");
    server.edit_notice("We are closed");
    let result = server.client.call_tool("undo_change", json!({ "id": id }));
    assert_contains(get_error_text(&result), "changed to \"We are closed\"");
    assert_contains(server.open_review_page().press_button("undo", &id), "We are closed");
    assert_eq!((server.get_text(), get_state(&server.environment, &id)), ("We are closed".into(), json!("applied")));
}

#[test]
fn the_page_shows_a_diff_and_an_undo_needs_the_same_confirmation() {
    let server = NoticeServer::start();
    let browser = server.open_review_page();
    let id = get_pending_id(&server.client.call_tool("edit", json!({ "text": "We open at ten!" })));
    let page = browser.read_page("");
    assert!(page.contains("We open at <del>nine</del><ins>ten!</ins>") && !page.contains("javascript:"));
    browser.press_button("approve", &id);
    let undo_id = get_pending_id(&server.client.call_tool("undo_change", json!({ "id": id })));
    assert_eq!(server.get_text(), "We open at ten!");
    browser.press_button("approve", &undo_id);
    assert_eq!((server.get_text(), get_state(&server.environment, &id)), ("We open at nine".into(), json!("undone")));
}

#[test]
fn a_reviewer_undoes_the_change_of_a_revoked_caller_after_seeing_its_preview() {
    let server = NoticeServer::start();
    let (browser, id) = (server.open_review_page(), server.edit_notice("We open at ten"));
    server.environment.run_expect_success(&["token", "revoke", "writer"]);
    assert_contains(browser.press_button("undo", &id), "<del>ten</del><ins>nine</ins>");
    assert_eq!(server.get_text(), "We open at ten");
    browser.press_button("approve", list_changes(&server.environment)[0]["id"].as_str().unwrap());
    assert_eq!(server.get_text(), "We open at nine");
}

#[test]
fn a_change_does_not_run_if_its_preview_is_no_longer_the_one_that_was_shown() {
    let server = NoticeServer::start();
    let id = get_pending_id(&server.client.call_tool("edit", json!({ "text": "Sale!" })));
    let session = server.client.open_session_with("2025-11-25", json!({ "elicitation": {} }));
    let mut stream = session.send("tools/call", json!({ "name": "edit", "arguments": { "text": "We open at ten!" } }));
    let elicitation = stream.read_event();
    assert_contains(elicitation["params"]["message"].as_str().unwrap(), "text: We open at [-nine-]{+ten!+}");
    server.edit_notice("We open at eight");
    session.post_body(json!({ "jsonrpc": "2.0", "id": elicitation["id"], "result": { "action": "accept" } }));
    assert_contains(stream.read_event()["params"]["message"].as_str().unwrap(), "[-eight-]{+ten!+}");
    assert_contains(server.open_review_page().press_button("approve", &id), "no longer what was shown");
    assert_eq!((server.get_text(), get_state(&server.environment, &id)), ("We open at eight".into(), json!("failed")));
}
