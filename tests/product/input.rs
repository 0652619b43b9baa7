//! Confirming destructive calls, and with it input requests and sealed state.

use crate::support::*;

const REMOVE: &str = "method = 'DELETE'\npath = 'items/{id}'\nparams.id = { type = 'integer' }";

fn start_daemon_with(extra: &str) -> (Daemon, MockUpstream, Client) {
    let (daemon, upstream) =
        start_echo_daemon(&(declare_tool("remove", REMOVE) + &declare_tool("remove_too", REMOVE) + extra));
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    (daemon, upstream, client)
}

fn build_elicitation_capability() -> Value {
    json!({ "elicitation": {} })
}

/// Returns the params that confirm a first call of `remove` with `action`.
fn build_confirmation_params(client: &Client, id: u32, action: &str) -> Value {
    let first_round = client.call_tool("remove", json!({ "id": id }));
    assert_eq!(first_round["resultType"], "input_required");
    let (key, elicitation) = first_round["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_contains(elicitation["params"]["message"].as_str().unwrap(), &format!("id: {id}"));
    json!({ "name": "remove", "arguments": { "id": id }, "inputResponses": { key: { "action": action } }, "requestState": first_round["requestState"] })
}

#[test]
fn a_confirmation_counts_once_even_across_daemons_and_restarts() {
    let (daemon, upstream, client) = start_daemon_with("");
    let client = client.to_stateless(build_elicitation_capability());
    let params = build_confirmation_params(&client, 5, "accept");
    let environment = daemon.environment.clone();
    drop(daemon);
    let daemons = [environment.serve(), environment.serve()];
    let replies =
        run_concurrently(6, |n| client.at(&daemons[n % 2].url).send("tools/call", params.clone()).read_text());
    assert_eq!(replies.iter().filter(|reply| reply.contains("has been used already")).count(), 5);
    assert_eq!(
        upstream
            .get_requests()
            .iter()
            .map(|request| format!("{} {}", request.method, request.target))
            .collect::<Vec<_>>(),
        ["DELETE /items/5"]
    );
}

#[test]
fn a_declined_forged_premature_or_reused_confirmation_changes_nothing() {
    let (daemon, upstream, client) = start_daemon_with("");
    let client = client.to_stateless(build_elicitation_capability());
    for action in ["decline", "yes"] {
        assert_contains(
            get_error_text(&client.fetch_result("tools/call", build_confirmation_params(&client, 5, action))),
            "did not confirm",
        );
    }
    let good = build_confirmation_params(&client, 5, "accept");
    let changed = |key: &str, value: Value| {
        let mut params = good.clone();
        params[key] = value;
        params
    };
    assert_eq!(client.fetch_result("tools/call", changed("requestState", Value::Null))["resultType"], "input_required");
    let other_caller =
        daemon.create_client_with_token(&["stranger", "--write"]).to_stateless(build_elicitation_capability());
    for (client, params) in [
        (&client, changed("requestState", json!(format!("AAAA{}", &good["requestState"].as_str().unwrap()[4..])))),
        (&client, changed("requestState", json!(""))),
        (&client, changed("arguments", json!({ "id": 6 }))),
        (&client, changed("name", json!("remove_too"))),
        (&other_caller, good.clone()),
    ] {
        assert_contains(
            client.fetch_error("tools/call", params)["message"].as_str().unwrap(),
            "was altered, or belongs to another",
        );
    }
    assert!(upstream.get_requests().is_empty());
    assert_eq!(client.fetch_result("tools/call", good)["isError"], false);
}

#[test]
fn an_input_request_times_out() {
    let (_daemon, upstream, client) = start_daemon_with("[limits]\ninput_timeout = '1s'");
    let late = build_confirmation_params(&client.to_stateless(build_elicitation_capability()), 5, "accept");
    let mut stream = client
        .open_session_with("2025-11-25", build_elicitation_capability())
        .send("tools/call", json!({ "name": "remove", "arguments": { "id": 5 } }));
    let (elicitation, cancellation) = (stream.read_event(), stream.read_event());
    assert_eq!(cancellation["method"], "notifications/cancelled");
    assert_eq!(cancellation["params"]["requestId"], elicitation["id"]);
    assert_contains(get_error_text(&stream.read_event()["result"]), "Nothing has changed yet");
    sleep_ms(1100);
    assert_contains(
        client.to_stateless(build_elicitation_capability()).fetch_error("tools/call", late)["message"]
            .as_str()
            .unwrap(),
        "has expired",
    );
    assert!(upstream.get_requests().is_empty());
}

#[test]
fn earlier_revisions_elicit_on_the_stream_and_accept_only_their_own_response() {
    let (daemon, upstream, client) = start_daemon_with("");
    let (client, other) =
        (client.open_session_with("2025-06-18", build_elicitation_capability()), daemon.environment.serve());
    for (action, deletions, receiving_daemon) in
        [("decline", 0, &daemon), ("accept", 1, &daemon), ("accept", 2, &other)]
    {
        let mut stream = client.send("tools/call", json!({ "name": "remove", "arguments": { "id": 5 } }));
        let elicitation = stream.read_event();
        assert_eq!(elicitation["method"], "elicitation/create");
        let response = |action| json!({ "jsonrpc": "2.0", "id": elicitation["id"], "result": { "action": action } });
        daemon.create_client().post_body(response("cancel"));
        assert_eq!(client.at(&receiving_daemon.url).post_body(response(action)).status, 202);
        assert_eq!(stream.read_event()["result"]["isError"], deletions == 0);
        assert_eq!(upstream.get_requests().len(), deletions);
    }
}

#[test]
fn a_client_without_elicitation_gets_a_pending_change_unless_the_tool_needs_no_confirmation() {
    let (daemon, upstream, client) = start_daemon_with(&(declare_tool("unasked", REMOVE) + "confirm = false"));
    let params = json!({ "name": "remove", "arguments": { "id": 5 } });
    for client in [
        client.clone(),
        client.open_session(),
        client.open_session_with("2025-11-25", json!({ "elicitation": { "url": {} } })),
    ] {
        assert_contains(get_error_text(&client.fetch_result("tools/call", params.clone())), "Nothing has changed yet");
    }
    get_error_text(&client.to_stateless(json!({})).fetch_result("tools/call", params));
    assert_contains(daemon.environment.run_expect_failure(&["call", "remove", "id=5"]), "pass --yes");
    assert!(upstream.get_requests().is_empty());
    client.call_for_data("unasked", json!({ "id": 5 }));
    assert_eq!(daemon.environment.run_expect_success(&["call", "remove", "id=6", "--yes"]), r#"{"target":"/items/6"}"#);
}
