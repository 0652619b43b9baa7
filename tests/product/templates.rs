//! The `text` of prompts and resources.

use crate::support::*;

fn create_environment(text: &str) -> TestEnvironment {
    TestEnvironment::new(&format!("[prompts.p]\nparams.topic = {{ type = 'string' }}\ntext = '''{text}'''"))
}

fn build_params(topic: &str) -> Value {
    json!({ "name": "p", "arguments": { "topic": topic } })
}

fn render_prompt(daemon: &Daemon, topic: &str) -> Value {
    daemon.create_client().fetch_result("prompts/get", build_params(topic))["messages"][0]["content"]["text"].take()
}

#[test]
fn tojson_and_urlencode_work() {
    let daemon = create_environment("{{ topic | tojson }} {{ topic | urlencode }}").serve_without_auth();
    assert_eq!(render_prompt(&daemon, r#"a "b"?"#), r#""a \"b\"?" a%20%22b%22%3F"#);
}

#[test]
fn an_unknown_filter_test_or_function_fails_the_check() {
    for (text, expected) in [
        ("{{ topic | shout }}", ":3: `text`: there is no filter `shout`"),
        ("{% if topic is loud %}!{% endif %}", ":3: `text`: there is no test `loud`"),
        ("{{ shout(topic) }}", ":3: `text`: there is no function `shout`"),
        ("{{ topic.upper() }}", ":3: `text`: there is no method `upper`"),
    ] {
        assert_contains(create_environment(text).run_expect_failure(&["check"]), expected);
    }
}

#[test]
fn a_huge_output_fails_only_its_call() {
    let daemon =
        create_environment("{% for i in range(2 * topic | length) %}{{ topic }}{% endfor %}").serve_without_auth();
    let error = daemon.create_client().fetch_error("prompts/get", build_params(&"x".repeat(50_000)));
    assert_contains(error.to_string(), "too much data");
    assert_eq!(render_prompt(&daemon, "x"), "xx");
}
