//! What an operation returns, before it becomes a tool's output or a resource's contents.

use super::media_type::detect_image_type;
use crate::protocol::content::{Content, Contents, Output};

pub enum Payload {
    /// Validated and compact.
    Json(String),
    Text {
        media_type: String,
        text: String,
    },
    Binary {
        media_type: String,
        bytes: Vec<u8>,
    },
}

pub struct OperationOutput {
    pub payload: Payload,
    /// Sentences for the model that are not part of the data, such as how to get the next page.
    pub notes: Vec<String>,
}

impl From<Payload> for OperationOutput {
    fn from(payload: Payload) -> Self {
        Self { payload, notes: Vec::new() }
    }
}

impl Payload {
    pub fn count_bytes(&self) -> usize {
        match self {
            Self::Json(text) | Self::Text { text, .. } => text.capacity(),
            Self::Binary { bytes, .. } => bytes.capacity(),
        }
    }

    pub fn into_output(self) -> Output {
        match self {
            Self::Json(json) => Output::from_compact_json(json),
            other => other.into_content().into(),
        }
    }

    pub fn into_content(self) -> Content {
        match self {
            Self::Json(text) | Self::Text { text, .. } => Content::text(text),
            // Clients reject image content of any other format, or with the wrong media type.
            Self::Binary { media_type, bytes } => match detect_image_type(&bytes) {
                Some(image_type) => Content::image(image_type, bytes),
                None if media_type.starts_with("audio/") => Content::audio(media_type, bytes),
                None => Content::resource("attachment:reply", Contents::bytes(media_type, bytes)),
            },
        }
    }

    /// `declared_type` is the resource's own `mime_type`.
    pub fn into_contents(self, declared_type: Option<&str>) -> Contents {
        match self {
            Self::Json(json) => {
                // Such as the Markdown that a `select` produced.
                let text_type = declared_type.filter(|declared| !declared.ends_with("json"));
                match text_type.and_then(|declared| Some((declared, serde_json::from_str::<String>(&json).ok()?))) {
                    Some((declared, text)) => Contents::text(declared, text),
                    None => Contents::text(declared_type.unwrap_or("application/json"), json),
                }
            }
            Self::Text { media_type, text } => Contents::text(declared_type.unwrap_or(&media_type), text),
            Self::Binary { media_type, bytes } => {
                Contents::bytes(declared_type.or(detect_image_type(&bytes)).unwrap_or(&media_type), bytes)
            }
        }
    }
}
