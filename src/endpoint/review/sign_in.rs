//! Signing in to the review page. Every method blocks.

use http::{StatusCode, header};
use serde_json::json;

use super::request::ReviewRequest;
use crate::{
    auth::{AuthError, Reviewer, ReviewerCredential, oauth::OAuthError, tokens::hash_secret},
    endpoint::{
        oauth::render_relay,
        page::{BrowserIdCookie, Template, build_redirect, build_review_cookie, find_review_cookie, with_header},
        response::Response,
    },
};

const WORDPRESS_SUBPATH: &str = "wordpress";

pub struct ReviewSession {
    pub reviewer: Reviewer,
    pub cookie_value: String,
}

fn describe_auth_error(error: AuthError) -> &'static str {
    match error {
        AuthError::Invalid(reason) => reason,
        AuthError::Unavailable => "Your access cannot be verified right now. Try again later.",
        _ => "That token is unknown, revoked or expired.",
    }
}

impl ReviewRequest {
    pub fn is_sign_in(&self) -> bool {
        self.subpath == WORDPRESS_SUBPATH || (self.is_post && self.params.get("sign_in").is_some())
    }

    /// The error is the sign-in page.
    pub fn find_session(&self) -> Result<ReviewSession, Box<Response>> {
        let open_session = || {
            let cookie_value = find_review_cookie(&self.headers, self.is_https).ok_or(AuthError::Unknown)?;
            let credential = ReviewerCredential::open_session(&cookie_value, &self.journal.records)?;
            let reviewer = credential.verify_reviewer(self.snapshot.get_issuer(), &self.journal.records)?;
            Ok(ReviewSession { reviewer, cookie_value })
        };
        open_session().map_err(|error| {
            let page = match error {
                AuthError::Unavailable => {
                    self.render_sign_in(StatusCode::SERVICE_UNAVAILABLE, describe_auth_error(error))
                }
                AuthError::Invalid(reason) => self.render_sign_in(StatusCode::FORBIDDEN, reason),
                _ if self.is_post => {
                    self.render_sign_in(StatusCode::FORBIDDEN, "You are not signed in, so nothing was changed.")
                }
                _ => self.render_sign_in(StatusCode::OK, ""),
            };
            page.into()
        })
    }

    pub fn render_sign_in(&self, status: StatusCode, error_message: &str) -> Response {
        let cookie = BrowserIdCookie::from_headers(&self.headers, self.is_https);
        let has_wordpress = self.snapshot.get_issuer().is_some_and(|issuer| issuer.site.is_some());
        let values =
            json!({ "path": self.get_return_path(), "has_wordpress": has_wordpress, "error_message": error_message });
        let page = self.render_page(Template::ReviewSignIn, status, cookie.get_browser_id(), values);
        with_header(page, header::SET_COOKIE, &cookie.to_set_cookie_header())
    }

    pub fn handle_sign_in(&self) -> Response {
        self.try_sign_in().unwrap_or_else(|error| self.render_sign_in(StatusCode::FORBIDDEN, &error.message))
    }

    /// Signs out if `credential` is `None`.
    pub fn set_session(&self, credential: Option<&ReviewerCredential>, return_path: &str) -> std::io::Result<Response> {
        let endpoint_path = self.snapshot.settings.get_endpoint_path();
        let cookie = build_review_cookie(credential, endpoint_path, self.is_https, &self.journal.records)?;
        Ok(with_header(build_redirect(return_path), header::SET_COOKIE, &cookie))
    }

    fn try_sign_in(&self) -> Result<Response, OAuthError> {
        let (cookie, records) = (BrowserIdCookie::from_headers(&self.headers, self.is_https), &self.journal.records);
        let (browser_id, issuer) = (cookie.get_browser_id(), self.snapshot.get_issuer());
        let wordpress = issuer.and_then(|issuer| Some((issuer, issuer.site.as_ref()?)));
        let callback_path = format!("/changes/{WORDPRESS_SUBPATH}");
        if let Some((issuer, site)) = wordpress.filter(|_| self.subpath == WORDPRESS_SUBPATH) {
            // WordPress put the credential in the fragment, which only a script can read.
            if !self.is_post && self.params.get("password").or(self.params.get("success")).is_none() {
                return Ok(render_relay(issuer, &callback_path));
            }
            let (user, return_path) = site.finish_review_sign_in(&self.params, !self.is_post, browser_id, records)?;
            let (site, person, name) = (site.settings.home.to_string(), user.get_person(), user.get_name());
            return Ok(self.set_session(Some(&ReviewerCredential::WordPress { site, person, name }), &return_path)?);
        }
        if !self.is_post || !self.has_csrf_token(browser_id) {
            return Err(OAuthError::invalid_request("This form has expired, or cookies are disabled. Try again."));
        }
        if let Some((issuer, site)) = wordpress.filter(|_| self.params.get("sign_in") == Some("wordpress")) {
            let callback_url = format!("{}{callback_path}", issuer.url);
            let url = site.begin_review_sign_in(&callback_url, &self.get_return_path(), browser_id, records)?;
            return Ok(build_redirect(url.as_str()));
        }
        let credential =
            ReviewerCredential::Token { hash: hash_secret(self.params.get("token").unwrap_or_default().trim()) };
        credential
            .verify_reviewer(issuer, records)
            .map_err(|error| OAuthError::invalid_request(describe_auth_error(error)))?;
        Ok(self.set_session(Some(&credential), &self.get_return_path())?)
    }

    /// The page of the change that was linked to, or else the overview.
    fn get_return_path(&self) -> String {
        let is_id = !self.subpath.is_empty() && self.subpath.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id { format!("{}/{}", self.base_path, self.subpath) } else { self.base_path.clone() }
    }
}
