//! Decodes what a client sends.

use std::collections::HashMap;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use super::{error::RpcError, json, json_tokens::has_inexact_number, text::Object};

/// An id is kept, in several copies, for as long as its request is open.
const MAX_ID_BYTES: usize = 1024;

/// A request id as JSON text, so that it is echoed exactly.
#[derive(Clone, Debug, PartialEq)]
pub struct Id(Box<str>);

impl Id {
    pub fn as_json(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, value: &Value) -> bool {
        serde_json::from_str::<Value>(&self.0).is_ok_and(|id| id == *value)
    }
}

#[derive(Debug)]
pub struct Request {
    pub id: Id,
    pub method: String,
    pub params: Object,
    /// A member of `params.arguments` in which a number was rounded.
    pub inexact_argument: Option<String>,
}

#[derive(Debug)]
pub enum Message {
    Request(Request),
    Notification {
        method: String,
        params: Object,
    },
    /// The client's response to a request from the server.
    Response {
        id: Id,
        outcome: Result<Value, Value>,
    },
    /// A malformed notification or response, which must never get a response.
    Ignored,
    Invalid {
        id: Option<Id>,
        error: RpcError,
    },
}

#[derive(Debug)]
pub enum Incoming {
    Single(Message),
    Batch(Vec<Message>),
}

impl Incoming {
    pub fn as_request(&self) -> Option<&Request> {
        if let Self::Single(Message::Request(request)) = self { Some(request) } else { None }
    }
}

/// The first step of decoding: validates the JSON without building a tree.
pub fn compact_request(bytes: &[u8], max_depth: usize) -> Result<String, RpcError> {
    let text = str::from_utf8(bytes).map_err(RpcError::parse)?;
    json::compact_for_serde(text.trim_start_matches('\u{feff}'), max_depth).map_err(RpcError::parse)
}

/// `json` comes from [`compact_request`].
pub fn parse_request(json: &str, max_batch: usize) -> Result<Incoming, RpcError> {
    if !json.starts_with('[') {
        return Ok(Incoming::Single(parse_message(json)));
    }
    let items: Vec<&RawValue> = serde_json::from_str(json).map_err(RpcError::parse)?;
    if items.is_empty() || items.len() > max_batch {
        return Err(RpcError::invalid_request(format!("A batch must contain 1 to {max_batch} messages.")));
    }
    Ok(Incoming::Batch(items.iter().map(|item| parse_message(item.get())).collect()))
}

fn contains_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(contains_float),
        Value::Object(members) => members.values().any(contains_float),
        _ => value.is_f64(),
    }
}

/// Returns the name of the first argument whose number a `Value` cannot represent exactly.
fn find_inexact_argument(message: &str) -> Option<String> {
    type Members<'a> = HashMap<String, &'a RawValue>;
    fn parse_member<'a>(object: &Members<'a>, key: &str) -> Option<Members<'a>> {
        serde_json::from_str(object.get(key)?.get()).ok()
    }
    let message = Some(message).filter(|message| has_inexact_number(message))?;
    let arguments = parse_member(&parse_member(&serde_json::from_str(message).ok()?, "params")?, "arguments")?;
    arguments.into_iter().filter(|(_, value)| has_inexact_number(value.get())).map(|(name, _)| name).min()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, deserialize_with = "deserialize_present")]
    id: Option<&'a RawValue>,
    method: Option<Value>,
    params: Value,
    #[serde(deserialize_with = "deserialize_present")]
    result: Option<Value>,
    error: Option<Value>,
}

fn deserialize_present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

