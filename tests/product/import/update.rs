//! `init --update`, and generated files that a configuration includes.

use super::fixtures::*;
use crate::support::*;

const UPDATE: [&str; 6] = ["init", "openapi", "spec", "--output", "api.toml", "--update"];

/// Its operations need a bearer token, except that of `/status`.
fn build_secured_spec(server_url: &str, paths: &[&str]) -> Value {
    let build_item = |path: &&str| {
        let security = if *path == "/status" { json!([]) } else { json!([{ "key": [] }]) };
        (path.to_string(), json!({ "get": { "security": security } }))
    };
    let schemes = json!({ "securitySchemes": { "key": { "type": "http", "scheme": "bearer" } } });
    let mut spec = build_spec(paths.iter().map(build_item).collect(), schemes);
    spec["servers"] = json!([{ "url": server_url }]);
    spec
}

fn import_spec(environment: &TestEnvironment, spec: &Value) -> CommandOutput {
    environment.write("spec", spec.to_string());
    environment.run(&UPDATE)
}

#[test]
fn update_replaces_a_generated_file_keeps_its_text_and_names_the_changed_tools() {
    let environment = TestEnvironment::new("");
    import_spec(&environment, &build_secured_spec("https://api.test", &["/old", "/kept"]));
    let previous_text = environment.read("api.toml");
    let output = import_spec(&environment, &build_secured_spec("https://api.test", &["/new", "/kept"]));
    assert_contains(&output.stderr, "added tools: get_new\n");
    assert_contains(&output.stderr, "removed tools: get_old\n");
    assert_contains(environment.read("api.toml"), "get_new");
    assert_eq!(environment.read("api.toml.bak"), previous_text);
    environment.write("api.toml", "# Mine");
    assert_contains(environment.run_expect_failure(&UPDATE), "was not made by `mcpman init`");
}

#[test]
fn update_refuses_to_discard_an_edit_and_ignores_comments_and_line_endings() {
    let environment = TestEnvironment::new("");
    import_spec(&environment, &build_secured_spec("https://api.test", &["/a"]));
    let generated = environment.read("api.toml");
    let edited = format!("{generated}enabled = false\n");
    environment.write("api.toml", &edited);
    assert_contains(environment.run_expect_failure(&UPDATE), "api.toml was edited");
    assert_eq!(environment.read("api.toml"), edited);
    environment.write("api.toml", generated.replace('\n', "\r\n") + "\n# Reviewed.");
    environment.run_expect_success(&UPDATE);
    assert_eq!(environment.read("api.toml"), generated);
}

#[test]
fn an_override_stays_with_its_source_when_the_spec_gains_an_earlier_one() {
    let upstream = MockUpstream::start(echo_target);
    let environment = TestEnvironment::new("include = ['api.toml']\nsources.api.auth.bearer = 'own-token'");
    import_spec(&environment, &build_secured_spec(&upstream.url, &["/a"]));
    assert_eq!(import_spec(&environment, &build_secured_spec(&upstream.url, &["/status", "/a"])).code, 0);
    for (tool, expected) in [("get_a", Some("Bearer own-token")), ("get_status", None)] {
        environment.run_expect_success(&["call", tool]);
        assert_eq!(upstream.get_last_request().headers.get("authorization").map(String::as_str), expected);
    }
}

#[test]
fn update_refuses_a_spec_that_moves_a_credential_to_another_server() {
    let build_oauth_spec = |token_url: &str| {
        let mut spec = build_secured_spec("https://api.test", &["/a"]);
        let flows = json!({ "clientCredentials": { "tokenUrl": token_url } });
        spec["components"]["securitySchemes"]["key"] = json!({ "type": "oauth2", "flows": flows });
        spec
    };
    let original = build_secured_spec("https://api.test", &["/a", "/b"]);
    let mut split = original.clone();
    split["paths"]["/b"]["servers"] = json!([{ "url": "https://other.test" }]);
    for (before, after) in [
        (build_oauth_spec("https://login.test/token"), build_oauth_spec("https://other.test/token")),
        (original.clone(), build_secured_spec("https://other.test", &["/a"])),
        (original.clone(), split),
    ] {
        let environment = TestEnvironment::new("");
        import_spec(&environment, &before);
        assert_contains(import_spec(&environment, &after).stderr, "to https://other.test, so nothing was written");
        assert!(!environment.read("api.toml").contains("other.test"));
    }
    let environment = TestEnvironment::new("");
    import_spec(&environment, &original);
    environment.run_expect_success(&[&UPDATE[..], &["--url", "https://other.test"]].concat());
}

#[test]
fn two_generated_files_are_never_merged_and_a_prefix_separates_them() {
    let upstreams = [(); 2].map(|()| MockUpstream::start(echo_target));
    let environment = TestEnvironment::new("include = ['api.toml', 'second.toml']");
    import_spec(&environment, &build_secured_spec(&upstreams[0].url, &["/a"]));
    environment.write("spec", build_secured_spec(&upstreams[1].url, &["/a"]).to_string());
    environment.write("mcpman.env", "MCPMAN_AUTH_KEY=first\nMCPMAN_AUTH_SHOP_KEY=second");
    environment.write("second.toml", environment.run_expect_success(&UPDATE[..3]));
    assert_contains(environment.run_expect_failure(&["check"]), "an earlier included file also defines [sources.api]");

    environment.write("second.toml", environment.run_expect_success(&[&UPDATE[..3], &["--prefix", "shop"]].concat()));
    for (index, tool, expected) in [(0, "get_a", "Bearer first"), (1, "shop_get_a", "Bearer second")] {
        environment.run_expect_success(&["call", tool]);
        assert_eq!(upstreams[index].get_last_request().headers["authorization"], expected);
    }
}
