//! A destructive tool, and a browser on the review page.

use crate::{oauth::client::encode_form, support::*};

pub const REMOVE_KEYS: &str = "method = 'DELETE'\npath = 'items/{id}'\nparams.id = { type = 'integer' }\n\
    params.note = { type = 'string', optional = true }\nparams.pin = { type = 'string', optional = true, secret = true }\n";

/// The client may write, and offers no elicitation.
pub fn start_with_remove_tool(extra: &str) -> (Daemon, MockUpstream, Client) {
    let (daemon, upstream) = start_echo_daemon(&(declare_tool("remove", REMOVE_KEYS) + extra));
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    (daemon, upstream, client)
}

/// Returns the id of the pending change.
#[track_caller]
pub fn get_pending_id(result: &Value) -> String {
    let text = get_error_text(result);
    text.strip_prefix("Nothing has changed yet. Change ").expect(text).split(' ').next().unwrap().into()
}

#[track_caller]
pub fn propose_removal(client: &Client, item_id: usize) -> String {
    get_pending_id(&client.call_tool("remove", json!({ "id": item_id })))
}

pub fn list_changes(environment: &TestEnvironment) -> Vec<Value> {
    serde_json::from_str(&environment.run_expect_success(&["changes", "list", "--json"])).unwrap()
}

#[track_caller]
pub fn get_state(environment: &TestEnvironment, id: &str) -> Value {
    list_changes(environment).into_iter().find(|change| change["id"] == id).unwrap()["state"].take()
}

#[derive(Clone)]
pub struct ReviewBrowser {
    pub client: Client,
    pub csrf_token: String,
}

impl ReviewBrowser {
    /// `set_cookie` is a `Set-Cookie` value.
    pub fn open(mcp_url: &str, set_cookie: &str) -> Self {
        let client = Client::new(&format!("{mcp_url}/changes"));
        let client = client.with_header("Cookie", set_cookie.split(';').next().unwrap());
        let page = client.send_http("GET", ());
        let new_cookie = page.get_header("set-cookie").split(';').next().unwrap().to_owned();
        let html = page.read_text();
        let csrf_token = html.split("name=\"csrf\" value=\"").nth(1).expect(&html).split('"').next().unwrap().into();
        let client = if set_cookie.is_empty() { client.with_header("Cookie", &new_cookie) } else { client };
        Self { client, csrf_token }
    }

    /// The error is the page that refuses the token.
    pub fn sign_in(mcp_url: &str, token: &str) -> Result<Self, String> {
        let response = Self::open(mcp_url, "").submit_form(&[("sign_in", "token"), ("token", token)]);
        if response.status == 303 {
            Ok(Self::open(mcp_url, response.get_header("set-cookie")))
        } else {
            Err(response.read_text())
        }
    }

    pub fn sign_in_as_approver(mcp_url: &str, environment: &TestEnvironment) -> Self {
        Self::sign_in(mcp_url, &environment.run_expect_success(&["token", "add", "approver", "--approve"])).unwrap()
    }

    pub fn submit_form(&self, fields: &[(&str, &str)]) -> HttpResponse {
        self.client.post_body(encode_form(&[("csrf", &self.csrf_token)], fields))
    }

    /// Presses a button, and returns the page that follows.
    #[track_caller]
    pub fn press_button(&self, name: &str, value: &str) -> String {
        let response = self.submit_form(&[(name, value)]);
        match response.get_header("location").strip_prefix("/mcp/changes") {
            Some(suffix) => self.read_page(suffix),
            None => response.read_text(),
        }
    }

    pub fn read_page(&self, suffix: &str) -> String {
        self.client.at(&format!("{}{suffix}", self.client.url)).send_http("GET", ()).read_text()
    }
}
