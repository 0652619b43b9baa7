//! What tools, resources and prompts return, and how each revision encodes it.

use base64::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    json_tokens::{estimate_tree_bytes, quote_unsafe_integers},
    reply::{ResultWriter, write_json},
    revision::Revision,
};

/// The body of a resource.
#[derive(Clone, Debug)]
pub struct Contents {
    mime_type: String,
    /// `text`, or `blob` for base64.
    field: &'static str,
    data: String,
}

impl Contents {
    pub fn text(mime_type: impl Into<String>, text: impl Into<String>) -> Self {
        Self { mime_type: mime_type.into(), field: "text", data: text.into() }
    }

    pub fn bytes(mime_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self { mime_type: mime_type.into(), field: "blob", data: BASE64_STANDARD.encode(bytes) }
    }

    pub(crate) fn count_bytes(&self) -> usize {
        self.data.len()
    }

    pub(crate) fn to_json(&self, uri: &str) -> Value {
        json!({ "uri": uri, "mimeType": self.mime_type, self.field: self.data })
    }
}

/// One piece of a tool's output or of a prompt.
#[derive(Clone, Debug)]
pub struct Content {
    kind: ContentKind,
    annotations: Option<Value>,
}

#[derive(Clone, Debug)]
enum ContentKind {
    Text(String),
    Image(Contents),
    Audio(Contents),
    Resource { uri: String, contents: Contents },
    Link { uri: String, name: String },
}

impl Content {
    fn new(kind: ContentKind) -> Self {
        Self { kind, annotations: None }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(ContentKind::Text(text.into()))
    }

    pub fn image(mime_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self::new(ContentKind::Image(Contents::bytes(mime_type, bytes)))
    }

    pub fn audio(mime_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self::new(ContentKind::Audio(Contents::bytes(mime_type, bytes)))
    }

    /// A resource, embedded whole.
    pub fn resource(uri: impl Into<String>, contents: Contents) -> Self {
        Self::new(ContentKind::Resource { uri: uri.into(), contents })
    }

    /// A pointer to a resource that the client may read.
    pub fn link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self::new(ContentKind::Link { uri: uri.into(), name: name.into() })
    }

    /// Adds MCP's `audience`, `priority` and `lastModified` hints.
    pub fn annotations(self, annotations: Value) -> Self {
        Self { annotations: Some(annotations), ..self }
    }

    fn count_bytes(&self) -> usize {
        match &self.kind {
            ContentKind::Text(text) | ContentKind::Link { uri: text, .. } => text.len(),
            ContentKind::Image(contents) | ContentKind::Audio(contents) | ContentKind::Resource { contents, .. } => {
                contents.count_bytes()
            }
        }
    }

    /// A kind that `revision` lacks becomes the nearest one that it has.
    fn to_json(&self, revision: Revision) -> Value {
        let text = |text: &str| json!({ "type": "text", "text": text });
        let media = |kind, media: &Contents| json!({ "type": kind, "data": media.data, "mimeType": media.mime_type });
        let embedded = |uri, contents: &Contents| json!({ "type": "resource", "resource": contents.to_json(uri) });
        let mut json = match &self.kind {
            ContentKind::Text(body) => text(body),
            ContentKind::Image(image) => media("image", image),
            ContentKind::Audio(audio) if revision.has_audio() => media("audio", audio),
            ContentKind::Audio(audio) => embedded("attachment:audio", audio),
            ContentKind::Resource { uri, contents } => embedded(uri, contents),
            ContentKind::Link { uri, name } if revision.has_resource_links() => {
                json!({ "type": "resource_link", "uri": uri, "name": name })
            }
            ContentKind::Link { uri, name } => text(&format!("{name}: {uri}")),
        };
        if let Some(annotations) = &self.annotations {
            json["annotations"] = annotations.clone();
        }
        json
    }
}

/// What a tool returns. Text, a [`Content`], a list of them and a JSON value all convert into it.
#[derive(Clone, Debug)]
pub struct Output {
    body: OutputBody,
    /// Further text content, which is not part of the data.
    notes: Vec<String>,
}

#[derive(Clone, Debug)]
enum OutputBody {
    Content(Vec<Content>),
    /// Compact JSON, sent both as text and as `structuredContent`.
    Json(String),
}

/// Returns the key to wrap `json` in, unless it is an object already.
fn get_wrapper_key(json: &str) -> Option<&'static str> {
    match json.as_bytes().first() {
        Some(b'{') => None,
        Some(b'[') => Some("items"),
        _ => Some("value"),
    }
}

impl Output {
    pub(crate) fn from_compact_json(json: String) -> Self {
        Self { body: OutputBody::Json(json), notes: Vec::new() }
    }

