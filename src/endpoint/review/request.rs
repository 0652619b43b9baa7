//! A request for a review page, and the checks against requests that another page makes.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::{HeaderMap, Method, StatusCode, header, request::Parts};
use serde_json::{Value, json};
use url::Url;

use crate::{
    auth::{oauth::Params, tokens::hash_secret},
    config::is_loopback,
    endpoint::{
        page::{Template, render_page},
        response::{HttpError, Response},
    },
    execution::ConfigSnapshot,
    journal::Journal,
};

pub struct ReviewRequest {
    pub snapshot: Arc<ConfigSnapshot>,
    pub journal: Journal,
    pub headers: HeaderMap,
    pub is_post: bool,
    pub is_https: bool,
    /// Such as `/mcp/changes`.
    pub base_path: String,
    /// What follows `base_path` and a slash.
    pub subpath: String,
    /// The query of a GET, or the form of a POST.
    pub params: Params,
}

impl ReviewRequest {
    pub fn new(head: &Parts, body: &[u8], snapshot: Arc<ConfigSnapshot>, journal: Journal) -> Result<Self, HttpError> {
        let is_post = match head.method {
            Method::GET => false,
            Method::POST => true,
            _ => return Err(HttpError::method_not_allowed("This page requires GET or POST.", "GET, POST")),
        };
        let get_header = |name: &str| head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host_url = get_header(header::HOST.as_str()).and_then(|host| Url::parse(&format!("http://{host}")).ok());
        let is_own_origin = |origin: &str| {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            let public_origin = snapshot.settings.public_url.as_ref().map(|url| url.origin().ascii_serialization());
            origin == "null"
                || authority == get_header(header::HOST.as_str())
                || public_origin.as_deref() == Some(origin)
        };
        // A script on the site itself has the right origin, but cannot make its `fetch` look like a navigation.
        let is_navigation = get_header("sec-fetch-dest").is_none_or(|destination| destination == "document");
        let is_from_own_page = get_header("origin").is_none_or(is_own_origin)
            && get_header("sec-fetch-site").is_none_or(|site| site == "same-origin");
        if !is_navigation || (is_post && !is_from_own_page) {
            return Err(HttpError::new(StatusCode::FORBIDDEN, "Another page cannot use the review page."));
        }
        let encoded_params = if is_post { body } else { head.uri.query().unwrap_or_default().as_bytes() };
        let params =
            Params::parse(encoded_params).map_err(|error| HttpError::new(StatusCode::BAD_REQUEST, error.message))?;
        let base_path = format!("{}/changes", snapshot.settings.get_endpoint_path());
        let subpath = head.uri.path().strip_prefix(&base_path).unwrap_or_default().trim_matches('/').into();
        let is_https = match &snapshot.settings.public_url {
            Some(url) => url.scheme() == "https",
            None => !host_url.is_some_and(|url| is_loopback(&url)),
        };
        Ok(Self { snapshot, journal, headers: head.headers.clone(), is_post, is_https, base_path, subpath, params })
    }

    /// `cookie_value` is that of the cookie which the form depends on.
    pub fn has_csrf_token(&self, cookie_value: &str) -> bool {
        let (given, expected) = (self.params.get("csrf").unwrap_or_default(), derive_csrf_token(cookie_value));
        verify_slices_are_equal(given.as_bytes(), expected.as_bytes()).is_ok()
    }

    pub fn render_page(
        &self,
        template: Template,
        status: StatusCode,
        cookie_value: &str,
        mut values: Value,
    ) -> Response {
        let server = &self.snapshot.settings.info.name;
        (values["server"], values["title"]) = (json!(server), json!(format!("Changes on {server}")));
        (values["base"], values["csrf"]) = (json!(self.base_path), json!(derive_csrf_token(cookie_value)));
        render_page(template, status, values)
    }
}

fn derive_csrf_token(cookie_value: &str) -> String {
    hash_secret(&format!("csrf {cookie_value}"))
}
