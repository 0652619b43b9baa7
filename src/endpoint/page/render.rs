//! Renders a page, with its security headers.

use std::sync::LazyLock;

use http::{HeaderName, HeaderValue, StatusCode, header};
use minijinja::{Environment, Value, value::Serde};

use crate::{
    auth::tokens::generate_random_text,
    endpoint::response::{Body, Response, build_response},
};

/// Each occupies an Apache worker while it waits for WordPress or a client's metadata document.
pub const MAX_CONCURRENT_PAGES: usize = 8;

#[derive(Clone, Copy)]
pub enum Template {
    Consent,
    ReviewSignIn,
    Review,
    Upload,
}

/// Indexed by `Template`. The extension enables HTML escaping.
const SOURCES: [(&str, &str); 4] = [
    ("consent.html", concat!(include_str!("head.html"), include_str!("consent.html"))),
    ("sign_in.html", concat!(include_str!("head.html"), include_str!("sign_in.html"))),
    ("review.html", concat!(include_str!("head.html"), include_str!("review.html"))),
    ("upload.html", concat!(include_str!("head.html"), include_str!("upload.html"))),
];

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    SOURCES.iter().for_each(|(name, source)| templates.add_template(name, source).expect("the template is valid"));
    templates
});

pub fn render_page(template: Template, status: StatusCode, mut values: serde_json::Value) -> Response {
    let nonce = generate_random_text();
    values["nonce"] = nonce.as_str().into();
    let html =
        TEMPLATES.get_template(SOURCES[template as usize].0).and_then(|it| it.render(Value::from(Serde(values))));
    let body = Body::Whole(html.expect("the template renders").into());
    // Browsers apply form-action to the redirect that follows a form, so it is left out.
    let connect_source = if let Template::Upload = template { " connect-src 'self';" } else { "" };
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}';{connect_source} \
         base-uri 'none'; frame-ancestors 'none'"
    );
    // A script on the site could otherwise open the review page and press its buttons. An OAuth client needs its popup.
    let opener_policy = if let Template::Consent = template { "unsafe-none" } else { "same-origin" };
    [
        (header::CONTENT_SECURITY_POLICY, policy.as_str()),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "strict-origin"),
        (HeaderName::from_static("cross-origin-opener-policy"), opener_policy),
    ]
    .into_iter()
    .fold(build_response(status, "text/html; charset=utf-8", body), |response, (name, value)| {
        with_header(response, name, value)
    })
}

pub fn build_redirect(location: &str) -> Response {
    let response = build_response(StatusCode::SEE_OTHER, "text/plain", Body::Whole(Default::default()));
    with_header(response, header::LOCATION, location)
}

pub fn with_header(mut response: Response, name: HeaderName, value: &str) -> Response {
    response.headers_mut().extend(HeaderValue::try_from(value).ok().map(|value| (name, value)));
    response
}
