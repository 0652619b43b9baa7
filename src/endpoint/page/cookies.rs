//! The cookies of the consent and review pages.

use std::io;

use cookie::{Cookie, SameSite, time::Duration};
use http::{HeaderMap, header};

use crate::{
    auth::{
        ReviewerCredential,
        tokens::{RANDOM_TEXT_LENGTH, generate_random_text},
    },
    store::Records,
};

fn find_cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    // The site's other cookies may not be UTF-8.
    let header_values = headers.get_all(header::COOKIE).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let cookie = header_values.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name);
    cookie.map(|cookie| cookie.value().to_owned())
}

fn build_cookie(name: &'static str, value: String, path: String, is_https: bool) -> Cookie<'static> {
    // With `Strict`, a link from a chat would arrive without the cookie.
    Cookie::build((name, value)).path(path).http_only(true).same_site(SameSite::Lax).secure(is_https).build()
}

fn get_review_cookie_name(is_https: bool) -> &'static str {
    if is_https { "__Secure-mcpman-review" } else { "mcpman-review" }
}

/// Returns the sealed session.
pub fn find_review_cookie(headers: &HeaderMap, is_https: bool) -> Option<String> {
    find_cookie(headers, get_review_cookie_name(is_https))
}

/// Returns a `Set-Cookie` value, which signs out if `credential` is `None`. Its path keeps it from the site's PHP.
pub fn build_review_cookie(
    credential: Option<&ReviewerCredential>,
    endpoint_path: &str,
    is_https: bool,
    records: &Records,
) -> io::Result<String> {
    let sealed = credential.map(|credential| credential.seal_session(records)).transpose()?.unwrap_or_default();
    let mut cookie =
        build_cookie(get_review_cookie_name(is_https), sealed, format!("{endpoint_path}/changes"), is_https);
    cookie.set_max_age(Duration::seconds(credential.map_or(0, ReviewerCredential::get_session_ttl_seconds) as i64));
    Ok(cookie.to_string())
}

/// Binds a sign-in to one browser.
pub struct BrowserIdCookie(Cookie<'static>);

impl BrowserIdCookie {
    /// A request without the cookie gets a new browser id, to which nothing is sealed.
    pub fn from_headers(headers: &HeaderMap, is_https: bool) -> Self {
        // With this prefix, neither a subdomain nor plain HTTP can set the cookie.
        let name = if is_https { "__Host-mcpman" } else { "mcpman" };
        let browser_id = find_cookie(headers, name).filter(|value| value.len() == RANDOM_TEXT_LENGTH);
        Self(build_cookie(name, browser_id.unwrap_or_else(generate_random_text), "/".into(), is_https))
    }

    pub fn get_browser_id(&self) -> &str {
        self.0.value()
    }

    pub fn to_set_cookie_header(&self) -> String {
        self.0.to_string()
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    #[test]
    fn the_cookie_is_found_among_malformed_ones_and_only_by_its_prefixed_name() {
        let (expected, other) = ("a".repeat(RANDOM_TEXT_LENGTH), "b".repeat(RANDOM_TEXT_LENGTH));
        let value = [b"x=\xff; flag; ", format!("mcpman={other}; __Host-mcpman={expected}").as_bytes()].concat();
        let headers = HeaderMap::from_iter([(header::COOKIE, HeaderValue::from_bytes(&value).unwrap())]);
        assert_eq!(BrowserIdCookie::from_headers(&headers, true).get_browser_id(), expected);
    }
}
