//! A write is sent at most once, never after it was cancelled, and its outcome is reported truly.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use crate::support::*;

const DELETE_KEYS: &str = "method = 'DELETE'\npath = 'items/{id}'\nparams.id = { type = 'integer' }\n";

fn create_writer(daemon: &Daemon) -> Client {
    daemon.create_client_with_token(&["writer", "--write"])
}

/// A POST increments a counter once `gate` opens, and a GET returns the counter.
fn start_counter_upstream(gate: &Gate) -> (MockUpstream, Arc<AtomicUsize>) {
    let (gate, counter) = (gate.clone(), Arc::new(AtomicUsize::new(0)));
    let shared_counter = counter.clone();
    let upstream = MockUpstream::start(move |request: &RecordedRequest, output: &mut dyn Write| {
        if request.method == "POST" {
            gate.wait_until_open();
            shared_counter.fetch_add(1, SeqCst);
        }
        write_response(output, 200, JSON, json!({ "count": shared_counter.load(SeqCst) }).to_string())
    });
    (upstream, counter)
}

fn build_counter_config(upstream: &MockUpstream) -> String {
    build_basic_config(upstream)
        + &declare_tool("read", "path = 'n'\ncache = '1h'")
        + &declare_tool("add", "method = 'POST'\npath = 'n'")
}

#[test]
fn a_write_that_is_cancelled_while_it_waits_for_a_connection_is_never_sent() {
    let gate = Gate::default();
    let (upstream, counter) = start_counter_upstream(&gate);
    let config = build_counter_config(&upstream) + "[limits]\nupstream_connections = 1";
    let daemon = TestEnvironment::new(&config).serve();
    let (client, scraper) =
        (create_writer(&daemon).open_session(), daemon.create_client_with_token(&["s", "--tools", "metrics"]));
    let call = |id: u32| client.post_body(build_request(id, "tools/call", json!({ "name": "add" }))).status;
    thread::scope(|scope| {
        scope.spawn(|| call(1));
        wait_until("the first write is upstream", || upstream.get_requests().len() == 1);
        let queued_call = scope.spawn(|| call(2));
        wait_until("the second write is queued", || fetch_metrics(&scraper).contains("calls_in_flight 2"));
        client
            .post_body(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 2 } }));
        assert_eq!(queued_call.join().unwrap(), 202);
        gate.open();
    });
    assert_eq!(client.call_for_data("read", json!({}))["count"], 1);
    assert_eq!(counter.load(SeqCst), 1);
    assert_contains(daemon.wait_for_log("outcome=cancelled"), "tool=add");
}

#[test]
fn a_confirmation_does_not_apply_after_a_reload_removed_or_redefined_its_tool() {
    let original_tool = declare_tool("remove", DELETE_KEYS);
    let (daemon, upstream) = start_echo_daemon(&original_tool);
    let client = create_writer(&daemon).open_session_with("2025-11-25", json!({ "elicitation": {} }));
    for (reloaded_tool, is_sent) in
        [(String::new(), false), (original_tool.replace("items/", "users/"), false), (original_tool.clone(), true)]
    {
        daemon.reload_config(&(build_basic_config(&upstream) + &original_tool));
        let mut stream = client.send("tools/call", json!({ "name": "remove", "arguments": { "id": 5 } }));
        let elicitation = stream.read_event();
        daemon.reload_config(&(build_basic_config(&upstream) + &reloaded_tool));
        client.post_body(json!({ "jsonrpc": "2.0", "id": elicitation["id"], "result": { "action": "accept" } }));
        assert_eq!(stream.read_event()["result"]["isError"], !is_sent);
        assert_eq!(upstream.get_requests().len(), usize::from(is_sent));
    }
}

#[test]
fn a_write_in_flight_across_a_reload_invalidates_the_cache() {
    let gate = Gate::default();
    let (upstream, _) = start_counter_upstream(&gate);
    let daemon = TestEnvironment::new(&build_counter_config(&upstream)).serve();
    let client = create_writer(&daemon);
    thread::scope(|scope| {
        scope.spawn(|| client.call_for_data("add", json!({})));
        wait_until("the write is upstream", || upstream.get_requests().len() == 1);
        daemon.reload_config(&build_counter_config(&upstream));
        assert_eq!(client.call_for_data("read", json!({}))["count"], 0);
        gate.open();
    });
    assert_eq!(client.call_for_data("read", json!({}))["count"], 1);
}

#[test]
fn a_write_that_is_applied_after_its_timeout_leaves_no_stale_cache_entry() {
    let gate = Gate::default();
    let (upstream, counter) = start_counter_upstream(&gate);
    let daemon = TestEnvironment::new(&(build_counter_config(&upstream) + "timeout = '500ms'")).serve();
    let client = create_writer(&daemon);
    assert_contains(get_error_text(&client.call_tool("add", json!({}))), "may have happened");
    assert_eq!(client.call_for_data("read", json!({}))["count"], 0);
    gate.open();
    wait_until("the write is applied", || counter.load(SeqCst) == 1);
    assert_eq!(client.call_for_data("read", json!({}))["count"], 1);
}

#[test]
fn only_a_write_that_failed_with_a_server_error_may_have_happened() {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, request.target[1..].parse().unwrap(), "", "")
    });
    let keys = "path = '{status}'\nparams.status = { type = 'integer' }";
    let tools = declare_tool("read", keys) + &declare_tool("write", &format!("method = 'POST'\n{keys}"));
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + &tools)).serve();
    let client = create_writer(&daemon);
    for (name, status, expected) in
        [("write", 503, true), ("write", 500, true), ("write", 409, false), ("read", 503, false)]
    {
        let result = client.call_tool(name, json!({ "status": status }));
        assert_eq!(get_error_text(&result).contains("may have happened"), expected, "{result}");
    }
}

#[test]
fn a_confirmed_call_counts_once_against_its_rate() {
    let (daemon, upstream) = start_echo_daemon(&declare_tool("remove", &format!("{DELETE_KEYS}rate = '1/h'")));
    let client = create_writer(&daemon).to_stateless(json!({ "elicitation": {} }));
    let first_round = client.call_tool("remove", json!({ "id": 5 }));
    let key = first_round["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let params = json!({
        "name": "remove",
        "arguments": { "id": 5 },
        "inputResponses": { key: { "action": "accept" } },
        "requestState": first_round["requestState"],
    });
    assert_eq!(client.fetch_result("tools/call", params)["isError"], false);
    assert_contains(get_error_text(&client.call_tool("remove", json!({ "id": 6 }))), "rate limit");
    assert_eq!(upstream.get_requests().len(), 1);
}

#[test]
fn the_log_shortens_long_values_and_keeps_every_name() {
    let keys = "method = 'POST'\npath = 'x'\nparams.content = { type = 'string' }\nparams.id = { type = 'integer' }";
    let (daemon, _upstream) = start_echo_daemon(&declare_tool("update", keys));
    create_writer(&daemon).call_for_data("update", json!({ "content": "word ".repeat(300), "id": 4711 }));
    let line = daemon.wait_for_log("tool=update");
    assert!(line.len() < 1000);
    [r#""content":"word word"#, r#""id":4711"#].iter().for_each(|expected| assert_contains(&line, expected));
}
