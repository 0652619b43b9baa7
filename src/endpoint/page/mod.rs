//! What the consent and review pages share: templates, security headers and cookies.

mod cookies;
mod render;

pub use self::{
    cookies::{BrowserIdCookie, build_review_cookie, find_review_cookie},
    render::{MAX_CONCURRENT_PAGES, Template, build_redirect, render_page, with_header},
};
