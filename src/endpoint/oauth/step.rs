//! The endpoints of the authorization server.

use http::{header, request::Parts};

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Metadata,
    Register,
    Authorize,
    WordPressCallback,
    Token,
    Revoke,
}

impl Step {
    pub(super) fn is_page(self) -> bool {
        matches!(self, Self::Authorize | Self::WordPressCallback)
    }
}

/// Under `Referrer-Policy: no-referrer`, browsers submit forms with `Origin: null`. The pages can accept that, because
/// their CSRF protection is the cookie.
pub fn has_opaque_page_origin(head: &Parts, endpoint_path: &str) -> bool {
    head.headers.get(header::ORIGIN).is_some_and(|origin| origin == "null")
        && matches!(head.uri.path().strip_prefix(endpoint_path), Some("/oauth/authorize" | "/oauth/wordpress"))
}
