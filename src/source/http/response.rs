//! Decodes the body of a successful response.

use std::borrow::Cow;

use http::{HeaderMap, header};

use super::{plan::RequestPlan, redact::Redactor, upstream::Upstream};
use crate::{
    catalog::{Context, Error},
    protocol::json::{self, JsonError, LoneSurrogate},
    source::{media_type::MediaType, payload::Payload},
};

/// Returns the empty string for a header that is missing or not ASCII.
pub fn get_header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn decode_text<'a>(media_type: &MediaType, body: &'a [u8]) -> Option<Cow<'a, str>> {
    let (text, _, is_malformed) = media_type.get_encoding().decode(body);
    (!is_malformed).then_some(text)
}

/// Returns `None` for an empty body.
pub fn decode_payload(
    upstream: &Upstream,
    plan: &RequestPlan,
    headers: &HeaderMap,
    body: Vec<u8>,
    context: &Context,
) -> Result<Option<Payload>, Error> {
    if body.is_empty() {
        return Ok(None);
    }
    let media_type = MediaType::parse(get_header_text(headers, header::CONTENT_TYPE));
    if !media_type.is_text() {
        return Ok(Some(Payload::Binary { media_type: media_type.get_essence().into(), bytes: body }));
    }
    let text = decode_text(&media_type, &body)
        .ok_or_else(|| Error::new("The upstream's response is not valid text in the character set that it names."))?;
    // Each PHP file that was saved with a byte order mark adds one.
    let text = text.trim_start_matches('\u{feff}');
    let (redactor, expects_json) = (upstream.create_redactor(context), plan.accept.is_none());
    if media_type.is_json() || (expects_json && text.trim_start().starts_with(['{', '['])) {
        match compact_json(text, &redactor, upstream.limits.json_depth) {
            Ok(json) => return Ok(Some(Payload::Json(json))),
            Err(error) if media_type.is_json() => {
                return Err(Error::new(format!("The upstream's response is not valid JSON: {error}.")));
            }
            Err(_) => {}
        }
    }
    if expects_json && media_type.get_essence().contains("html") {
        let message = "The upstream sent an HTML page where JSON was expected. It may be a sign-in or error page.";
        return Err(Error::new(message));
    }
    Ok(Some(Payload::Text { media_type: media_type.get_essence().into(), text: redactor.redact_data(text).into() }))
}

fn compact_json(text: &str, redactor: &Redactor, max_depth: usize) -> Result<String, JsonError> {
    let compacted = json::compact(text, max_depth, LoneSurrogate::Replace)?;
    match redactor.redact_data(&compacted) {
        // A credential that was echoed as a number would leave a mask outside any string.
        Cow::Owned(masked) => json::compact(&masked, max_depth, LoneSurrogate::Replace),
        Cow::Borrowed(_) => Ok(compacted),
    }
}
