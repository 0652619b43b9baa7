//! Discovery, registration and the consent page.

use super::client::*;
use crate::support::*;

#[test]
fn a_client_discovers_the_server_signs_in_and_calls_a_tool() {
    let app = OAuthClient::new("");
    assert_eq!(
        app.daemon.create_client().send("ping", json!({})).get_header("www-authenticate"),
        r#"Bearer realm="mcpman", resource_metadata="https://example.com/.well-known/oauth-protected-resource/mcp", scope="mcp:read mcp:write""#
    );
    for suffix in ["", "/mcp"] {
        let get_metadata =
            |name| app.daemon.at(&format!("/.well-known/oauth-{name}{suffix}")).send_http("GET", ()).read_json();
        let (resource, issuer) = (get_metadata("protected-resource"), get_metadata("authorization-server"));
        assert_eq!([&resource["resource"], &resource["authorization_servers"][0], &issuer["issuer"]], [PUBLIC; 3]);
        assert_eq!(issuer["code_challenge_methods_supported"], json!(["S256"]));
    }
    let redirect =
        parse_redirect(app.open_consent_form(&[]).submit_form(&[("token", &app.add_token(&["a", "--write"]))]));
    assert_eq!(["keep", "state", "iss"].map(|name| redirect[name].as_str()), ["1", "a&b", PUBLIC]);
    let tokens = app.request_tokens(&[("code", &redirect["code"])]);
    assert_eq!(app.build_mcp_client(&tokens).call_for_data("add", json!({}))["target"], "/add");
    assert!(!format!("{:?}", app.upstream.get_last_request()).contains("mcpman_"));
    app.daemon.wait_for_log("call caller=token:a/grant-");
    assert!(!app.daemon.read_log().contains("mcpman_"));
    assert_contains(fetch_metrics(&app.build_mcp_client(&tokens)), "This needs a token from");
    assert_eq!(parse_redirect(app.open_consent_form(&[]).submit_form(&[("action", "deny")]))["error"], "access_denied");
    assert_eq!(
        TestEnvironment::new("").serve().at("/.well-known/oauth-authorization-server").send_http("GET", ()).status,
        404
    );
}

#[test]
fn the_page_is_escaped_cannot_be_framed_and_works_only_in_its_own_browser() {
    let app = OAuthClient::new("");
    let response = app.request_authorization(&[]);
    assert_contains(response.get_header("content-security-policy"), "frame-ancestors 'none'");
    assert_contains(response.get_header("set-cookie"), "; HttpOnly; SameSite=Lax; Secure");
    let html = response.read_text();
    ["<bdi>&lt;b&gt;App</bdi>", "<strong>app.example</strong>", "Make changes"]
        .into_iter()
        .for_each(|part| assert_contains(&html, part));

    let (page, token) = (app.open_consent_form(&[]), app.add_token(&["a"]));
    for browser in [app.open_consent_form(&[]).browser, page.browser.with_header("Cookie", "")] {
        assert_rejected(
            ConsentForm { browser, request: page.request.clone() }.submit_form(&[("token", &token)]),
            "another browser",
        );
    }
    assert_rejected(page.submit_form(&[("token", "mcpman_wrong")]), "unknown, revoked or expired");
    let code = &parse_redirect(page.submit_form(&[("token", &format!(" {token}\n"))]))["code"];
    assert!(app.request_tokens(&[("code", code)])["access_token"].is_string());
    assert_rejected(page.submit_form(&[("token", &token)]), "used already");
}