fn parse_message(text: &str) -> Message {
    let invalid = |id, reason: &str| Message::Invalid { id, error: RpcError::invalid_request(reason) };
    if !text.starts_with('{') {
        return invalid(None, "A JSON-RPC message must be an object.");
    }
    let envelope: Envelope = match serde_json::from_str(text) {
        Ok(envelope) => envelope,
        Err(error) => return invalid(None, &format!("The message cannot be read: {error}.")),
    };
    let is_version_2 = envelope.jsonrpc.is_some_and(|version| version.get() == "\"2.0\"");
    let is_id =
        |id: &&str| id.len() <= MAX_ID_BYTES && id.starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'));
    let id = envelope.id.map(RawValue::get).filter(is_id).map(|id| Id(id.into()));
    let params = match envelope.params {
        Value::Object(params) => Some(params),
        // PHP clients encode an empty object `[]`.
        Value::Array(items) if items.is_empty() => Some(Object::new()),
        Value::Null => Some(Object::new()),
        _ => None,
    };

    let Some(method) = envelope.method else {
        return match (id, envelope.error.map(Err).or(envelope.result.map(Ok))) {
            (Some(id), Some(outcome)) => Message::Response { id, outcome },
            (None, Some(_)) => Message::Ignored,
            (id, None) => invalid(id, "The message has no method."),
        };
    };
    match (id, method, params) {
        (None, ..) if envelope.id.is_some() => {
            invalid(None, &format!("An id must be a string or a number, of at most {MAX_ID_BYTES} bytes."))
        }
        (None, Value::String(method), Some(params)) if is_version_2 => Message::Notification { method, params },
        (None, ..) => Message::Ignored,
        (id, ..) if !is_version_2 => invalid(id, "jsonrpc must be \"2.0\"."),
        (Some(id), Value::String(method), Some(params)) => {
            let float_arguments = params.get("arguments").filter(|arguments| contains_float(arguments));
            let inexact_argument = float_arguments.and_then(|_| find_inexact_argument(text));
            Message::Request(Request { id, method, params, inexact_argument })
        }
        (id, Value::String(_), None) => invalid(id, "params must be an object."),
        (id, ..) => invalid(id, "method must be a string."),
    }
}

impl Request {
    pub fn get_meta(&self, key: &str) -> Option<&Value> {
        self.params.get("_meta")?.get(key)
    }

    pub fn get_string(&self, key: &str) -> Result<&str, RpcError> {
        let value = self.params.get(key).and_then(Value::as_str);
        value.ok_or_else(|| RpcError::invalid_params(format!("params.{key} must be a string.")))
    }

    /// Takes a param that is an object, or absent.
    pub fn take_object(&mut self, key: &str) -> Result<Object, RpcError> {
        match self.params.get_mut(key).map(Value::take) {
            Some(Value::Object(object)) => Ok(object),
            Some(Value::Array(items)) if items.is_empty() => Ok(Object::new()),
            None | Some(Value::Null) => Ok(Object::new()),
            Some(_) => Err(RpcError::invalid_params(format!("params.{key} must be an object."))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8], max_depth: usize, max_batch: usize) -> Incoming {
        let result = compact_request(bytes, max_depth).and_then(|json| parse_request(&json, max_batch));
        result.unwrap_or_else(|error| Incoming::Single(Message::Invalid { id: None, error }))
    }

    /// Counts the bytes of text and the values that a message retains.
    fn count_retained_units(value: &Value) -> usize {
        1 + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(count_retained_units).sum(),
            Value::Object(members) => members.iter().map(|(key, value)| key.len() + count_retained_units(value)).sum(),
            _ => 0,
        }
    }

    #[test]
    fn mutated_messages_never_panic_and_retain_no_more_than_their_size() {
        let samples = [
            r#"{"jsonrpc":"2.0","id":"7","method":"tools/call","params":{"name":"a","arguments":{"b":[[1],"\u00e9"]}}}"#,
            r#"[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","method":"notifications/initialized"},1]"#,
            r#"{"jsonrpc":"2.0","id":1e2,"result":{"action":"accept"}}"#,
        ];
        let mut random = fastrand::Rng::with_seed(2);
        let mut requests = 0;
        for _ in 0..30_000 {
            let bytes = json::tests::mutate_sample(&mut random, &samples);
            let messages = match decode(&bytes, 6, 3) {
                Incoming::Single(message) => vec![message],
                Incoming::Batch(messages) => messages,
            };
            assert!((1..=3).contains(&messages.len()));
            for message in messages {
                let Message::Request(request) = message else { continue };
                let id: &RawValue = serde_json::from_str(request.id.as_json()).unwrap();
                assert!(
                    id.get().len() + request.method.len() + count_retained_units(&request.params.into()) <= bytes.len()
                );
                requests += 1;
            }
        }
        assert!(requests > 5_000);
    }

    #[test]
    fn a_string_cannot_bypass_the_depth_limit_as_a_raw_value() {
        let text = br#"{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":{ "\u0024serde_json::private::RawValue":"[[[[1]]]]"}}}"#;
        assert!(matches!(decode(text, 4, 1), Incoming::Single(Message::Invalid { .. })));
    }
}
