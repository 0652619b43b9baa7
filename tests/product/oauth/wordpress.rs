//! Sign-in with WordPress, against a mock that can fail on demand.

use std::{
    collections::HashSet,
    io::{self, Write},
    sync::{Arc, Mutex, MutexGuard},
};

use base64::prelude::*;

use super::client::*;
use crate::support::*;

/// As WordPress responds to a deleted password, and to a missing `Authorization` header.
const NOT_LOGGED_IN: (u16, &str) = (401, "rest_not_logged_in");
const MAINTENANCE: (u16, &str) = (503, "maintenance");

struct SiteState {
    passwords: HashSet<String>,
    role: &'static str,
    /// The status and error code of every authenticated request.
    failure: Option<(u16, &'static str)>,
    wrong_password_error: (u16, &'static str),
}

struct MockSite {
    app: OAuthClient,
    state: Arc<Mutex<SiteState>>,
}

fn handle_request(state: &mut SiteState, request: &RecordedRequest, output: &mut dyn Write) -> io::Result<()> {
    let Some(header) = request.headers.get("authorization") else {
        let endpoints = json!({ "endpoints": { "authorization": "https://example.com/approve" } });
        return write_response(
            output,
            200,
            JSON,
            json!({ "authentication": { "application-passwords": endpoints } }).to_string(),
        );
    };
    let credential = String::from_utf8(BASE64_STANDARD.decode(&header["Basic ".len()..]).unwrap()).unwrap();
    let password = credential.strip_prefix("ann:").unwrap();
    if let Some((status, code)) =
        state.failure.or((!state.passwords.contains(password)).then_some(state.wrong_password_error))
    {
        return write_response(output, status, JSON, json!({ "code": code }).to_string());
    }
    let body = match &request.target {
        target if target.ends_with("/introspect") => json!({ "uuid": password }),
        target if target.ends_with(&format!("/{password}&_method=DELETE")) => {
            json!({ "deleted": state.passwords.remove(password) })
        }
        _ => json!({ "id": 3, "username": "ann", "roles": [state.role] }),
    };
    write_response(output, 200, JSON, body.to_string())
}

impl MockSite {
    /// The short `session_idle` makes the sweep frequent.
    fn start(limits: &str) -> Self {
        let state =
            SiteState { passwords: HashSet::new(), role: "editor", failure: None, wrong_password_error: NOT_LOGGED_IN };
        let state = Arc::new(Mutex::new(state));
        let shared_state = state.clone();
        let upstream = MockUpstream::start(move |request: &RecordedRequest, output: &mut dyn Write| {
            handle_request(&mut shared_state.lock().unwrap(), request, output)
        });
        let config = format!(
            "[server]\nurl = '{PUBLIC}'\n[sources.site]\nkind = 'wordpress'\nurl = '{}'\n\
             [access]\nsign_in = 'site'\n[limits]\nsession_idle = '1s'\n{limits}",
            upstream.url
        );
        Self { app: OAuthClient::register_with(TestEnvironment::on_files(&config).serve(), upstream), state }
    }

    fn lock_state(&self) -> MutexGuard<'_, SiteState> {
        self.state.lock().unwrap()
    }

    /// Creates `password` as the approval page does, and returns a function that posts it to mcpman.
    fn approve_password(&self, password: &'static str) -> impl Fn() -> HttpResponse + Sync {
        let form = self.app.open_consent_form(&[]);
        let return_url = parse_redirect(form.submit_form(&[("action", "wordpress")]))["success_url"].clone();
        let request = return_url.split_once("request=").unwrap().1.trim_end_matches('#');
        let body = encode_form(&[("request", request), ("user_login", "ann"), ("password", password)], &[]);
        self.lock_state().passwords.insert(password.into());
        let browser = form.browser.at(&format!("{}/oauth/wordpress", self.app.daemon.url));
        move || browser.post_body(&body)
    }

    fn sign_in(&self, password: &'static str) -> Value {
        self.app.request_tokens(&[("code", &parse_redirect(self.approve_password(password)())["code"])])
    }

    fn ping_with(&self, tokens: &Value) -> u16 {
        self.app.build_mcp_client(tokens).send_ping()
    }

    fn count_records(&self) -> usize {
        self.app.daemon.environment.list_files("var/grants").iter().filter(|name| name.ends_with(".json")).count()
    }

    fn run_token_command(&self, arguments: &[&str]) -> String {
        let output = self.app.daemon.environment.run(&[&["token"], arguments].concat());
        assert_eq!(output.code, 0, "{}", output.stderr);
        output.stderr
    }
}

#[test]
fn a_short_run_of_401_responses_gives_503_and_ends_no_grant() {
    let site = MockSite::start("");
    let mut tokens = site.sign_in("first");
    for failure in [NOT_LOGGED_IN, (401, "application_passwords_disabled"), (403, "rest_forbidden")] {
        site.lock_state().failure = Some(failure);
        site.app.edit_grant(&tokens, |grant| grant["holder"]["wordpress"]["checked"] = json!(1));
        wait_until("the user is verified again", || site.ping_with(&tokens) != 200);
        assert_eq!([(); 5].map(|()| site.ping_with(&tokens)), [503; 5]);
        tokens = site.app.refresh_tokens(&tokens);
        site.lock_state().failure = None;
        assert_eq!(site.ping_with(&tokens), 200);
    }
}

#[test]
fn a_refresh_during_an_outage_returns_a_token_that_is_verified_on_use() {
    let site = MockSite::start("sign_in_recheck = '1s'");
    let code = &parse_redirect(site.approve_password("first")())["code"];
    site.lock_state().failure = Some(MAINTENANCE);
    let tokens = site.app.request_tokens(&[("code", code)]);
    assert_eq!(tokens["error"], Value::Null);
    let tokens = site.app.refresh_tokens(&tokens);
    wait_until("the user is verified again", || site.ping_with(&tokens) == 503);
    site.lock_state().role = "subscriber";
    site.lock_state().failure = None;
    site.app.assert_grant_ends(&tokens);
    assert!(site.lock_state().passwords.is_empty());
}

#[test]
fn lasting_401_responses_end_the_grant_and_its_password_is_deleted_afterwards() {
    let site = MockSite::start("");
    let tokens = site.sign_in("first");
    site.lock_state().failure = Some(NOT_LOGGED_IN);
    let tokens = site.app.refresh_tokens(&tokens);
    assert_eq!(tokens["error"], Value::Null);
    site.app.edit_grant(&tokens, |grant| grant["holder"]["wordpress"]["rejections"]["since"] = json!(1));
    site.app.assert_grant_ends(&tokens);
    assert_contains(site.run_token_command(&["list"]), get_grant_id(&tokens));
    site.lock_state().failure = None;
    wait_until("the record is removed", || site.count_records() == 0);
    assert!(site.lock_state().passwords.is_empty());
}

#[test]
fn a_password_is_tracked_until_it_is_known_to_be_deleted() {
    let site = MockSite::start("grants = 1");
    let tokens = site.sign_in("first");
    site.lock_state().passwords.clear();
    site.app.edit_grant(&tokens, |grant| grant["expires"] = json!(1));
    site.run_token_command(&["revoke", "wordpress:ann"]);
    assert_eq!(site.count_records(), 1);

    // Another password of the same user proves that WordPress evaluates passwords.
    let second_tokens = site.sign_in("second");
    site.run_token_command(&["revoke", get_grant_id(&tokens)]);
    assert_eq!((site.count_records(), site.ping_with(&second_tokens)), (1, 200));

    site.lock_state().failure = Some(MAINTENANCE);
    site.run_token_command(&["revoke", "wordpress:ann", "--forget"]);
    assert_eq!(site.count_records(), 0);
}

#[test]
fn an_explicit_incorrect_password_error_ends_the_grant_immediately() {
    let site = MockSite::start("");
    let tokens = site.sign_in("first");
    site.lock_state().passwords.clear();
    site.lock_state().wrong_password_error = (401, "incorrect_password");
    assert_eq!((&site.app.refresh_tokens(&tokens)["error"], site.count_records()), (&json!("invalid_grant"), 0));
}

#[test]
fn the_password_of_a_sign_in_that_an_outage_interrupts_is_deleted_afterwards() {
    let site = MockSite::start("");
    for failure in [NOT_LOGGED_IN, MAINTENANCE] {
        let post_password = site.approve_password("first");
        site.lock_state().failure = Some(failure);
        assert!(post_password().status >= 400);
        site.lock_state().failure = None;
        wait_until("the password is deleted", || site.lock_state().passwords.is_empty() && site.count_records() == 0);
    }
}

#[test]
fn records_of_unverified_passwords_are_bounded() {
    let site = MockSite::start("");
    for index in 0..20 {
        let form = encode_form(&[("request", "x"), ("user_login", "ann"), ("password", &index.to_string())], &[]);
        assert_eq!(site.app.daemon.at("/mcp/oauth/wordpress").post_body(form).status, 400);
    }
    assert_eq!((site.count_records(), site.ping_with(&site.sign_in("first"))), (16, 200));
}

#[test]
fn a_repeated_return_from_wordpress_connects_and_keeps_the_password() {
    let site = MockSite::start("");
    let post_password = site.approve_password("first");
    let codes = run_concurrently(3, |_| parse_redirect(post_password())["code"].clone());
    let tokens = site.app.request_tokens(&[("code", &codes[2])]);
    assert_rejected(post_password(), "used already");
    assert_eq!((site.ping_with(&site.app.refresh_tokens(&tokens)), site.count_records()), (200, 1));
    assert_eq!(site.lock_state().passwords.len(), 1);
}

#[test]
fn a_rejected_role_names_the_setting_on_the_page_and_in_the_log() {
    let site = MockSite::start("");
    site.lock_state().role = "author";
    assert_rejected(site.approve_password("first")(), "access.roles");
    assert_contains(site.app.daemon.wait_for_log("access.roles"), r#"["author"]"#);
    assert!(site.lock_state().passwords.is_empty());
}

#[test]
fn grants_stay_ended_when_sign_in_is_disabled_and_enabled_again() {
    let site = MockSite::start("");
    let (tokens, config) = (site.sign_in("first"), site.app.daemon.environment.read("mcpman.toml"));
    site.app.daemon.reload_config(&config.replace("sign_in = 'site'", ""));
    site.app.daemon.reload_config(&config);
    site.app.assert_grant_ends(&tokens);
    wait_until("the password is deleted", || site.lock_state().passwords.is_empty());
}
