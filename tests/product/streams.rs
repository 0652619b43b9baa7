//! Progress, cancellation, listeners and their caps.

use crate::support::*;

fn build_slow_call(wait: u32) -> Value {
    json!({ "name": "get", "arguments": { "id": 1, "wait": wait }, "_meta": { "progressToken": "p" } })
}

fn open_listener(client: &Client) -> (HttpResponse, Value) {
    let mut stream = client
        .to_stateless(json!({}))
        .send("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
    let agreed = stream.read_event()["params"]["notifications"].take();
    (stream, agreed)
}

#[test]
fn a_reply_is_a_stream_only_when_something_comes_before_it() {
    let (daemon, _upstream) = start_echo_daemon("");
    let client = daemon.create_client().open_session();
    assert_eq!(client.fetch_result("tools/call", build_slow_call(0))["isError"], false);
    assert_eq!(
        client.with_header("Accept", "application/json").fetch_result("tools/call", build_slow_call(1200))["isError"],
        false
    );
    let mut stream = client.send("tools/call", build_slow_call(1600));
    assert_eq!(stream.read_event()["params"]["progressToken"], "p");
    assert_eq!(stream.read_event()["result"]["isError"], false);
    assert_eq!(stream.read_event_text(), None);
}

#[test]
fn only_its_own_session_can_cancel_a_call_which_frees_its_slot() {
    let (daemon, _upstream) = start_echo_daemon("[limits]\ncalls = 1");
    let client = daemon.create_client().open_session();
    let mut stream = client.send("tools/call", build_slow_call(60000));
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    daemon.create_client().open_session().post_body(&cancel);
    assert_eq!(
        [stream.read_event()["params"]["progress"].take(), stream.read_event()["params"]["progress"].take()],
        [1.0, 2.0]
    );
    client.post_body(&cancel);
    assert_eq!(stream.read_event_text(), None);
    wait_until("the slot is free", || client.call_tool("get", json!({ "id": 1 }))["isError"] == false);
}

#[test]
fn closing_a_stream_cancels_its_call() {
    let (daemon, _upstream) = start_echo_daemon("");
    drop(daemon.create_client().to_stateless(json!({})).send("tools/call", build_slow_call(60000)));
    daemon.wait_for_log("outcome=cancelled");
}

#[test]
fn a_reload_notifies_every_kind_of_listener_and_only_of_what_changed() {
    let (daemon, upstream) = start_echo_daemon("");
    let mut in_session = daemon.create_client().open_session().send_http("GET", ());
    let (mut stateless, _) = open_listener(&daemon.create_client());
    daemon.reload_config(&build_basic_config(&upstream));
    daemon.reload_config(&(build_basic_config(&upstream) + &declare_tool("new", "path = 'new'")));
    assert_eq!(in_session.read_event()["method"], "notifications/tools/list_changed");
    assert_eq!(stateless.read_event()["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 1);
    daemon.send_signal(nix::sys::signal::SIGTERM);
    assert_eq!(in_session.read_event_text(), None);
    assert_eq!(stateless.read_event()["result"]["resultType"], "complete");
}

#[test]
fn at_the_limit_listeners_are_rejected_and_calls_still_work() {
    let (daemon, _upstream) = start_echo_daemon("[limits]\nstreams = 6\nlisteners = 6");
    let (greedy, other) = (daemon.create_client_with_token(&["greedy"]), daemon.create_client_with_token(&["other"]));
    let mut held: Vec<_> = (0..4).map(|_| greedy.open_session().send_http("GET", ())).collect();
    assert_eq!(greedy.open_session().send_http("GET", ()).status, 405);
    held.extend([other.open_session().send_http("GET", ()), open_listener(&other).0]);
    assert!(held.iter().all(|stream| stream.status == 200));

    assert_eq!(other.open_session().send_http("GET", ()).status, 405);
    let (mut refused, agreed) = open_listener(&other);
    assert_eq!((agreed, &refused.read_event()["result"]["resultType"]), (json!({}), &json!("complete")));
    assert_eq!(other.fetch_result("tools/call", build_slow_call(1200))["isError"], false);
    held.clear();
    wait_until("the slots are back", || greedy.open_session().send_http("GET", ()).status == 200);
}

#[test]
fn a_stream_sends_heartbeats_and_ends_with_its_session_its_token_or_a_newer_stream() {
    let (daemon, _upstream) = start_echo_daemon("[limits]\nheartbeat = '200ms'\nlisteners_per_token = 1");
    let client = daemon.create_client_with_token(&["t"]).open_session();
    let mut first = client.send_http("GET", ());
    assert_eq!(std::iter::from_fn(|| first.read_line()).filter(|line| line == ":").take(4).count(), 4);
    let mut second = client.send_http("GET", ());
    assert_eq!((first.read_event_text(), second.status), (None, 200));
    client.send_http("DELETE", ());
    assert_eq!(second.read_event_text(), None);
    let mut third = client.open_session().send_http("GET", ());
    daemon.environment.run_expect_success(&["token", "revoke", "t"]);
    assert_eq!(third.read_event_text(), None);
}

#[test]
fn the_http_sse_transport_works_for_its_own_caller_only() {
    let (daemon, _upstream) = start_echo_daemon("");
    let client = daemon.create_client_with_token(&["old"]).at(&format!("{}/sse", daemon.url));
    assert_eq!(client.post_body(build_initialize_request("2024-11-05", json!({}))).status, 405);
    let mut stream = client.send_http("GET", ());
    let client = client.at(&daemon.url.replace("/mcp", &stream.read_event_text().unwrap()));
    assert_eq!(client.post_body(build_initialize_request("2024-11-05", json!({}))).status, 202);
    assert_eq!(stream.read_event()["result"]["protocolVersion"], "2024-11-05");
    client.send("tools/call", json!({ "name": "get", "arguments": { "id": 3 } }));
    assert_eq!(stream.read_event()["result"]["content"][0]["text"], r#"{"target":"/items/3"}"#);
    assert_eq!(daemon.create_client().at(&client.url).send_ping(), 404);
    drop(stream);
    wait_until("the conversation is gone", || client.send_ping() == 404);
}
