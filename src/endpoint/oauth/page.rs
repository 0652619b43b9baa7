//! Renders the HTML pages of a sign-in.

use http::StatusCode;
use serde_json::{Value, json};

use crate::{
    auth::oauth::{ConsentPage, Issuer},
    endpoint::{
        page::{Template, render_page},
        response::Response,
    },
};

pub fn render_consent(issuer: &Issuer, consent: &ConsentPage) -> Response {
    let status = if consent.error_message.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    render_step(issuer, status, json!({ "consent": consent }))
}

pub fn render_error(issuer: &Issuer, status: StatusCode, message: &str) -> Response {
    render_step(issuer, status, json!({ "error_message": message }))
}

/// The page whose script posts the credential from the URL's fragment to `path`, below the issuer's URL.
pub fn render_relay(issuer: &Issuer, path: &str) -> Response {
    render_step(issuer, StatusCode::OK, json!({ "relay_action": format!("{}{path}", issuer.url) }))
}

fn render_step(issuer: &Issuer, status: StatusCode, mut values: Value) -> Response {
    let title = format!("Connect to {}", issuer.server_name);
    (values["server"], values["url"], values["title"]) = (json!(issuer.server_name), json!(issuer.url), json!(title));
    render_page(Template::Consent, status, values)
}
