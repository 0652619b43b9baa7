//! The constructs on which published specs depend.

use super::fixtures::*;
use crate::support::*;

fn build_post_spec(content: Value) -> Value {
    let body = json!({ "required": true, "content": content });
    build_spec(json!({ "/send": { "post": { "operationId": "send", "requestBody": body } } }), json!({}))
}

const SPLIT_SPEC: [(&str, &str); 4] = [
    (
        "api/root.yaml",
        "openapi: 3.1.0\npaths:\n  /a: {get: {$ref: ops/list.yaml}}\n  /b: {get: {$ref: ../outside.yaml}}
  /c: {get: {$ref: missing.yaml}}\ncomponents: {schemas: {Page: {$anchor: page, type: integer}}}",
    ),
    ("api/ops/list.yaml", "{operationId: list, parameters: [$ref: '../shared.yaml#/page']}"),
    ("api/shared.yaml", "page: {name: page, in: query, schema: {$ref: '#/alias'}}\nalias: {$ref: 'root.yaml#page'}"),
    ("outside.yaml", "operationId: outside"),
];

#[test]
fn references_resolve_only_to_files_under_the_directory_of_the_spec() {
    let environment = TestEnvironment::new("");
    SPLIT_SPEC.iter().for_each(|(name, text)| environment.write(name, text));
    let import = || environment.run(&["init", "openapi", "api/root.yaml", "--url", "https://api.test"]);
    let output = import();
    assert_contains(&output.stdout, r#"params.page = { type = "integer", optional = true }"#);
    assert_contains(
        &output.stderr,
        "GET /b: `$ref` ../outside.yaml cannot be read: it is outside the spec's directory",
    );
    assert_contains(&output.stderr, "GET /c: `$ref` missing.yaml cannot be read: No such file");
    std::os::unix::fs::symlink(environment.path("outside.yaml"), environment.path("api/missing.yaml")).unwrap();
    assert_contains(import().stderr, "missing.yaml cannot be read: it is outside");
}

#[test]
fn a_header_fetches_a_protected_spec_and_reaches_no_other_host() {
    let other_host = MockUpstream::start(echo_target);
    let other_url = other_host.url.clone();
    let host = MockUpstream::start(move |request: &RecordedRequest, output: &mut dyn std::io::Write| match SPLIT_SPEC
        .iter()
        .find(|(name, _)| request.target[1..] == **name)
    {
        _ if request.headers.get("x-key").is_none_or(|key| key != "hush") => write_response(output, 401, "", ""),
        Some((_, text)) => write_response(output, 200, "", text.replace("../outside", &format!("{other_url}/api/x"))),
        None => write_response(output, 302, &format!("Location: {other_url}/\r\n"), ""),
    });
    let (environment, url) = (TestEnvironment::new(""), format!("{}/api/root.yaml", host.url));
    assert_contains(environment.run_expect_failure(&["init", "openapi", &url]), "--header");
    let output = environment.run(&["init", "openapi", &url, "--header", "X-Key: hush"]);
    assert_contains(&output.stdout, "params.page");
    assert!(!(output.stdout + &output.stderr).contains("hush"));
    assert_eq!(other_host.count_connections(), 0);
}

#[test]
fn yaml_may_have_huge_integers_duplicate_keys_and_flow_style() {
    let parameter = "{name: n, in: query, schema: {type: integer, maximum: 18446744073709552000}}";
    let api = ImportedApi::new(format!(
        "{{openapi: 3.0.0, paths: {{/x: {{get: {{operationId: a, operationId: b, parameters: [{parameter}]}}}}}}}}"
    ));
    assert_eq!(api.call_tool(&["b", "n=5"]).target, "/v1/x?n=5");
}

#[test]
fn a_name_never_moves_to_an_operation_that_is_added_later() {
    let get = |id: &str| json!({ "get": { "operationId": id } });
    let [old_id, new_id] = ["old", "new"].map(|suffix| "x".repeat(60) + suffix);
    let import = |paths| ImportedApi::new(build_spec(paths, json!({}))).list_tool_names();
    let before = import(json!({ "/old": get(&old_id), "/a": get("a.b") }));
    let after = import(json!({ "/new": get(&new_id), "/b": get("a_b"), "/old": get(&old_id), "/a": get("a.b") }));
    assert_eq!((before[0].len(), &after[2], &*before[1]), (49, &before[0], "a_b"));
    assert!(!after.contains(&before[1]) && after[1] != after[3], "{after:?}");
}

#[test]
fn a_large_schema_loses_descriptions_first_and_describe_tool_has_them() {
    let build_fields =
        |count, field: Value| Value::from_iter((0..count).map(|index| (format!("f{index}"), field.clone())));
    let leaf = json!({ "type": "integer", "description": "Many words. ".repeat(30) });
    let list = json!({ "type": "array", "items": { "properties": build_fields(10, leaf) } });
    let api = ImportedApi::new(build_spec_with_body(json!({ "properties": build_fields(12, list) }), json!({})));
    let schemas = api.list_input_schemas();
    assert!(schemas.contains_key("describe_tool") && schemas["send"].to_string().len() <= 24_000);
    assert_eq!(schemas["send"]["properties"]["f11"]["items"]["properties"]["f9"]["type"], "integer");
    assert_contains(schemas["send"]["description"].as_str().unwrap(), "shortened");
    let part = api.environment.run_expect_success(&["call", "describe_tool", "name=send", "path=f11.f9"]);
    assert_eq!(part.matches("Many words.").count(), 30);
}

#[test]
fn each_body_is_sent_in_the_media_type_that_fits() {
    let object = json!({ "schema": { "type": "object" } });
    let list = json!({ "schema": { "type": "array" } });
    let place = json!({ "type": "object", "properties": { "city": { "type": "string" } } });
    let form = json!({
        "schema": { "properties": { "address": place, "billing": place } },
        "encoding": { "billing": { "style": "deepObject" } },
    });
    let file = r#"body={"filename":"a.png","base64":"aGk="}"#;
    let cases: [(_, &[_], _, _); 7] = [
        (json!({ "text/json": object }), &[r#"body={"a":1}"#], "text/json", r#"{"a":1}"#),
        (
            json!({ "application/merge-patch+json": list, "application/json-patch+json": list }),
            &["body=[]"],
            "application/json-patch+json",
            "[]",
        ),
        (
            json!({ "application/json-patch+json": object, "application/merge-patch+json": object }),
            &[r#"body={"a":1}"#],
            "application/merge-patch+json",
            r#"{"a":1}"#,
        ),
        (
            json!({ "application/vnd.a+json; version=2": object }),
            &["body={}"],
            "application/vnd.a+json; version=2",
            "{}",
        ),
        (json!({ "text/plain": {} }), &["body=[1]"], "text/plain", "[1]"),
        (json!({ "image/*": {} }), &[file], "image/png", "hi"),
        (
            json!({ "application/x-www-form-urlencoded": form }),
            &[r#"address={"city":"Seoul"}"#, r#"billing={"city":"Busan"}"#],
            "application/x-www-form-urlencoded",
            "address=%7B%22city%22%3A%22Seoul%22%7D&billing%5Bcity%5D=Busan",
        ),
    ];
    for (content, arguments, media_type, body) in cases {
        let request = ImportedApi::new(build_post_spec(content)).call_tool(&[&["send"], arguments].concat());
        assert_eq!((&*request.headers["content-type"], &*request.body), (media_type, body));
    }
}

#[test]
fn a_subtype_field_is_accepted_and_an_optional_body_may_be_absent() {
    let pet =
        json!({ "discriminator": { "propertyName": "kind" }, "required": ["kind"], "properties": { "kind": {} } });
    let extend = |name: &str| json!({ "allOf": [build_schema_reference("Pet"), { "properties": { name: { "type": "integer" } } }] });
    let schemas = json!({ "Pet": pet, "Dog": extend("pack"), "Cat": extend("lives") });
    let mut spec = build_spec_with_body(build_schema_reference("Pet"), schemas.clone());
    spec["paths"]["/send"]["post"]["requestBody"]["required"] = false.into();
    let api = ImportedApi::new(spec);
    assert_eq!(api.call_tool(&["send", "kind=Dog", "pack=3"]).body, r#"{"kind":"Dog","pack":3}"#);
    let request = api.call_tool(&["send"]);
    assert_eq!((&*request.body, request.headers.get("content-type")), ("", None));
    let dog_api = ImportedApi::new(build_spec_with_body(build_schema_reference("Dog"), schemas));
    dog_api.assert_invalid_arguments(&["send", "kind=Dog", "lives=9"]);
}

#[test]
fn bearer_is_preferred_a_token_parameter_is_filled_and_a_flag_supplies_a_missing_scheme() {
    let token = json!({ "name": "token", "in": "query", "required": true });
    let paths = json!({ "/x": { "get": { "parameters": [token] } } });
    let flows = json!({ "clientCredentials": { "tokenUrl": "/oauth/token" } });
    let schemes = json!({
        "basic": { "type": "http", "scheme": "basic" },
        "key": { "type": "http", "scheme": "bearer", "description": "Create one under <b>Settings</b>." },
        "app": { "type": "oauth2", "flows": flows },
    });
    let mut spec = build_spec(paths, json!({ "securitySchemes": schemes }));
    assert_contains(ImportedApi::new(&spec).init_stderr, "pass --auth");
    let api = ImportedApi::with_flags(&spec, &["--auth", "header:X-Key"]);
    api.environment.write("mcpman.env", "MCPMAN_AUTH_API=k");
    assert_eq!(api.call_tool(&["get_x"]).headers["x-key"], "k");

    spec["security"] = json!([{ "basic": [] }, { "key": [] }]);
    let api = ImportedApi::new(&spec);
    api.environment.write("mcpman.env", "MCPMAN_AUTH_KEY=k");
    let request = api.call_tool(&["get_x"]);
    assert_eq!((&*request.target, &*request.headers["authorization"]), ("/v1/x?token=k", "Bearer k"));
    assert_contains(api.environment.read("mcpman.toml"), "# Create one under Settings.\nauth = ");

    spec["security"] = json!([{ "app": ["read"] }]);
    let api = ImportedApi::new(&spec);
    assert_contains(&api.init_stderr, &format!("{}/oauth/token", api.upstream.url));
    assert_contains(api.environment.read("mcpman.toml"), r#""${MCPMAN_AUTH_APP_CLIENT_SECRET}", scope = "read" }"#);
}

#[test]
fn openapi_3_2_constructs_are_imported_or_reported() {
    let build_parameters = |media_type: &str| json!([{ "name": "q", "in": "querystring", "content": { media_type: { "$ref": "#/components/mediaTypes/Q" } } }]);
    let paths = json!({
        "/form": { "get": { "parameters": build_parameters("application/x-www-form-urlencoded") } },
        "/json": { "get": { "parameters": build_parameters("application/json") }, "additionalOperations": { "COPY": {} } },
    });
    let media_types = json!({ "Q": { "schema": { "properties": { "n": { "type": "integer" } } } } });
    let api = ImportedApi::new(build_spec(paths, json!({ "mediaTypes": media_types })));
    assert_eq!(api.call_tool(&["get_form", "n=1"]).target, "/v1/form?n=1");
    assert_contains(&api.init_stderr, "GET /json (get_json): its whole query string is one value");
    assert_contains(&api.init_stderr, "COPY /json (copy_json): the method is not supported");
}

#[test]
fn more_than_40_tools_are_searched() {
    for (count, is_searched) in [(40, false), (41, true)] {
        let paths = (0..count).map(|index| (format!("/p{index}"), json!({ "get": {} }))).collect();
        let api = ImportedApi::with_flags(build_spec(paths, json!({})), &[]);
        assert_eq!(api.list_tool_names().contains(&"search_tools".into()), is_searched);
        assert_eq!(api.environment.run_expect_success(&["tools", "--all"]).matches("get_p").count(), count);
    }
}

#[test]
fn a_form_with_other_fields_or_several_shapes_keeps_the_encoding_of_each_field() {
    let fields = json!({ "tags": { "type": "array", "items": {} }, "place": { "type": "object" } });
    let open = json!({ "properties": fields, "additionalProperties": true });
    let union = json!({ "oneOf": [{ "properties": fields }, { "properties": { "other": {} } }] });
    for (schema, other_field) in [(open, r#"body={"other":"x"}"#), (union, "other=x")] {
        let form = json!({ "schema": schema, "encoding": { "place": { "style": "deepObject" } } });
        let api = ImportedApi::new(build_post_spec(json!({ "application/x-www-form-urlencoded": form })));
        let request = api.call_tool(&["send", r#"tags=["a","b"]"#, r#"place={"city":"Oslo"}"#, other_field]);
        assert_eq!(request.body, "tags=a&tags=b&place%5Bcity%5D=Oslo&other=x");
    }
}

#[test]
fn a_file_is_found_among_many_shapes_of_a_multipart_body() {
    let build_branch = |index| {
        let file = json!({ "type": "string", "format": "binary", "description": format!("File {index}.") });
        json!({ "properties": { "file": file } })
    };
    let schema = json!({ "oneOf": Vec::from_iter((0..60).map(build_branch)) });
    let api = ImportedApi::new(build_post_spec(json!({ "multipart/form-data": { "schema": schema } })));
    assert_contains(api.call_tool(&["send", r#"file={"filename":"a.txt","text":"hi"}"#]).body, r#"filename="a.txt""#);
}

#[test]
fn a_token_field_of_a_form_is_filled_from_the_credential() {
    let schema = json!({ "required": ["token"], "properties": { "token": {}, "text": {} } });
    for (media_type, expected) in
        [("application/x-www-form-urlencoded", "text=hi&token=hush"), ("multipart/form-data", "\"token\"\r\n\r\nhush")]
    {
        let spec = build_post_spec(json!({ media_type: { "schema": schema } }));
        let api = ImportedApi::with_flags(spec, &["--write", "--auth", "bearer"]);
        api.environment.write("mcpman.env", "MCPMAN_AUTH_API=hush");
        assert_contains(api.call_tool(&["send", "text=hi"]).body, expected);
        api.assert_invalid_arguments(&["send", "token=other"]);
    }
}

#[test]
fn a_token_parameter_that_is_data_never_gets_the_credential() {
    let build_item = |description: &str| {
        let parameter = json!({ "name": "api_key", "in": "query", "required": true, "description": description });
        json!({ "delete": { "parameters": [parameter] } })
    };
    let (keys, logs) = (build_item("The API key to revoke."), build_item("API key. Needs the admin scope."));
    let paths = json!({ "/keys": keys, "/logs": logs, "/a": { "get": {} }, "/b": { "get": {} } });
    let api = ImportedApi::with_flags(build_spec(paths, json!({})), &["--write", "--auth", "bearer"]);
    api.environment.write("mcpman.env", "MCPMAN_AUTH_API=own");
    assert_eq!(api.call_tool(&["delete_keys", "api_key=old"]).target, "/v1/keys?api_key=old");
    assert_eq!(api.call_tool(&["delete_logs"]).target, "/v1/logs?api_key=own");
}
