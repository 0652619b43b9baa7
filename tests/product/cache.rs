//! `cache`

use std::io::Write;

use crate::support::*;

fn declare_cached_tool(name: &str, keys: &str) -> String {
    declare_tool(name, &format!("path = 'c/{{id}}'\nparams.id = {{}}\nparams.wait = {{ optional = true }}\n{keys}"))
}

#[test]
fn a_result_is_cached_for_its_tool_and_arguments_until_it_expires() {
    let tools = declare_cached_tool("a", "cache = '1h'")
        + &declare_cached_tool("visit", "cache = '1h'\ncredential = false")
        + &declare_cached_tool("brief", "cache = '50ms'");
    let (daemon, upstream) = start_echo_daemon(&tools);
    let requests_after = |name, arguments| {
        daemon.create_client().call_for_data(name, arguments);
        upstream.get_requests().len()
    };
    assert_eq!(requests_after("a", json!({ "id": 1, "wait": 0 })), 1);
    assert_eq!(requests_after("a", json!({ "wait": 0, "id": 1 })), 1);
    assert_eq!(requests_after("visit", json!({ "id": 1, "wait": 0 })), 2);
    assert_eq!(requests_after("a", json!({ "id": 2 })), 3);
    assert_eq!([requests_after("get", json!({ "id": 1 })), requests_after("get", json!({ "id": 1 }))], [4, 5]);
    requests_after("brief", json!({ "id": 1 }));
    sleep_ms(60);
    assert_eq!(requests_after("brief", json!({ "id": 1 })), 7);
}

#[test]
fn identical_calls_in_flight_are_merged_and_a_failure_is_not_cached() {
    let upstream =
        MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| match request.target.as_str() {
            "/c/bad" => write_response(output, 500, "", ""),
            _ => echo_target(request, output),
        });
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + &declare_cached_tool("a", "cache = '1h'")))
        .serve_without_auth();
    run_concurrently(10, |_| {
        assert_eq!(
            daemon.create_client().call_for_data("a", json!({ "id": 1, "wait": 300 }))["target"],
            "/c/1?wait=300"
        )
    });
    assert_eq!(upstream.get_requests().len(), 1);
    (0..2).for_each(|_| {
        assert_contains(get_error_text(&daemon.create_client().call_tool("a", json!({ "id": "bad" }))), "500")
    });
    assert_eq!(upstream.get_requests().len(), 3);
}

#[test]
fn a_write_invalidates_the_cache_including_a_read_in_flight() {
    let (daemon, upstream) = start_echo_daemon(
        &(declare_cached_tool("a", "cache = '1h'") + &declare_tool("add", "method = 'POST'\npath = 'add'")),
    );
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    let (quick, slow) = (json!({ "id": 1 }), json!({ "id": 2, "wait": 500 }));
    client.call_for_data("a", quick.clone());
    std::thread::scope(|scope| {
        scope.spawn(|| client.call_for_data("a", slow.clone()));
        wait_until("the slow read is upstream", || upstream.get_requests().len() == 2);
        client.call_for_data("add", json!({}));
    });
    client.call_for_data("a", quick);
    client.call_for_data("a", slow);
    assert_eq!(upstream.get_requests().len(), 5);
    assert_contains(
        TestEnvironment::new(
            &(build_basic_config(&upstream) + &declare_cached_tool("w", "method = 'PUT'\ncache = '1s'")),
        )
        .run_expect_failure(&["check"]),
        "remove `cache`",
    );
}

#[test]
fn the_least_recently_used_results_are_evicted() {
    let (daemon, upstream) = start_echo_daemon(&declare_cached_tool("a", "cache = '1h'\n[limits]\ncache_size = '2KB'"));
    for id in (1..=20).flat_map(|id| [0, id]).chain([1]) {
        daemon.create_client().call_for_data("a", json!({ "id": id }));
    }
    let count = |target| upstream.get_requests().iter().filter(|request| request.target == target).count();
    assert_eq!([count("/c/0"), count("/c/1")], [1, 2]);
}
