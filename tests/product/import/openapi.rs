//! The requests that imported tools send, and the notes that `init` prints.

use super::fixtures::*;
use crate::support::*;

const LIBRARY: &str = include_str!("library.yaml");

fn import_library(flags: &[&str]) -> ImportedApi {
    let imported = ImportedApi::with_flags(LIBRARY, flags);
    imported.environment.write("mcpman.env", "MCPMAN_AUTH_LIBRARIAN=library-key");
    imported
}

#[test]
fn import_is_read_only_by_default_and_reports_each_omission() {
    let read_only_api = import_library(&[]);
    assert_eq!(read_only_api.list_tool_names(), ["searchBooks", "getBook", "get_books_by_id_cover"]);
    assert_contains(&read_only_api.init_stderr, "left out 4 operations: the method may write; pass --write");
    let verbose_stderr = import_library(&["--verbose"]).init_stderr;
    assert_contains(&verbose_stderr, "left out DELETE /books/{id} (deleteBook): the method may write; pass --write");
    assert_eq!(verbose_stderr.matches("left out").count(), 4);

    let writable_api = import_library(&["--write"]);
    assert_eq!(writable_api.list_tool_names().len(), 7);
    assert_contains(writable_api.environment.run_expect_success(&["tools"]), "list_changes");
    assert_contains(writable_api.environment.run_expect_failure(&["call", "deleteBook", "id=1"]), "destructive");
}

#[test]
fn tag_and_name_filters_select_operations_and_fail_without_a_match() {
    assert_eq!(import_library(&["--tag", "covers"]).list_tool_names(), ["get_books_by_id_cover"]);
    let filtered = import_library(&["--write", "--name", "*book", "--tag", "staff", "--verbose"]);
    assert_eq!(filtered.list_tool_names(), ["addBook", "editBook", "deleteBook"]);
    assert_contains(&filtered.init_stderr, "left out GET /books/{id} (getBook): --tag does not match");
    assert_contains(
        run_init(LIBRARY, &["--tag", "cover"]).1.stderr,
        "the tag \"cover\". The nearest name is \"covers\"",
    );
    assert_contains(run_init(LIBRARY, &["--name", "find*"]).1.stderr, "no tool's name matches find*");
}

#[test]
fn a_default_is_described_but_never_sent() {
    let api = import_library(&[]);
    assert_eq!(
        api.list_input_schemas()["searchBooks"]["properties"]["limit"]["description"],
        "Books a page. Default: 20."
    );
    assert_eq!(api.call_tool(&["searchBooks"]).target, "/v1/books");
}

