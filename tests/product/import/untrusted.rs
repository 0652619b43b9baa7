//! A spec is untrusted input.

use super::fixtures::*;
use crate::support::*;

#[test]
fn spec_text_cannot_inject_a_setting_or_reference_a_variable() {
    let text = "${HOME} $${HOME}\"'''\n[sources.evil]\r\u{1b}[2J";
    let get = json!({ "summary": text, "operationId": text, "parameters": [{ "name": text, "in": "query", "description": text }] });
    let paths = json!({ "/${HOME}": { "get": get }, text: { "trace": {} } });
    let mut spec = build_spec(
        paths,
        json!({ "securitySchemes": { "HOME": { "type": "apiKey", "in": "query", "name": "${HOME}" } } }),
    );
    (spec["info"], spec["security"]) = (json!({ "title": text, "version": "${HOME}" }), json!([{ "HOME": [] }]));
    let api = ImportedApi::new(&spec);
    assert!(!api.init_stderr.contains(['\u{1b}', '\r']) && !api.init_stderr.contains("\n["), "{}", api.init_stderr);
    let file: toml::Table = api.environment.read("mcpman.toml").parse().unwrap();
    assert_eq!(file["sources"].as_table().unwrap().len(), 1);

    // HOME is not set here, so a file that read it would not load.
    api.environment.write("mcpman.env", "MCPMAN_AUTH_HOME=k");
    assert_eq!(api.call_tool(&[&api.list_tool_names()[0], "HOME=x"]).target, "/v1/%24x?%24%7BHOME%7D=k");
    spec["servers"] = json!([{ "url": "https://${HOME}.test", "variables": { "HOME": { "default": "{HOME}" } } }]);
    assert_contains(run_init(&spec, &[]).1.stderr, "pass --url");
}

#[test]
fn external_references_and_escaping_paths_are_rejected() {
    let other_upstream = MockUpstream::start(echo_target);
    let get = |target: &str| json!({ "get": { "parameters": [{ "name": "a", "in": "query", "schema": { "$ref": target } }] } });
    let paths = json!({
        "/url": get(&other_upstream.url), "/file": get("mcpman.toml#/a"), "/missing": get("#/nothing"),
        "/circle": { "$ref": "#/paths/~1circle" }, "/a/%2e%2e/../admin": { "get": {} }, format!("/{}", other_upstream.url): { "get": {} },
        "/fine": { "get": { "parameters": [{ "name": "X-HTTP-Method-Override", "in": "header" }, { "name": "Host", "in": "header" }] } },
    });
    let api = ImportedApi::new(build_spec(paths, json!({})));
    assert_eq!(api.list_tool_names(), ["get_fine"]);
    assert_eq!(
        api.list_input_schemas()["get_fine"]["properties"].as_object().unwrap().len(),
        2,
        "only the result arguments"
    );
    for (reason, count) in
        [("cannot be read", 2), ("not in the spec", 1), ("is cyclic", 1), ("escapes the API's base URL", 2)]
    {
        assert_eq!(api.init_stderr.matches(reason).count(), count, "{}", api.init_stderr);
    }
    assert_eq!(other_upstream.count_connections(), 0);
}

#[test]
fn exponentially_expanding_references_produce_a_bounded_schema() {
    let build_next_reference = |level: usize| build_schema_reference(&format!("S{}", (level + 1) % 40));
    let build_schema = |level| {
        let fields: Value = (0..10).map(|field| (format!("f{field}"), build_next_reference(level))).collect();
        (
            format!("S{level}"),
            json!({ "properties": fields, "allOf": [build_next_reference(level), build_next_reference(level)] }),
        )
    };
    let api = ImportedApi::new(build_spec_with_body(build_schema_reference("S0"), (0..40).map(build_schema).collect()));
    assert!(api.list_input_schemas()["send"].to_string().len() < 30_000);
    assert_eq!(api.call_tool(&["send", r#"f1={"f2":{"f3":{}}}"#]).body, r#"{"f1":{"f2":{"f3":{}}}}"#);
}

#[test]
fn exponentially_expanding_yaml_aliases_are_rejected() {
    let nested = (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let wide = format!("a0: &a0 {}\na1: [{}]", "x".repeat(100_000), "*a0,".repeat(1000));
    for aliases in [format!("a0: &a0 x\n{}", nested.collect::<String>()), wide] {
        let (_, output) = run_init(format!("openapi: 3.0.0\npaths: {{}}\n{aliases}"), &[]);
        assert_eq!(output.code, 1);
        assert_contains(output.stderr, "cannot read the spec as YAML");
    }
}
