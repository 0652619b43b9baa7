//! One slow or greedy party does not stop the others. tests/system/test_memory.py measures the memory under load.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
};

use nix::{
    sys::signal::{SIGTERM, kill},
    unistd::Pid,
};

use crate::{
    fastcgi::{OPEN, PING, WebServer, encode_post},
    support::*,
};

/// Responds once `gate` opens.
fn start_gated_upstream(gate: &Gate) -> MockUpstream {
    let gate = gate.clone();
    MockUpstream::start(move |request: &RecordedRequest, output: &mut dyn Write| {
        gate.wait_until_open();
        echo_target(request, output)
    })
}

fn build_get_request(id: usize) -> Value {
    build_request(id, "tools/call", json!({ "name": "get", "arguments": { "id": id } }))
}

#[test]
fn a_hung_source_does_not_affect_other_sources_cache_hits_or_prompts() {
    let gate = Gate::default();
    let (hung_upstream, healthy_upstream) = (start_gated_upstream(&gate), MockUpstream::start(echo_target));
    let config = format!(
        "{}timeout = '1m'\n[sources.other]\nkind = 'http'\nurl = '{}'\n\
        [tools.other]\ndescription = 'A test.'\nsource = 'other'\npath = 'x'\ncache = '1h'\n[prompts.greet]\ntext = 'Hi'",
        build_basic_config(&hung_upstream),
        healthy_upstream.url
    );
    let daemon = TestEnvironment::new(&config).serve();
    let clients = ["greedy", "bystander"].map(|name| daemon.create_client_with_token(&[name]));
    let refused_count = AtomicUsize::new(0);
    thread::scope(|scope| {
        let call_hung_source = || {
            let is_refused = clients[0].call_tool("get", json!({ "id": 1 }))["isError"] == true;
            refused_count.fetch_add(is_refused.into(), SeqCst);
        };
        (0..80).for_each(|_| drop(scope.spawn(call_hung_source)));
        wait_until("limits.calls is reached", || refused_count.load(SeqCst) == 80 - 64);
        for client in &clients {
            assert_eq!(client.call_for_data("other", json!({}))["target"], "/x");
            assert_eq!(
                client.fetch_result("prompts/get", json!({ "name": "greet" }))["messages"][0]["content"]["text"],
                "Hi"
            );
        }
        gate.open();
    });
    assert_eq!((refused_count.into_inner(), healthy_upstream.get_requests().len()), (16, 1));
}

#[test]
fn a_wordpress_source_sends_two_requests_at_once_unless_it_sets_concurrency() {
    for (setting, expected_count) in [("", 2), ("concurrency = 5", 5)] {
        let gate = Gate::default();
        let upstream = start_gated_upstream(&gate);
        let source = format!("[sources.api]\nkind = 'wordpress'\nurl = '{}'\n{setting}", upstream.url);
        let daemon =
            TestEnvironment::new(&(source + &declare_tool("search", "path = 'wp/v2/posts'"))).serve_without_auth();
        let scraper = daemon.create_client_with_token(&["scraper", "--tools", "metrics"]);
        thread::scope(|scope| {
            (0..8).for_each(|_| drop(scope.spawn(|| daemon.create_client().call_for_data("search", json!({})))));
            wait_until("all calls are admitted", || fetch_metrics(&scraper).contains("calls_in_flight 8"));
            wait_until("the first requests are upstream", || upstream.get_requests().len() >= expected_count);
            gate.open();
        });
        assert_eq!((upstream.get_requests().len(), upstream.count_connections()), (8, expected_count));
    }
}

#[test]
fn shutdown_has_a_deadline_while_a_batch_waits_for_a_hung_source() {
    let upstream = start_gated_upstream(&Gate::default());
    let limits = "[limits]\ntimeout = '10m'\nshutdown_timeout = '500ms'";
    let mut daemon = TestEnvironment::new(&(build_basic_config(&upstream) + OPEN + limits)).serve_without_auth();
    let mut apache = WebServer::connect(&daemon);
    apache.send(&encode_post(&[], &(1..=100).map(build_get_request).collect::<Value>().to_string()));
    wait_until("the batch is upstream", || !upstream.get_requests().is_empty());
    daemon.send_signal(SIGTERM);
    daemon.wait_for_log("limits.shutdown_timeout");
    assert!(daemon.wait().success());
}

#[test]
fn sigterm_lets_a_call_on_stdio_finish() {
    let gate = Gate::default();
    let upstream = start_gated_upstream(&gate);
    let environment = TestEnvironment::new(&build_basic_config(&upstream));
    let mut child = environment.build_command(&["stdio"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    writeln!(input, "{}", build_get_request(1)).unwrap();
    wait_until("the call is upstream", || !upstream.get_requests().is_empty());
    kill(Pid::from_raw(child.id() as i32), SIGTERM).unwrap();
    gate.open();
    let lines: Vec<_> = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap).collect();
    assert_contains(lines.concat(), "/items/1");
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_oldest_idle_connection_is_closed_for_a_new_one() {
    let (daemon, _upstream) = start_echo_daemon(&format!("{OPEN}[limits]\nconnections = 2"));
    let connect_and_ping = |_| {
        let mut apache = WebServer::connect(&daemon);
        assert_contains(apache.send(&encode_post(&[], PING)).read_response(), "Status: 200");
        apache
    };
    let [mut oldest, mut second, _newest] = [(); 3].map(connect_and_ping);
    assert!(oldest.is_closed());
    assert_contains(second.send(&encode_post(&[], PING)).read_response(), "Status: 200");
    daemon.wait_for_log("limits.connections is reached");
    let http_clients = [(); 5].map(|()| daemon.create_client());
    assert_eq!(http_clients.each_ref().map(Client::send_ping), [200; 5]);
}

#[test]
fn a_request_with_more_values_than_the_memory_budget_allows_is_refused() {
    let (daemon, upstream) = start_echo_daemon("");
    let padding = format!("[{}0]", "[[[[[[[[0]]]]]]]],".repeat(200_000));
    let body = build_get_request(1).to_string().replace("\"name\"", &format!("\"unknown\":{padding},\"name\""));
    assert_contains(
        daemon.create_client().post_body(body).read_json()["error"]["message"].as_str().unwrap(),
        "limits.memory",
    );
    assert!(upstream.get_requests().is_empty());
}

#[test]
fn a_batch_reports_each_result_that_exceeds_its_response_limit() {
    let body = json!({ "text": "x".repeat(90_000) }).to_string();
    let upstream = MockUpstream::start(move |_: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, 200, JSON, &body)
    });
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + "[limits]\nresponse_size = '200KB'"))
        .serve_without_auth();
    let responses = daemon.create_client().post_body((1..=10).map(build_get_request).collect::<Value>()).read_json();
    let responses = responses.as_array().unwrap();
    assert!(responses.iter().zip(1..=10).all(|(response, id)| response["id"] == id));
    let count = |key| responses.iter().filter(|response| response.get(key).is_some()).count();
    assert_eq!([count("result"), count("error")], [3, 7]);
}
