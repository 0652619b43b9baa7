//! The compactor accepts what serde_json accepts, and changes no value.

#![no_main]

use mcpman_fuzz::{
    compute_depth,
    protocol::json::{JsonError, LoneSurrogate::*, compact},
};
use serde::de::IgnoredAny;
use serde_json::{Value, from_str};

const MAX_DEPTH: usize = 8;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Skipping a value checks only the grammar: not depth, a number's range or surrogates.
    let is_json = from_str::<IgnoredAny>(text).is_ok();
    let lenient = compact(text, usize::MAX, Replace);
    assert_eq!(lenient.is_ok(), is_json);
    let strict = compact(text, usize::MAX, Refuse);
    let Ok(compacted) = lenient else { return assert!(strict.is_err()) };

    assert!(compacted.len() <= text.len() && !compacted.contains(['\n', '\r', '\t']));
    assert_eq!(compact(&compacted, usize::MAX, Refuse).as_ref(), Ok(&compacted));
    assert!(strict.as_ref().map_or(compacted.contains('\u{fffd}'), |strict| *strict == compacted));

    // serde_json reserves keys with this prefix.
    if compacted.contains("$serde_json::private::") {
        return;
    }
    match from_str::<Value>(text) {
        Ok(value) => {
            assert!(strict.is_ok());
            // Compared as text, so that key order is significant.
            assert_eq!(from_str::<Value>(&compacted).unwrap().to_string(), value.to_string());
            if compute_depth(&value) > MAX_DEPTH {
                assert_eq!(compact(text, MAX_DEPTH, Refuse), Err(JsonError::TooDeep { limit: MAX_DEPTH }));
            }
        }
        Err(error) => {
            let exceeds_serde_limits =
                ["out of range", "recursion limit"].iter().any(|cause| error.to_string().contains(cause));
            assert!(strict.is_err() || exceeds_serde_limits, "{error}");
        }
    }
});
