//! A decoded message matches its JSON source, and respects the depth and batch limits.

#![no_main]

use mcpman_fuzz::{
    compute_depth,
    protocol::message::{Incoming, Message, compact_request, parse_request},
};
use serde_json::{Value, value::RawValue};

const MAX_DEPTH: usize = 8;
const MAX_BATCH_SIZE: usize = 4;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = str::from_utf8(bytes).unwrap_or_default().trim_start_matches('\u{feff}');
    let incoming = compact_request(bytes, MAX_DEPTH).and_then(|json| parse_request(&json, MAX_BATCH_SIZE));
    let Ok(incoming) = incoming else { return };
    match (incoming, serde_json::from_str::<&RawValue>(text)) {
        (Incoming::Single(message), Ok(source)) => assert_matches_source(message, source),
        (Incoming::Batch(messages), Ok(source)) => {
            let source: Vec<&RawValue> = serde_json::from_str(source.get()).unwrap();
            assert!((1..=MAX_BATCH_SIZE).contains(&messages.len()) && messages.len() == source.len());
            messages.into_iter().zip(source).for_each(|(message, source)| assert_matches_source(message, source));
        }
        (_, Err(error)) => panic!("invalid JSON was accepted: {error}"),
    }
});

fn assert_matches_source(message: Message, source: &RawValue) {
    // serde_json cannot represent an out-of-range number as a `Value`.
    let Ok(source) = serde_json::from_str::<Value>(source.get()) else { return };
    let (id, method, params) = match message {
        Message::Request(request) => (Some(request.id), request.method, request.params),
        Message::Notification { method, params } => (None, method, params),
        Message::Response { id, outcome } => {
            assert!(id.matches(&source["id"]) && source["method"].is_null());
            return assert_eq!(
                outcome.as_ref(),
                outcome.as_ref().map(|_| &source["result"]).map_err(|_| &source["error"])
            );
        }
        // A message with both an id and a method requires a response.
        Message::Ignored => return assert!(source.get("id").is_none() || source["method"].is_null()),
        Message::Invalid { id, .. } => return assert!(id.is_none_or(|id| id.matches(&source["id"]))),
    };
    match id {
        Some(id) => assert!(id.matches(&source["id"]) && (source["id"].is_string() || source["id"].is_number())),
        None => assert!(source.get("id").is_none()),
    }
    assert!(source["jsonrpc"] == "2.0" && source["method"] == method && compute_depth(&source) <= MAX_DEPTH);
    assert_eq!(params, source["params"].as_object().cloned().unwrap_or_default());
}