#[test]
fn an_invalid_request_never_redirects_the_browser() {
    let app = OAuthClient::new("[access]\nredirect_schemes = ['my-app']");
    let document_url = format!("{}/client.json", app.upstream.url.replace("http:", "https:"));
    for (change, reason) in [
        (("redirect_uri", "https://evil.example/back?keep=1"), "has not registered"),
        (("redirect_uri", "https://app.example/back?keep=1&more"), "has not registered"),
        (("redirect_uri", "https://app.example:8443/back?keep=1"), "has not registered"),
        (("redirect_uri", "http://127.0.0.1:5/other"), "has not registered"),
        (("code_challenge_method", "plain"), "S256"),
        (("code_challenge", ""), "S256"),
        (("response_type", "token"), "response_type=code"),
        (("resource", "https://example.com/other"), "only issues tokens for"),
        (("client_id", "made-up"), "not registered"),
        (("client_id", &format!("{}/client.json", app.upstream.url)), "must be a plain https"),
        (("client_id", &document_url), "from a public address"),
        (("client_id", &document_url.replace("127.0.0.1", "localhost")), "from a public address"),
    ] {
        assert_rejected(app.request_authorization(&[change]), reason);
    }
    assert_eq!(app.upstream.count_connections(), 0);
    assert_eq!(app.request_authorization(&[("redirect_uri", "http://127.0.0.1:54321/back")]).status, 200);
    for redirects in [
        json!([]),
        json!(["http://app.example/"]),
        json!(["javascript:alert(1)"]),
        json!(["https://a.example/#x"]),
        json!(vec![REDIRECT; 99]),
    ] {
        assert_rejected(app.register_client("x", redirects), "invalid_redirect_uri");
    }
    assert_eq!(app.register_client("x", json!(["my-app://app/back"])).status, 201);
    assert_eq!(app.register_client(&"x".repeat(20_000), json!([REDIRECT])).status, 413);
}

#[test]
fn floods_are_limited_and_neither_lock_out_nor_evict_a_grant() {
    let app = OAuthClient::new("[limits]\nsign_in_rate = '12/h'\ngrants = 2");
    let token = app.add_token(&["a"]);
    let (tokens, page) = (app.sign_in(&token), app.open_consent_form(&[]));
    app.obtain_code(&token);
    assert_rejected(app.open_consent_form(&[]).submit_form(&[("token", &token)]), "too many connections");
    let count_responses =
        |status, send_request: &dyn Fn() -> HttpResponse| (0..50).filter(|_| send_request().status == status).count();
    assert_eq!(count_responses(429, &|| app.register_client("flood", json!([REDIRECT]))), 39);
    assert_eq!(count_responses(429, &|| page.submit_form(&[("token", "guess")])), 45);
    assert_eq!(app.build_mcp_client(&app.refresh_tokens(&tokens)).send_ping(), 200);
}

#[test]
fn sign_in_settings_are_checked() {
    let url = format!("[server]\nurl = '{PUBLIC}'\n");
    for (config, expected) in [
        ("[access]\nsign_in = 'blog'".to_owned(), ":2: OAuth needs the server's public https:// address"),
        (format!("{url}[access]\nsign_in = 'blog'"), ":4: `sign_in` must name a source of kind \"wordpress\""),
        (format!("{url}[access]\nroles = ['author']"), ":4: this only applies to users who sign in"),
        (format!("{url}[access.jwt]\nissuer = 'http://id.example'"), ":4: `issuer` must be an https:// URL"),
        ("[store]\nurl = 'mysql://:hunter2@x'".into(), ":2: write redis://"),
    ] {
        assert_contains(TestEnvironment::on_files(&config).run_expect_failure(&["check"]), expected);
    }
}

#[test]
fn cursor_connects_with_default_settings() {
    const CURSOR: &str = "cursor://anysphere.cursor-mcp/oauth/callback";
    let mut app = OAuthClient::new("");
    let allowed = [CURSOR, "https://app.example/callback", "http://localhost:8787/callback"];
    let response = app.register_client("Cursor", json!([&allowed[..], &["unlisted://app/callback"]].concat()));
    assert_eq!(response.status, 201);
    let registration = response.read_json();
    assert_eq!(registration["redirect_uris"], json!(allowed));
    app.id = registration["client_id"].as_str().unwrap().into();
    assert_rejected(
        app.request_authorization(&[("redirect_uri", "unlisted://app/callback")]),
        "access.redirect_schemes",
    );

    let response = app.open_consent_form(&[("redirect_uri", CURSOR)]).submit_form(&[("token", &app.add_token(&["a"]))]);
    assert!(response.get_header("location").starts_with(CURSOR));
    let tokens = app.request_tokens(&[("code", &parse_redirect(response)["code"]), ("redirect_uri", CURSOR)]);
    assert_eq!(app.build_mcp_client(&tokens).send_ping(), 200);

    app.daemon.reload_config(&format!("[server]\nurl = '{PUBLIC}'\n[access]\nredirect_schemes = []"));
    assert_rejected(app.request_authorization(&[("redirect_uri", CURSOR)]), "access.redirect_schemes");
}