    pub(crate) fn with_note(mut self, note: String) -> Self {
        self.notes.push(note);
        self
    }

    pub(crate) fn count_bytes(&self) -> usize {
        match &self.body {
            OutputBody::Json(json) => json.len(),
            OutputBody::Content(items) => items.iter().map(Content::count_bytes).sum(),
        }
    }

    /// The JSON or the text content, without notes.
    pub(crate) fn to_text(&self) -> String {
        match &self.body {
            OutputBody::Json(json) => json.clone(),
            OutputBody::Content(items) => {
                let texts = items.iter().filter_map(|item| {
                    if let ContentKind::Text(text) = &item.kind { Some(text.as_str()) } else { None }
                });
                texts.collect::<Vec<_>>().join("\n")
            }
        }
    }

    /// Estimates the memory that [`Self::to_structured`] takes.
    pub(crate) fn estimate_tree_bytes(&self) -> usize {
        if let OutputBody::Json(json) = &self.body { estimate_tree_bytes(json) } else { 0 }
    }

    /// Returns the value of `structuredContent`.
    pub(crate) fn to_structured(&self) -> Option<Value> {
        let OutputBody::Json(json) = &self.body else { return None };
        let value: Value = serde_json::from_str(json).ok()?;
        Some(match get_wrapper_key(json) {
            Some(key) => Value::from_iter([(key, value)]),
            None => value,
        })
    }

    /// JavaScript clients round the integers beyond 2^53 in `structuredContent`, unless `quotes_unsafe_integers`.
    pub(crate) fn write_to(&self, result: &mut ResultWriter, quotes_unsafe_integers: bool) {
        let revision = result.get_revision();
        let notes = self.notes.iter().map(|note| Content::text(note).to_json(revision));
        match &self.body {
            OutputBody::Json(json) => {
                let (content, key) = (result.begin_field("content"), get_wrapper_key(json));
                content.extend(b"[{\"type\":\"text\",\"text\":");
                key.inspect(|key| content.extend(["\"{\\\"", key, "\\\""].concat().bytes()));
                let opening_quote = content.len();
                json_escape_simd::escape_into(json.as_str(), content);
                if key.is_some() {
                    // Wrapping in place saves a copy of the whole text.
                    content[opening_quote] = b':';
                    content.insert(content.len() - 1, b'}');
                }
                content.push(b'}');
                for note in notes {
                    content.push(b',');
                    write_json(content, &note);
                }
                content.push(b']');
                let structured = result.begin_field("structuredContent");
                key.inspect(|key| structured.extend(["{\"", key, "\":"].concat().bytes()));
                let json = if quotes_unsafe_integers { quote_unsafe_integers(json) } else { json.into() };
                structured.extend(json.as_bytes());
                structured.extend(key.map(|_| b'}'));
                // Some clients show a model only this object, so a cut list would look complete. A result whose
                // integers are not quoted has an output schema, which may reject another member.
                if quotes_unsafe_integers && !self.notes.is_empty() {
                    structured.pop();
                    structured.extend((json != "{}").then_some(b','));
                    structured.extend(b"\"_notes\":");
                    write_json(structured, &self.notes);
                    structured.push(b'}');
                }
            }
            OutputBody::Content(items) => {
                let items: Vec<_> = items.iter().map(|item| item.to_json(revision)).chain(notes).collect();
                result.write_field("content", &items);
            }
        }
        result.write_field("isError", &false);
    }
}

pub fn write_tool_error(result: &mut ResultWriter, message: &str) {
    result.write_field("content", &[json!({ "type": "text", "text": message })]).write_field("isError", &true);
}

impl From<Vec<Content>> for Output {
    fn from(items: Vec<Content>) -> Self {
        Self { body: OutputBody::Content(items), notes: Vec::new() }
    }
}

impl From<Content> for Output {
    fn from(content: Content) -> Self {
        vec![content].into()
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Content::text(text).into()
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        Content::text(text).into()
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        Self::from_compact_json(value.to_string())
    }
}

/// One turn of a prompt.
#[derive(Clone, Debug)]
pub struct Turn {
    role: &'static str,
    content: Content,
}

impl Turn {
    pub fn user(content: Content) -> Self {
        Self { role: "user", content }
    }

    pub fn assistant(content: Content) -> Self {
        Self { role: "assistant", content }
    }

    pub(crate) fn count_bytes(&self) -> usize {
        self.content.count_bytes()
    }

    pub(crate) fn to_json(&self, revision: Revision) -> impl Serialize + use<> {
        json!({ "role": self.role, "content": self.content.to_json(revision) })
    }
}