#[test]
fn colliding_and_unportable_param_names_are_renamed_but_sent_unchanged() {
    let api = import_library(&["--write"]);
    let request = api.call_tool(&["searchBooks", "filter_country=NO", "query=윤동주", "genre=[\"a\",\"b\"]"]);
    assert_eq!(
        request.target,
        "/v1/books?filter%5Bcountry%5D=NO&%EC%A0%80%EC%9E%90=%EC%9C%A4%EB%8F%99%EC%A3%BC&genre=a,b"
    );
    let request = api.call_tool(&["editBook", "id=7", "body_id=8", "title=Dune", "If-Match=v2"]);
    assert_eq!(
        (&*request.method, &*request.target, &*request.body),
        ("PATCH", "/v1/books/7", r#"{"id":8,"title":"Dune"}"#)
    );
    assert_eq!(
        (&*request.headers["if-match"], &*request.headers["content-type"]),
        ("v2", "application/merge-patch+json")
    );
    assert_eq!(api.call_tool(&["get_books_by_id_cover", "id=7"]).headers["accept"], "image/png");
}

#[test]
fn tool_names_are_short_portable_and_distinct() {
    let get = |id: &str| json!({ "get": { "operationId": id } });
    let long = "x".repeat(80);
    let paths = json!({ "/a": get(&long), "/b": get(&long), "/c": get("pets/list.all"), "/d": get("pets list all"), "/e/{f.g}": get("목록") });
    let api = ImportedApi::new(build_spec(paths, json!({})));
    let names = api.list_tool_names();
    let stems: Vec<_> = names[..4].iter().map(|name| name.rsplit_once('_').unwrap().0).collect();
    assert_eq!(stems, [&long[..42], &long[..42], "pets_list_all", "pets_list_all"]);
    assert_eq!(api.call_tool(&["get_e_by_f_g", "f_g=a/b"]).target, "/v1/e/a%2Fb");
}

#[test]
fn each_parameter_style_is_serialized_as_specified() {
    let cases = [
        ("path", json!({ "style": "matrix", "explode": true }), "[1,2]", "/;a.b=1;a.b=2"),
        ("path", json!({ "style": "label" }), "[1,2]", "/.1,2"),
        ("path", json!({ "explode": true }), r#"{"r":1}"#, "/r=1"),
        ("query", json!({}), "[1,2]", "/?a.b=1&a.b=2"),
        ("query", json!({ "style": "pipeDelimited" }), "[1,2]", "/?a.b=1%7C2"),
        ("query", json!({ "style": "spaceDelimited" }), "[1,2]", "/?a.b=1%202"),
        ("query", json!({ "style": "deepObject", "explode": true }), r#"{"r":1}"#, "/?a.b%5Br%5D=1"),
        ("query", json!({ "content": { "application/json": {} } }), "[1]", "/?a.b=%5B1%5D"),
    ];
    for (location, mut parameter, value, expected) in cases {
        (parameter["name"], parameter["in"]) = (json!("a.b"), json!(location));
        parameter["schema"] = json!({ "type": if value.starts_with('[') { "array" } else { "object" } });
        let path = if location == "path" { "/x/{a.b}" } else { "/x/" };
        let api = ImportedApi::new(build_spec(
            json!({ path: { "get": { "operationId": "t", "parameters": [parameter] } } }),
            json!({}),
        ));
        assert_eq!(api.call_tool(&["t", &format!("a_b={value}")]).target, format!("/v1/x{expected}"));
    }
}

#[test]
fn swagger_arrays_forms_and_bodies_are_serialized_as_specified() {
    let list = |name, location, format| json!({ "name": name, "in": location, "type": "array", "items": { "type": "integer" }, "collectionFormat": format });
    let lists = [
        list("c", "query", None),
        list("m", "query", Some("multi")),
        list("p", "query", Some("pipes")),
        list("f", "formData", None),
    ];
    let body =
        json!({ "name": "all", "in": "body", "schema": { "type": "array", "items": { "$ref": "#/definitions/N" } } });
    let api = ImportedApi::new(json!({
        "swagger": "2.0",
        "consumes": ["application/json"],
        "definitions": { "N": { "type": "integer" } },
        "paths": { "/x": { "post": { "parameters": lists }, "delete": { "parameters": [body] } } },
    }));
    let request = api.call_tool(&["post_x", "c=[1,2]", "m=[1,2]", "p=[1,2]", "f=[3,4]"]);
    assert_eq!((&*request.target, &*request.body), ("/v1/x?c=1,2&m=1&m=2&p=1%7C2", "f=3,4"));
    assert_eq!(request.headers["content-type"], "application/x-www-form-urlencoded");
    assert_eq!(api.call_tool(&["delete_x", "body=[5]"]).body, "[5]");
    api.assert_invalid_arguments(&["delete_x", "body=[\"five\"]"]);
}

#[test]
fn each_operation_sends_only_the_credential_that_it_requires() {
    let key = |location| json!({ "type": "apiKey", "in": location, "name": "key" });
    let schemes = json!({
        "basic": { "type": "http", "scheme": "Basic" }, "oauth": { "type": "oauth2" }, "tls": { "type": "mutualTLS" },
        "header": key("header"), "query": key("query"), "cookie": key("cookie"),
    });
    let get = |security: Value| json!({ "get": { "security": security } });
    let paths = json!({
        "/basic": { "get": {} }, "/open": get(json!([])), "/oauth": get(json!([{ "tls": [] }, { "oauth": [] }])),
        "/header": get(json!([{ "header": [] }])), "/query": get(json!([{ "query": [] }])), "/cookie": get(json!([{ "cookie": [] }])),
        "/both": get(json!([{ "query": [], "header": [] }])),
    });
    let mut spec = build_spec(paths, json!({ "securitySchemes": schemes }));
    spec["security"] = json!([{ "basic": [] }]);
    let api = ImportedApi::new(spec);
    let names = ["BASIC_USERNAME", "BASIC_PASSWORD", "OAUTH", "HEADER", "QUERY", "COOKIE"]
        .map(|name| format!("MCPMAN_AUTH_{name}"));
    assert_contains(&api.init_stderr, &names.join(", "));
    api.environment.write(
        "mcpman.env",
        names.iter().zip("UPOHQC".chars()).map(|(name, value)| format!("{name}={value}\n")).collect::<String>(),
    );

    let summarize_request = |tool| {
        let request = api.call_tool(&[tool]);
        let headers =
            ["authorization", "key", "cookie"].into_iter().filter_map(|name| request.headers.get(name).cloned());
        [request.target.clone()].into_iter().chain(headers).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        ["get_basic", "get_open", "get_oauth", "get_header", "get_query", "get_cookie", "get_both"]
            .map(summarize_request),
        [
            "/v1/basic Basic VTpQ",
            "/v1/open",
            "/v1/oauth Bearer O",
            "/v1/header H",
            "/v1/query?key=Q",
            "/v1/cookie key=C",
            "/v1/both?key=Q H"
        ]
    );
}

#[test]
fn every_base_url_is_reported_and_plain_http_requires_the_url_flag() {
    let mut spec = build_spec(
        json!({ "/a": { "get": {} }, "/b": { "get": { "servers": [{ "url": "https://files.test" }] } } }),
        json!({}),
    );
    assert_contains(run_init(&spec, &[]).1.stderr, "pass --url");
    spec["servers"] = json!([{ "url": "http://{region}.api.test/v2", "variables": { "region": { "default": "eu" } } }]);
    let (_, output) = run_init(&spec, &[]);
    for url in ["https://eu.api.test/v2", "https://files.test"] {
        assert_contains(&output.stdout, &format!("url = \"{url}\""));
        assert_contains(&output.stderr, &format!("calls {url}"));
    }
    assert!(!output.stdout.contains("allow_http"));

    let (environment, output) = run_init(&spec, &["--url", "http://intranet.test"]);
    assert_contains(&output.stderr, "plain HTTP");
    assert!(!output.stdout.contains("files.test"));
    environment.run_expect_success(&["check"]);
}

#[test]
fn a_spec_is_downloaded_over_verified_tls_and_is_the_base_of_relative_server_urls() {
    let upstream =
        MockUpstream::start_tls(|request: &RecordedRequest, output: &mut dyn std::io::Write| match &*request.target {
            "/docs/spec?key=hush" => {
                write_response(output, 200, "", LIBRARY.replace("https://library.example.com/v1", "../api"))
            }
            "/moved" => write_response(output, 301, "Location: /docs/spec\r\n", ""),
            _ => echo_target(request, output),
        });
    let environment = TestEnvironment::new("");
    environment.write("ca.pem", &upstream.certificate);
    let run_with_ca = |arguments: &[&str]| {
        run(environment.build_command(arguments).env("SSL_CERT_FILE", environment.path("ca.pem")), "")
    };
    let url = format!("{}/docs/spec?key=hush", upstream.url);
    assert_contains(environment.run_expect_failure(&["init", "openapi", &url]), "certificate");
    assert_contains(
        run_with_ca(&["init", "openapi", &format!("{}/moved", upstream.url)]).stderr,
        "redirects to /docs/spec",
    );

    let output = run_with_ca(&["init", "openapi", &url]);
    assert!(!(output.stdout.clone() + &output.stderr).contains("hush"));
    environment.write("mcpman.toml", output.stdout);
    assert_eq!(run_with_ca(&["call", "getBook", "id=3"]).stdout.trim(), r#"{"target":"/api/books/3"}"#);
}

#[test]
fn spec_encodings_give_the_same_config_and_malformed_specs_give_specific_errors() {
    let import_bytes = |bytes: Vec<u8>| {
        let environment = TestEnvironment::new("");
        environment.write("spec", bytes);
        environment.run(&["init", "openapi", "spec", "--write"])
    };
    let expected_config = import_bytes(LIBRARY.into()).stdout;
    assert_contains(&expected_config, "저자");
    let windows_text = format!("\u{feff}{}", LIBRARY.replace('\n', "\r\n"));
    assert_eq!(import_bytes(windows_text.encode_utf16().flat_map(u16::to_le_bytes).collect()).stdout, expected_config);
    assert_eq!(import_bytes(windows_text.into()).stdout, expected_config);
    for (bytes, expected_error) in [
        (encoding_rs::EUC_KR.encode(LIBRARY).0.into(), "is not UTF-8"),
        (b"".into(), "empty"),
        (b"// Ours\n{}".into(), "comment"),
        (b"```yaml".into(), "code fence"),
        (b"<!doctype html>".into(), "web page"),
        (b"{\n\"openapi\": \"3.0.0\"\n]".into(), "line 3"),
        (b"openapi: 3.0.0\npaths: [".into(), "line 2"),
        (b"swagger: '1.2'".into(), "version"),
        (b"name: something else".into(), "not an OpenAPI spec"),
        (b"openapi: 3.0.0\npath: {}".into(), "no `paths`"),
    ] {
        let output = import_bytes(bytes);
        assert_eq!((output.code, &*output.stdout), (1, ""));
        assert_contains(output.stderr, expected_error);
    }
}

#[test]
fn output_never_overwrites_a_file() {
    let (environment, output) = run_init(LIBRARY, &[]);
    let arguments = ["init", "openapi", "spec", "--output", "new.toml"];
    assert_eq!(
        (environment.run_expect_success(&arguments), environment.read("new.toml")),
        (String::new(), output.stdout)
    );
    environment.write("new.toml", "mine");
    assert_contains(environment.run_expect_failure(&arguments), "new.toml exists already");
    assert_eq!(environment.read("new.toml"), "mine");
}

#[test]
fn the_documented_output_matches_init_and_the_documented_commands_succeed() {
    let guide = include_str!("../../../docs/rest-api.md");
    let extract_code_blocks = |language| guide.split(language).skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let (upstream, environment) = (MockUpstream::start(echo_target), TestEnvironment::new(""));
    environment.write("library.yaml", LIBRARY.replace("https://library.example.com", &upstream.url));
    let script = extract_code_blocks("```sh\n")
        .collect::<String>()
        .replace("mcpman ", concat!(env!("CARGO_BIN_EXE_mcpman"), " "));
    let output =
        run(std::process::Command::new("/bin/sh").arg("-e").current_dir(environment.path("")).env_clear(), script);
    assert_eq!(output.code, 0, "{}", output.stderr);
    assert_eq!(
        (&*upstream.get_last_request().target, &*upstream.get_last_request().headers["x-api-key"]),
        ("/v1/books", "your-key")
    );

    let (generated, mut examples) = (environment.read("library.toml"), extract_code_blocks("```toml\n"));
    assert_contains(&generated, examples.next().unwrap());
    environment.write("mcpman.toml", examples.collect::<String>());
    environment.run_expect_success(&["check"]);
}
