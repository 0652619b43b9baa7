//! Resources and prompts of a configuration.

use std::io::Write;

use crate::support::*;

const ENTRIES: &str = r#"
[resources.item]
uri = "shop://items/{kind}"
source = "api"
path = "kinds/{kind}"
params.kind = { type = "string" }

[resources.page]
uri = "shop://page"
source = "api"
path = "page"
select = '"<b>\(.target)</b>" | markdown'
mime_type = "text/markdown"

[resources.guide]
uri = "shop://guide"
file = "{{ guide }}.md"

[resources.greeting]
uri = "shop://greeting/{language}"
params.language = { type = "string", enum = ["Korean", "Kurdish", "Thai"] }
text = "Greet in {{ language }}."
rate = "2/h"

[prompts.review]
description = "Reviews something."
params.what = { type = "string", description = "The subject." }
params.tone = { type = "string", enum = ["kind", "blunt"], optional = true }
params.points = { type = "integer", default = 3 }
text = "Review {{ what }} in {{ points }} points.{% if tone %} Be {{ tone }}.{% endif %}"
"#;

fn start_daemon() -> (Daemon, MockUpstream) {
    let upstream =
        MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| match request.target.as_str() {
            "/kinds/none" => write_response(output, 404, "", ""),
            _ => echo_target(request, output),
        });
    let environment = TestEnvironment::new(&(build_basic_config(&upstream) + ENTRIES));
    environment.write("{{ guide }}.md", "\u{feff}# {{ 안내 }}");
    (environment.serve_without_auth(), upstream)
}

#[test]
fn a_resource_is_a_source_call_a_file_or_text() {
    let (daemon, _upstream) = start_daemon();
    let client = daemon.create_client().open_session();
    let read = |uri: &str| {
        let contents = &client.fetch_result("resources/read", json!({ "uri": uri }))["contents"][0];
        format!("{} {}", contents["mimeType"].as_str().unwrap(), contents["text"].as_str().unwrap())
    };
    assert_eq!(read("shop://items/a%2Fb%3Fc"), r#"application/json {"target":"/kinds/a%2Fb%3Fc"}"#);
    assert_eq!(read("shop://page"), "text/markdown **/page**");
    assert_eq!(read("shop://guide"), "text/markdown # {{ 안내 }}");
    daemon.environment.write("{{ guide }}.md", "new");
    assert_eq!(read("shop://guide"), "text/markdown new");
    assert_eq!(read("shop://greeting/Thai"), "text/plain Greet in Thai.");
    for (uri, code) in
        [("shop://items/none", -32002), ("shop://items/%2E%2E", -32602), ("shop://greeting/Elvish", -32602)]
    {
        assert_eq!(client.fetch_error("resources/read", json!({ "uri": uri }))["code"], code, "{uri}");
    }
    assert_contains(
        client.fetch_error("resources/read", json!({ "uri": "shop://greeting/Thai" })).to_string(),
        "rate limit",
    );
    daemon.wait_for_log(r#"resource=item arguments={"kind":"none"} outcome=error"#);
}

#[test]
fn a_prompt_formats_values_as_json() {
    let prompt =
        "[prompts.p]\nparams.a = { type = 'boolean' }\nparams.b = { type = 'array' }\ntext = '{{ a }} {{ b }}'";
    let params = json!({ "name": "p", "arguments": { "a": "true", "b": r#"[1, null, "x"]"# } });
    let result = TestEnvironment::new(prompt).serve_without_auth().create_client().fetch_result("prompts/get", params);
    assert_eq!(result["messages"][0]["content"]["text"], r#"true [1,null,"x"]"#);
}

#[test]
fn a_value_in_a_prompt_stays_data_and_enums_complete() {
    let (daemon, _upstream) = start_daemon();
    let client = daemon.create_client().open_session();
    let text = |arguments| {
        client.fetch_result("prompts/get", json!({ "name": "review", "arguments": arguments }))["messages"][0]["content"]["text"].take()
    };
    assert_eq!(
        text(json!({ "what": "{{ points }} <b>${HOME}", "tone": "" })),
        "Review {{ points }} <b>${HOME} in 3 points."
    );
    assert_eq!(text(json!({ "what": "it", "tone": "kind", "points": "5" })), "Review it in 5 points. Be kind.");
    let complete = |target, name, value| {
        let params = json!({ "ref": target, "argument": { "name": name, "value": value } });
        client.fetch_result("completion/complete", params)["completion"]["values"].take()
    };
    assert_eq!(complete(json!({ "type": "ref/prompt", "name": "review" }), "tone", "b"), json!(["blunt"]));
    let greeting = json!({ "type": "ref/resource", "uri": "shop://greeting/{language}" });
    assert_eq!(complete(greeting, "language", "k"), json!(["Korean", "Kurdish"]));
}

#[test]
fn a_token_reaches_only_the_names_that_it_was_given() {
    let (daemon, _upstream) = start_daemon();
    let client = daemon.create_client_with_token(&["narrow", "--tools", "gu*"]).open_session();
    assert_eq!(
        client.fetch_result("resources/list", json!({}))["resources"],
        json!([{ "name": "guide", "mimeType": "text/markdown", "uri": "shop://guide" }])
    );
    assert_eq!(client.fetch_error("resources/read", json!({ "uri": "shop://page" }))["code"], -32002);
    assert_contains(client.fetch_error("prompts/get", json!({ "name": "review" })).to_string(), "Unknown prompt");
}

#[test]
fn mistakes_fail_the_check() {
    for (config, expected) in [
        ("[prompts.p]\ntext = '{{ b }}'\nparams.a = {}", ":2: `text` names b; add `params.b"),
        ("[prompts.p]\ntext = '{{ a'\nparams.a = {}", ":2: `text`: syntax error"),
        ("[resources.r]\nuri = 'a://b'", "exactly one of `source`, `file` and `text`"),
        ("[resources.r]\nuri = 'a://b'\nfile = 'none.md'", "none.md: No such file"),
        ("[resources.r]\nuri = 'a://{b}'\nfile = '{b}'\nparams.b = {}", "never templated"),
        ("[resources.r]\nuri = 'a://{b}'\ntext = 'x'", "the URI names {b}"),
        (
            "[resources.r]\nuri = 'a://b'\ntext = 'x'\n[resources.s]\nuri = 'a://b'\ntext = 'y'",
            ":4: resource `s`: another resource",
        ),
    ] {
        assert_contains(TestEnvironment::new(config).run_expect_failure(&["check"]), expected);
    }
}
