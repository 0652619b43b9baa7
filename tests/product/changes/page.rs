//! Who can use the review page, and what it shows.

use super::fixture::*;
use crate::{
    oauth::client::{OAuthClient, PUBLIC, parse_redirect},
    support::*,
};

#[test]
fn nothing_that_an_assistant_holds_can_approve() {
    let app = OAuthClient::new(&declare_tool("remove", REMOVE_KEYS));
    let (url, environment) = (&app.daemon.url, &app.daemon.environment);
    let (person_token, calling_token) = (app.add_token(&["person", "--write"]), app.add_token(&["bot", "--write"]));
    let oauth_tokens = app.sign_in(&person_token);
    let result = app.build_mcp_client(&oauth_tokens).call_tool("remove", json!({ "id": 1 }));
    let grant_change = get_pending_id(&result);
    assert_contains(get_error_text(&result), &format!("{PUBLIC}/changes/{grant_change}"));
    let token_change = propose_removal(&app.build_mcp_client(&json!({ "access_token": calling_token })), 2);
    let ids = format!("{grant_change} {token_change}");

    let visitor = ReviewBrowser::open(url, "");
    assert!(!visitor.read_page(&format!("/{grant_change}?approve={grant_change}")).contains("items/1"));
    assert_eq!(visitor.submit_form(&[("approve", &ids)]).status, 403);
    let held_secrets = ["access_token", "refresh_token"].map(|key| oauth_tokens[key].as_str().unwrap());
    for secret in held_secrets.into_iter().chain([calling_token.as_str()]) {
        assert!(ReviewBrowser::sign_in(url, secret).is_err());
        let client = visitor.client.with_header("Authorization", &format!("Bearer {secret}"));
        assert_eq!(ReviewBrowser { client, ..visitor.clone() }.submit_form(&[("approve", &ids)]).status, 403);
    }
    // With its token, an assistant can also consent to a grant of its own.
    let consent = app.open_consent_form(&[]).submit_form(&[("token", &calling_token)]);
    let consenting_browser = ReviewBrowser::open(url, consent.get_header("set-cookie"));
    let own_tokens = app.request_tokens(&[("code", &parse_redirect(consent)["code"])]);
    let own_change = propose_removal(&app.build_mcp_client(&own_tokens), 3);
    assert_eq!(consenting_browser.submit_form(&[("approve", &own_change)]).status, 403);
    assert!(
        app.upstream.get_requests().is_empty() && list_changes(environment).iter().all(|it| it["state"] == "pending")
    );
}

#[test]
fn a_person_reviews_only_their_own_changes_until_their_token_is_revoked() {
    let app = OAuthClient::new(&declare_tool("remove", REMOVE_KEYS));
    let (url, [token, other_token]) = (&app.daemon.url, ["own", "other"].map(|name| app.add_token(&[name, "--write"])));
    let consent = app.open_consent_form(&[]).submit_form(&[("token", &token)]);
    let consenting_browser = ReviewBrowser::open(url, consent.get_header("set-cookie"));
    let client = app.build_mcp_client(&app.request_tokens(&[("code", &parse_redirect(consent)["code"])]));
    let ids = [1, 2, 3].map(|item_id| propose_removal(&client, item_id));

    let other_person = ReviewBrowser::sign_in(url, &other_token).unwrap();
    assert_contains(other_person.read_page(""), "Nothing is waiting");
    ["approve", "reject", "undo"]
        .iter()
        .for_each(|name| assert_contains(other_person.press_button(name, &ids[0]), "no such change"));
    let browsers = [consenting_browser, ReviewBrowser::sign_in(url, &token).unwrap()];
    browsers
        .iter()
        .zip(&ids)
        .for_each(|(browser, id)| assert_contains(browser.press_button("approve", id), "state applied"));
    app.daemon.environment.run_expect_success(&["token", "revoke", "own"]);
    browsers.iter().for_each(|browser| assert_eq!(browser.submit_form(&[("approve", &ids[2])]).status, 403));
    assert_eq!(app.upstream.get_requests().len(), 2);
}

