//! Recognizes output that is not the REST API's own: from PHP, a plugin or a firewall.

use std::sync::LazyLock;

use http::{HeaderMap, header};
use regex::bytes::Regex;

use crate::source::http::get_header_text;

const MAX_SCANNED_BYTES: usize = 4096;

static PHP_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(Warning|Notice|Deprecated|Fatal error|Parse error)(</b>)?: |wpdberror")
        .expect("the pattern is valid")
});

/// Explains a response that was expected to be JSON.
pub fn describe_foreign_response(headers: &HeaderMap, body: &[u8]) -> Option<&'static str> {
    let starts_with_html = body.trim_ascii_start().starts_with(b"<");
    // Output from a plugin also keeps WordPress from setting the content type.
    let ends_with_json = matches!(body.trim_ascii_end().last(), Some(b'}' | b']'));
    if headers.contains_key("cf-mitigated") {
        Some(
            "A firewall (Cloudflare) answered with a browser challenge. The site's owner must let this server reach \
             the REST API.",
        )
    } else if starts_with_php_messages(body) {
        Some(
            "WordPress printed PHP warnings or errors before its JSON, so the response cannot be trusted. The site's \
             owner must fix the plugin or theme, or turn display_errors off.",
        )
    } else if starts_with_html && (ends_with_json || get_header_text(headers, header::CONTENT_TYPE).contains("json")) {
        Some("A plugin or theme printed HTML before WordPress's JSON. The site's owner must fix or deactivate it.")
    } else {
        None
    }
}

/// Returns the length of `body` without the HTML comments that caching plugins append to JSON.
pub fn measure_json(body: &[u8]) -> usize {
    let mut rest = body.trim_ascii_end();
    while let Some(start) = rest.strip_suffix(b"-->").and_then(|rest| memchr::memmem::rfind(rest, b"<!--")) {
        rest = rest[..start].trim_ascii_end();
    }
    if matches!(rest.last(), Some(b'}' | b']')) { rest.len() } else { body.len() }
}

fn starts_with_php_messages(body: &[u8]) -> bool {
    let body = &body[..body.len().min(MAX_SCANNED_BYTES)];
    let prefix = body.split(|byte| matches!(byte, b'{' | b'[' | b'"')).next().unwrap_or_default();
    // Xdebug and database errors put quoted attributes before the message.
    prefix.len() > 3 && PHP_MESSAGE.is_match(if prefix.contains(&b'<') { body } else { prefix })
}
