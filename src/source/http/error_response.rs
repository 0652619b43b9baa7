//! Turns an unsuccessful response into an error that a model can act on.

use http::{StatusCode, header};
use serde_json::Value;

use super::{
    response::{decode_text, get_header_text},
    upstream::UpstreamCall,
};
use crate::{
    catalog::Error, http_client::HttpResponse, protocol::json, runtime::SMALL_BUFFER_BYTES,
    source::media_type::MediaType,
};

/// Where APIs put their main message, in order of preference.
const MESSAGE_POINTERS: [&str; 6] = ["/message", "/error/message", "/detail", "/error_description", "/error", "/title"];
/// They describe the upstream's code, not the request.
const DEBUG_KEYS: [&str; 7] = ["backtrace", "debug", "exception", "stack", "stacktrace", "trace", "traceback"];
/// At the top level, these add nothing to the status and the message.
const REDUNDANT_KEYS: [&str; 9] =
    ["code", "file", "line", "path", "status", "statuscode", "success", "timestamp", "type"];

pub fn convert_error_response(call: &UpstreamCall, response: &HttpResponse) -> Error {
    let (status, headers) = (response.head.status, &response.head.headers);
    let redactor = call.upstream.create_redactor(call.context);
    let mut message =
        format!("The upstream returned {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
    if status.is_redirection() {
        let location = redactor.redact_for_log(get_header_text(headers, header::LOCATION));
        log::warn!("source {}: redirected to {location}", call.upstream.source_name);
        message +=
            ": a redirect that this tool cannot follow. The server's operator must correct the source's address.";
        return Error::new(message).with_unknown_outcome(call.is_write);
    }
    if let Some(reason) = extract_reason(get_header_text(headers, header::CONTENT_TYPE), &response.body) {
        message += &format!(": {}", redactor.redact_for_model(&reason).trim_end_matches('.'));
    }
    message.push('.');
    match redactor.redact_for_model(get_header_text(headers, header::RETRY_AFTER)).as_str() {
        "" if status == StatusCode::UNAUTHORIZED => message += " The server's operator must check its credential.",
        "" => {}
        seconds if seconds.parse::<u64>().is_ok() => message += &format!(" Retry after {seconds} seconds."),
        date => message += &format!(" Retry after {date}."),
    }
    match status {
        StatusCode::NOT_FOUND | StatusCode::GONE => Error::not_found(message),
        // A proxy returns 503 also when the application died after it had made the change.
        _ => Error::new(message).with_unknown_outcome(call.is_write && status.is_server_error()),
    }
}

/// Returns the upstream's message and its details, such as field errors. A web page has none.
fn extract_reason(content_type: &str, body: &[u8]) -> Option<String> {
    let media_type = MediaType::parse(content_type);
    let text = decode_text(&media_type, body)?;
    let text = text[..text.floor_char_boundary(SMALL_BUFFER_BYTES)].trim();
    let Ok(mut body) = json::parse::<Value>(text, 32) else {
        let is_page = media_type.get_essence().contains("html") || (content_type.is_empty() && text.starts_with('<'));
        let text = text.strip_prefix("<?xml").and_then(|rest| rest.split_once("?>")).map_or(text, |(_, rest)| rest);
        return (media_type.is_text() && !is_page && !text.is_empty()).then(|| text.into());
    };
    let pointer = MESSAGE_POINTERS.into_iter().find(|pointer| body.pointer(pointer).is_some_and(Value::is_string));
    let message = pointer.and_then(|pointer| body.pointer_mut(pointer)).map(Value::take);
    if let Some(members) = body.as_object_mut().filter(|_| message.is_some()) {
        members.retain(|key, _| !REDUNDANT_KEYS.contains(&key.to_lowercase().as_str()));
        // WordPress repeats the status there.
        members.get_mut("data").and_then(Value::as_object_mut).map(|data| data.shift_remove("status"));
    }
    let details = prune_details(&mut body).then(|| body.to_string());
    let parts: Vec<_> = message.iter().filter_map(Value::as_str).chain(details.as_deref()).collect();
    Some(parts.join(" ")).filter(|reason| !reason.is_empty())
}

/// Removes stack traces and empty members. Returns whether anything is left.
fn prune_details(value: &mut Value) -> bool {
    match value {
        Value::Object(members) => {
            members.retain(|key, member| {
                !DEBUG_KEYS.contains(&key.to_lowercase().replace('_', "").as_str()) && prune_details(member)
            });
            !members.is_empty()
        }
        Value::Array(items) => {
            items.retain_mut(prune_details);
            !items.is_empty()
        }
        scalar => !scalar.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn field_errors_are_kept_wherever_they_are_and_stack_traces_are_not() {
        for (body, expected) in [
            (r#"{"code":"gone","message":"No.","data":{"status":404}}"#, "No."),
            (r#"{"error":{"message":"Bad.","param":"zip"},"stack_trace":["a"]}"#, r#"Bad. {"error":{"param":"zip"}}"#),
            (r#"{"title":"Bad","invalid-params":[{"path":"a"}]}"#, r#"Bad {"invalid-params":[{"path":"a"}]}"#),
            (r#"{"zip":["needs 5 digits"],"code":["is taken"]}"#, r#"{"zip":["needs 5 digits"],"code":["is taken"]}"#),
        ] {
            assert_eq!(extract_reason("application/json", body.as_bytes()).unwrap(), expected);
        }
    }

    #[test]
    fn xml_is_kept_and_html_is_not() {
        assert_eq!(extract_reason("text/xml", b"<?xml version='1.0'?><e f='zip'/>").unwrap(), "<e f='zip'/>");
        assert_eq!(extract_reason("text/html", b"<p>Oops</p>"), None);
    }
}
