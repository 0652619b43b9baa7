//! An OAuth client and a browser that send one request at a time.

use std::collections::HashMap;

use url::form_urlencoded::Serializer;

use crate::support::*;

pub const PUBLIC: &str = "https://example.com/mcp";
pub const REDIRECT: &str = "https://app.example/back?keep=1";
/// The example of RFC 7636.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
pub const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub fn encode_form(defaults: Pairs, overrides: Pairs) -> String {
    let unchanged = defaults.iter().filter(|(name, _)| overrides.iter().all(|(changed, _)| changed != name));
    Serializer::new(String::new()).extend_pairs(unchanged.chain(overrides)).finish()
}

/// A registered client, and the server that it is registered with.
pub struct OAuthClient {
    pub daemon: Daemon,
    pub upstream: MockUpstream,
    pub id: String,
}

/// A consent page, open in a browser.
pub struct ConsentForm {
    pub browser: Client,
    pub request: String,
}

impl OAuthClient {
    pub fn new(extra: &str) -> Self {
        Self::start(TestEnvironment::new, extra)
    }

    /// For tests that edit the stored records.
    pub fn on_files(extra: &str) -> Self {
        Self::start(TestEnvironment::on_files, extra)
    }

    fn start(create_environment: fn(&str) -> TestEnvironment, extra: &str) -> Self {
        let upstream = MockUpstream::start(echo_target);
        let config = build_basic_config(&upstream)
            + &declare_tool("add", "method = 'POST'\npath = 'add'")
            + &declare_tool("other", "path = 'x'");
        let daemon = create_environment(&format!("{config}[server]\nurl = '{PUBLIC}'\n{extra}")).serve();
        Self::register_with(daemon, upstream)
    }

    pub fn register_with(daemon: Daemon, upstream: MockUpstream) -> Self {
        let mut app = Self { daemon, upstream, id: String::new() };
        app.id =
            app.register_client("<b>App\u{202e}", json!([REDIRECT, "http://127.0.0.1/back"])).read_json()["client_id"]
                .as_str()
                .unwrap()
                .into();
        app
    }

    pub fn register_client(&self, name: &str, redirects: Value) -> HttpResponse {
        self.daemon.at("/mcp/oauth/register").post_body(json!({ "client_name": name, "redirect_uris": redirects }))
    }

    pub fn request_authorization(&self, overrides: Pairs) -> HttpResponse {
        let defaults = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", REDIRECT),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
            ("state", "a&b"),
            ("resource", PUBLIC),
        ];
        self.daemon.at(&format!("/mcp/oauth/authorize?{}", encode_form(&defaults, overrides))).send_http("GET", ())
    }

    pub fn open_consent_form(&self, overrides: Pairs) -> ConsentForm {
        let response = self.request_authorization(overrides);
        let browser = self
            .daemon
            .at("/mcp/oauth/authorize")
            .with_header("Cookie", response.get_header("set-cookie").split(';').next().unwrap());
        let html = response.read_text();
        ConsentForm {
            browser,
            request: html.split("name=\"request\" value=\"").nth(1).expect(&html).split('"').next().unwrap().into(),
        }
    }

    pub fn add_token(&self, arguments: &[&str]) -> String {
        self.daemon.environment.run_expect_success(&[&["token", "add"], arguments].concat())
    }

    pub fn obtain_code(&self, token: &str) -> String {
        parse_redirect(self.open_consent_form(&[]).submit_form(&[("token", token)]))["code"].clone()
    }

    pub fn request_tokens(&self, overrides: Pairs) -> Value {
        let defaults = [
            ("grant_type", "authorization_code"),
            ("client_id", &self.id),
            ("code_verifier", VERIFIER),
            ("redirect_uri", REDIRECT),
        ];
        self.daemon.at("/mcp/oauth/token").post_body(encode_form(&defaults, overrides)).read_json()
    }

    pub fn sign_in(&self, token: &str) -> Value {
        self.request_tokens(&[("code", &self.obtain_code(token))])
    }

    pub fn refresh_tokens(&self, tokens: &Value) -> Value {
        self.request_tokens(&[
            ("grant_type", "refresh_token"),
            ("refresh_token", tokens["refresh_token"].as_str().unwrap()),
        ])
    }

    pub fn build_mcp_client(&self, tokens: &Value) -> Client {
        self.daemon
            .create_client()
            .with_header("Authorization", &format!("Bearer {}", tokens["access_token"].as_str().unwrap()))
    }

    /// Edits the stored grant of `tokens`, to simulate the passage of time.
    pub fn edit_grant(&self, tokens: &Value, edit: impl FnOnce(&mut Value)) {
        let path = format!("var/grants/{}.json", get_grant_id(tokens));
        let mut grant = serde_json::from_str(&self.daemon.environment.read(&path)).unwrap();
        edit(&mut grant);
        self.daemon.environment.write("grant.tmp", grant.to_string());
        std::fs::rename(self.daemon.environment.path("grant.tmp"), self.daemon.environment.path(&path)).unwrap();
    }

    #[track_caller]
    pub fn assert_grant_ends(&self, tokens: &Value) {
        wait_until("the access token is rejected", || self.build_mcp_client(tokens).send_ping() == 401);
        assert_eq!(self.refresh_tokens(tokens)["error"], "invalid_grant");
    }
}

impl ConsentForm {
    pub fn submit_form(&self, overrides: Pairs) -> HttpResponse {
        self.browser
            .post_body(encode_form(&[("request", &self.request), ("action", "token"), ("write", "on")], overrides))
    }
}

#[track_caller]
pub fn parse_redirect(response: HttpResponse) -> HashMap<String, String> {
    assert_eq!(response.status, 303);
    url::Url::parse(response.get_header("location")).unwrap().query_pairs().into_owned().collect()
}

#[track_caller]
pub fn assert_rejected(response: HttpResponse, reason: &str) {
    assert!(response.status >= 400 && response.get_header("location").is_empty(), "{reason}");
    assert_contains(response.read_text(), reason);
}

pub fn get_grant_id(tokens: &Value) -> &str {
    tokens["access_token"].as_str().unwrap().trim_start_matches("mcpman_").split('.').next().unwrap()
}
