//! `select`

use std::io::Write;

use crate::support::*;

const POST: &str = r#"{"z":1.50,"big":123456789012345678901234567890,"none":null,"title":"A &amp; B&#8217;s <em>\ud55c</em>","html":"<h2>Step</h2><p>One <a href=\"/x\">link</a></p><script>bad()</script><ul><li>a</li><li>b</li></ul>"}"#;

fn create_environment(select: &str, extra: &str) -> (TestEnvironment, MockUpstream) {
    let upstream = MockUpstream::start(|_: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, 200, &format!("{JSON}X-Total: 7\r\n"), POST)
    });
    let keys =
        format!("path = 'x'\nparams.n = {{ type = 'integer', optional = true }}\nselect = ''' {select} '''\n{extra}");
    (TestEnvironment::new(&(build_basic_config(&upstream) + &declare_tool("t", &keys))), upstream)
}

#[test]
fn a_filter_transforms_a_response_and_keeps_number_literals() {
    for (select, expected) in [
        ("{z, big}", r#"{"z":1.50,"big":123456789012345678901234567890}"#),
        ("{title: .title | text, none: .none | markdown}", r#"{"title":"A & B’s 한","none":null}"#),
        (".html | markdown", r###"{"value":"## Step\n\nOne [link](/x)\n\n- a\n- b"}"###),
        (".html | text", r#"{"value":"Step One link a b"}"#),
        (r#"{total: $headers["x-total"] | tonumber, n: $arguments.n}"#, r#"{"total":7,"n":3}"#),
        ("range(3)", r#"{"items":[0,1,2]}"#),
        (r#"["+1.5", "-01.50", " 007", "1.50"] | map(tonumber) + [01.5]"#, r#"{"items":[1.5,-1.5,7,1.50,1.5]}"#),
        (r#""[{\"a\": 1.0}]" | fromjson"#, r#"{"items":[{"a":1.0}]}"#),
        ("empty", r#"{"items":[]}"#),
        ("{(1): nan}", r#"{"1":null}"#),
    ] {
        assert_eq!(create_environment(select, "").0.run_expect_success(&["call", "t", "n=3"]), expected);
    }
}

#[test]
fn a_filter_sees_the_default_of_an_omitted_argument() {
    let environment = create_environment("$arguments", "params.most = { type = 'integer', default = 2 }").0;
    assert_eq!(
        [environment.run_expect_success(&["call", "t"]), environment.run_expect_success(&["call", "t", "most=5"])],
        [r#"{"most":2}"#, r#"{"most":5}"#]
    );
}

#[test]
fn a_filter_that_is_wrong_or_reaches_outside_fails_the_check() {
    for (select, expected) in [
        ("map({id", "expected"),
        ("env", "there is no filter `env`"),
        ("$ENV", "there is no variable `$ENV`"),
        ("input", "there is no filter `input`"),
        ("halt", "there is no filter `halt`"),
        (r#"include "x"; ."#, "cannot import files"),
    ] {
        let error = create_environment(select, "").0.run_expect_failure(&["check"]);
        assert_contains(&error, "mcpman.toml:20: `select`: ");
        assert_contains(&error, expected);
    }
}

#[test]
fn a_filter_that_fails_or_never_ends_frees_its_call() {
    for (select, expected) in [
        (".z | markdown", "take a string"),
        ("last(range(1e18))", "ran out of time"),
        ("try last(repeat(1)) catch 0", "ran out of time"),
        ("def f: 1 + f; f", "recurses too deeply"),
        (r#"repeat("x" * 10000)"#, "too large"),
        (r#""x" * 3000000"#, "too large"),
        (r#""[" * 100000 | fromjson"#, "nested deeper"),
        (r#""[" * 100000 | tonumber"#, "nested deeper"),
        (r#""<table><tr>" + "<th>a" * 2000 + "<tr><td>b" * 2000 | markdown"#, "times its size"),
        (r#""<blockquote>" * 150 + "a<br>" * 5000 | markdown"#, "times its size"),
        (r#""<p>" + ([range(150) | "<b a=\(.)>"] | add) + "<p>x" * 20000 | text"#, "times its size"),
        (r#""<div>" * 300 | markdown"#, "depth"),
        (r#""<div>" * 300000 | text"#, "nested deeper"),
    ] {
        let timeout = if expected == "ran out of time" { "1s" } else { "30s" };
        let daemon =
            create_environment(select, &format!("timeout = '{timeout}'\n[limits]\ncalls = 1")).0.serve_without_auth();
        assert_contains(get_error_text(&daemon.create_client().call_tool("t", json!({}))), expected);
        daemon.create_client().call_for_data("get", json!({ "id": 1 }));
    }
}

#[test]
fn a_filter_gives_the_result_of_jq() {
    for (select, expected) in [
        (r#"["x",null] | join(",")"#, r#"{"value":"x,"}"#),
        (r#"[{name:"a",value:1}] | from_entries"#, r#"{"a":1}"#),
        ("[3,1,2] | del(.[0,1])", r#"{"items":[2]}"#),
        (r#""한글" | test("\\w")"#, r#"{"value":true}"#),
        (".missing[:80]", r#"{"value":null}"#),
    ] {
        assert_eq!(create_environment(select, "").0.run_expect_success(&["call", "t"]), expected);
    }
}

#[test]
fn a_deeply_nested_value_fails_only_its_call() {
    let rows = format!("[{}]", vec![r#"{"id":1}"#; 40_000].join(","));
    let upstream = MockUpstream::start(move |_: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, 200, JSON, &rows)
    });
    let keys = "path = 'x'\nselect = 'reduce .[] as $r (null; {id: $r.id, parent: .})'";
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + &declare_tool("t", keys))).serve_without_auth();
    assert_contains(get_error_text(&daemon.create_client().call_tool("t", json!({}))), "nested deeper");
    assert_eq!(daemon.create_client().send_ping(), 200);
}

#[test]
fn a_huge_string_fails_only_its_call() {
    let (environment, _upstream) = create_environment(r#""-" * $arguments.n"#, "");
    let daemon = environment.serve_without_auth();
    assert_contains(
        get_error_text(&daemon.create_client().call_tool("t", json!({ "n": 10_000_000_000u64 }))),
        "memory limit",
    );
    assert_eq!(daemon.create_client().call_for_data("t", json!({ "n": 3 })), json!({ "value": "---" }));
}