#[test]
fn an_approve_token_connects_no_app_and_is_void_once_a_client_has_sent_it() {
    let app = OAuthClient::new("");
    let token = app.add_token(&["approver", "--approve"]);
    assert_contains(app.open_consent_form(&[]).submit_form(&[("token", &token)]).read_text(), "only reviews changes");
    assert!(ReviewBrowser::sign_in(&app.daemon.url, &token).is_ok());
    assert_eq!(app.build_mcp_client(&json!({ "access_token": token })).send_ping(), 401);
    assert!(ReviewBrowser::sign_in(&app.daemon.url, &token).is_err());
}

#[test]
fn a_request_from_another_page_changes_nothing() {
    let (daemon, upstream, client) = start_with_remove_tool("[access]\norigins = ['https://app.example']");
    let (id, browser) =
        (propose_removal(&client, 5), ReviewBrowser::sign_in_as_approver(&daemon.url, &daemon.environment));
    for (name, value) in [
        ("Origin", "https://elsewhere.example"),
        ("Origin", "https://app.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Sec-Fetch-Site", "same-site"),
        ("Sec-Fetch-Dest", "empty"),
    ] {
        let client = browser.client.with_header(name, value);
        let response = ReviewBrowser { client, ..browser.clone() }.submit_form(&[("approve", &id)]);
        assert_eq!((response.status, response.get_header("access-control-allow-origin")), (403, ""));
    }
    for csrf_token in ["", &ReviewBrowser::open(&daemon.url, "").csrf_token] {
        assert_eq!(browser.submit_form(&[("approve", &id), ("csrf", csrf_token)]).status, 403);
    }
    browser.read_page(&format!("?approve={id}&csrf={}", browser.csrf_token));
    assert_eq!((get_state(&daemon.environment, &id), upstream.get_requests().len()), (json!("pending"), 0));
    let page = browser.client.send_http("GET", ());
    assert_eq!(
        [page.get_header("x-frame-options"), page.get_header("cross-origin-opener-policy")],
        ["DENY", "same-origin"]
    );
}

#[test]
fn approve_all_covers_only_what_the_page_showed() {
    let (daemon, upstream, client) = start_with_remove_tool("");
    let browser = ReviewBrowser::sign_in_as_approver(&daemon.url, &daemon.environment);
    let ids: Vec<_> = (0..27).map(|item_id| propose_removal(&client, item_id)).collect();
    let page = browser.read_page("");
    let shown_ids = page.split("\">Approve all").next().unwrap().rsplit('"').next().unwrap();
    assert_eq!(shown_ids, ids[..25].join(" "));
    propose_removal(&client, 99);
    assert_eq!(browser.press_button("approve", shown_ids).matches("state applied").count(), 25);
    let targets = upstream.get_requests().into_iter().map(|request| request.target);
    assert!(targets.eq((0..25).map(|item_id| format!("/items/{item_id}"))));
    assert_eq!(browser.press_button("reject", &ids[25..].join(" ")).matches("state rejected").count(), 2);
    assert_contains(browser.read_page(""), &format!("?before={}", ids[2]));
}

#[test]
fn what_a_model_wrote_stays_text() {
    let (daemon, _upstream, client) = start_with_remove_tool("");
    let note = "</dd><script>alert(1)</script>\u{202e}\u{1b}[2J";
    let id = get_pending_id(&client.call_tool("remove", json!({ "id": 5, "note": note })));
    let page = ReviewBrowser::sign_in_as_approver(&daemon.url, &daemon.environment).read_page("");
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("<script>"));
    for text in [page, daemon.environment.run_expect_success(&["changes", "show", &id])] {
        assert!(text.contains(r"\u{202e}") && !text.contains(['\u{202e}', '\u{1b}']));
    }
}
