//! Chooses among the media types that a request body may have.

use serde_json::Value;

use super::values::get_essence;
use crate::import::reference::resolve_reference;

/// In order of preference.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum BodyFormat {
    Json,
    OtherJson(String),
    Form,
    Multipart,
    /// The spec allows any type, and describes JSON.
    WildcardJson,
    /// A JSON Patch is a list and a merge patch is not, so no call would be valid if the schema is right.
    MisfitJson(String),
    Text(String),
    Binary(String),
}

impl BodyFormat {
    /// Returns `None` for a type that cannot be sent.
    pub fn classify(media_type: &str, schema: &Value, root: &Value) -> Option<Self> {
        let schema = resolve_reference(root, schema).unwrap_or(schema);
        let (essence, is_binary) = (get_essence(media_type), schema["format"] == "binary");
        let is_text = essence.starts_with("text/") && essence != "text/json"
            || ["xml", "yaml", "ndjson", "jsonl"].iter().any(|end| essence.ends_with(end));
        Some(match essence {
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            _ if essence.starts_with("multipart/") || !essence.contains('/') => return None,
            "*/*" | "application/*" | "application/*+json" if !is_binary => Self::WildcardJson,
            _ if media_type == "application/json" => Self::Json,
            "application/json-patch+json" if schema["type"] == "object" || schema["properties"].is_object() => {
                Self::MisfitJson(media_type.into())
            }
            "application/merge-patch+json" if schema["type"] == "array" => Self::MisfitJson(media_type.into()),
            _ if is_text && !is_binary && !essence.ends_with('*') => Self::Text(media_type.into()),
            _ if essence.ends_with("json") && !is_text => Self::OtherJson(media_type.into()),
            _ => Self::Binary(media_type.into()),
        })
    }

    pub fn is_form(&self) -> bool {
        matches!(self, Self::Form | Self::Multipart)
    }

    /// Returns the tool's `body`, unless it is the default.
    pub fn get_key(&self) -> Option<&str> {
        match self {
            Self::Json | Self::WildcardJson => None,
            Self::Form => Some("form"),
            Self::Multipart => Some("multipart"),
            Self::OtherJson(name) | Self::MisfitJson(name) | Self::Text(name) | Self::Binary(name) => Some(name),
        }
    }
}