#[test]
fn write_access_is_opt_in_and_the_page_describes_both_scopes() {
    let app = OAuthClient::new("");
    let html = app.request_authorization(&[]).read_text();
    assert!(html.contains(r#"name="write""#) && !html.contains(" checked"), "{html}");
    assert_contains(&html, "drafts");
    assert_contains(&html, "create, edit or delete");
    assert_contains(app.request_authorization(&[("scope", "mcp:read")]).read_text(), "cannot change anything");
    assert_contains(app.open_consent_form(&[]).submit_form(&[("token", "mcpman_wrong")]).read_text(), " checked");
}

#[test]
fn a_form_that_is_submitted_twice_creates_one_working_grant() {
    let app = OAuthClient::new("[limits]\ngrants = 1");
    let (form, token) = (app.open_consent_form(&[]), app.add_token(&["a", "--write"]));
    let codes = run_concurrently(4, |_| parse_redirect(form.submit_form(&[("token", &token)]))["code"].clone());
    assert!(codes.iter().all(|code| *code == codes[0]));
    assert_rejected(form.submit_form(&[("token", &app.add_token(&["b"]))]), "used already");
    assert_eq!(app.build_mcp_client(&app.request_tokens(&[("code", &codes[0])])).send_ping(), 200);
    assert_eq!(app.daemon.environment.run_expect_success(&["token", "list"]).matches("grant-").count(), 1);
}

#[test]
fn only_the_consent_form_accepts_an_opaque_origin() {
    let app = OAuthClient::new("");
    let (form, token) = (app.open_consent_form(&[]), app.add_token(&["a"]));
    let submit_with =
        |browser: Client| ConsentForm { browser, request: form.request.clone() }.submit_form(&[("token", &token)]);
    let browser = form.browser.with_header("Origin", "null");
    assert_rejected(submit_with(browser.with_header("Cookie", "")), "another browser");
    assert_eq!(submit_with(browser.with_header("Origin", "https://other.example")).status, 403);
    let client = app.build_mcp_client(&app.request_tokens(&[("code", &parse_redirect(submit_with(browser))["code"])]));
    assert_eq!([client.send_ping(), client.with_header("Origin", "null").send_ping()], [200, 403]);
}

#[test]
fn a_write_tool_added_through_the_rust_api_makes_the_write_scope_available() {
    let mut app = OAuthClient::new("");
    let environment = app.daemon.environment.clone();
    environment.write_config(&format!("[server]\nurl = '{PUBLIC}'"));
    let server = mcpman::Server::from_config(environment.path("mcpman.toml")).unwrap();
    // No other test binds this loopback address, so the port is still free a moment later.
    let address = std::net::TcpListener::bind("127.0.0.9:0").unwrap().local_addr().unwrap();
    serve_in_background(server.clone(), mcpman::Transport::Http(address.to_string()));
    wait_until("the server listens", || std::net::TcpStream::connect(address).is_ok());
    app.daemon.url = format!("http://{address}/mcp");

    let handler = async |_: mcpman::NoArguments, _| Ok(json!({ "saved": true }));
    server.add_tool(mcpman::Tool::new("save", "Saves.", handler).writes()).unwrap();
    let tokens = app.sign_in(&app.add_token(&["a", "--write"]));
    assert_eq!(tokens["scope"], "mcp:read mcp:write");
    assert_eq!(app.build_mcp_client(&tokens).open_session().call_for_data("save", json!({}))["saved"], true);
}
