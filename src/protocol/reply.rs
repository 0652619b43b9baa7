//! Encodes what the server sends. Every message is one line of compact JSON.

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    error::{HttpStatusHint, RpcError},
    message::Id,
    revision::Revision,
};

pub struct Reply {
    pub json: Bytes,
    pub status_hint: HttpStatusHint,
}

impl Reply {
    pub fn from_error(id: Option<&Id>, error: &RpcError, revision: Revision) -> Self {
        let mut json = b"{\"jsonrpc\":\"2.0\",".to_vec();
        if let Some(id) = id.map(Id::as_json).or((!revision.omits_unknown_id()).then_some("null")) {
            json.extend([b"\"id\":", id.as_bytes(), b","].concat());
        }
        json.extend(b"\"error\":");
        write_json(&mut json, error);
        json.push(b'}');
        Self { json: json.into(), status_hint: error.status_hint }
    }

    /// Returns `None` for a batch without responses.
    pub fn from_batch(responses: impl Iterator<Item = Vec<u8>>) -> Option<Self> {
        let mut json = Vec::new();
        for response in responses {
            json.push(if json.is_empty() { b'[' } else { b',' });
            json.extend(response);
        }
        json.push(b']');
        (json.len() > 1).then(|| Self { json: json.into(), status_hint: HttpStatusHint::Ok })
    }
}

/// A successful reply, written field by field so that large values are copied once.
pub struct ResultWriter {
    json: Vec<u8>,
    revision: Revision,
    result_type: &'static str,
    subscription: Option<Id>,
}

impl ResultWriter {
    pub fn new(id: &Id, revision: Revision) -> Self {
        let mut json = Vec::with_capacity(1024);
        json.extend(b"{\"jsonrpc\":\"2.0\",\"id\":");
        json.extend(id.as_json().as_bytes());
        json.extend(b",\"result\":{");
        Self { json, revision, result_type: "complete", subscription: None }
    }

    pub fn get_revision(&self) -> Revision {
        self.revision
    }

    /// Starts a field. The caller appends exactly one JSON value.
    pub fn begin_field(&mut self, name: &str) -> &mut Vec<u8> {
        if self.json.last() != Some(&b'{') {
            self.json.push(b',');
        }
        self.json.push(b'"');
        self.json.extend(name.as_bytes());
        self.json.extend(b"\":");
        &mut self.json
    }

    pub fn write_field(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        write_json(self.begin_field(name), value);
        self
    }

    pub fn write_cache_hints(&mut self, ttl_ms: u64, is_public: bool) {
        if self.revision.is_stateless() {
            self.write_field("ttlMs", &ttl_ms).write_field("cacheScope", &if is_public { "public" } else { "private" });
        }
    }

    pub fn write_input_required(&mut self, requests: &impl Serialize, state: &str) {
        self.result_type = "input_required";
        self.write_field("inputRequests", requests).write_field("requestState", &state);
    }

    pub fn end_subscription(&mut self, id: Id) {
        self.subscription = Some(id);
    }

    pub fn finish(mut self, server_info: &impl Serialize) -> Reply {
        if self.revision.is_stateless() {
            let (result_type, subscription) = (self.result_type, self.subscription.take());
            let meta = self.write_field("resultType", &result_type).begin_field("_meta");
            meta.extend(b"{\"io.modelcontextprotocol/serverInfo\":");
            write_json(meta, server_info);
            if let Some(id) = subscription {
                meta.extend(format!(",\"{SUBSCRIPTION_KEY}\":{}", id.as_json()).bytes());
            }
            meta.push(b'}');
        }
        self.json.extend(b"}}");
        Reply { json: self.json.into(), status_hint: HttpStatusHint::Ok }
    }
}

const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

pub fn encode_notification(method: &str, params: Value) -> Bytes {
    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string().into()
}

/// A notification for a listener, marked with the `subscriptions/listen` request if there was one.
pub fn encode_change_notification(method: &str, mut params: Value, subscription: Option<&Id>) -> Bytes {
    if let Some(id) = subscription.and_then(|id| serde_json::from_str::<Value>(id.as_json()).ok()) {
        params["_meta"] = json!({ SUBSCRIPTION_KEY: id });
    }
    encode_notification(method, params)
}

pub fn encode_request(id: &str, method: &str, params: &Value) -> Bytes {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string().into()
}

pub fn write_json(json: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(json, value).expect("our own types serialize");
}
