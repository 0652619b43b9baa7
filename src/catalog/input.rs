//! Input that a handler can request from the client.

use serde_json::{Value, json};

use super::schema::check_value;
use crate::protocol::client::Client;

/// An input request to the client. See [`Context::ask`](super::Context::ask).
#[derive(Clone)]
pub struct Input {
    kind: InputKind,
    pub(crate) params: Value,
}

#[derive(Clone, Copy)]
enum InputKind {
    Elicitation,
    Sampling,
    Roots,
}

impl Input {
    /// Asks the user to fill in a form. The response has `action` and, if that is `accept`, `content` that fits `schema`.
    pub fn elicit(message: impl Into<String>, schema: Value) -> Self {
        Self { kind: InputKind::Elicitation, params: json!({ "message": message.into(), "requestedSchema": schema }) }
    }

    /// Asks the client's model, with the params of `sampling/createMessage`. The response has `content`.
    pub fn sample(params: Value) -> Self {
        Self { kind: InputKind::Sampling, params }
    }

    /// Asks which directories the client works in. The response has `roots`.
    pub fn roots() -> Self {
        Self { kind: InputKind::Roots, params: json!({}) }
    }

    pub(crate) fn get_method(&self) -> &'static str {
        match self.kind {
            InputKind::Elicitation => "elicitation/create",
            InputKind::Sampling => "sampling/createMessage",
            InputKind::Roots => "roots/list",
        }
    }

    pub(crate) fn find_missing_capability(
        &self,
        Client { capabilities, revision, .. }: Client,
    ) -> Option<&'static str> {
        let mut fields = self.params["requestedSchema"]["properties"].as_object().into_iter().flatten();
        if !revision.has_multiple_choice_forms() && fields.any(|(_, field)| field["type"] == "array") {
            return Some("multiple-choice forms");
        }
        let (name, declared) = match self.kind {
            InputKind::Elicitation => ("elicitation", capabilities.elicitation),
            InputKind::Sampling => ("sampling", capabilities.sampling),
            InputKind::Roots => ("roots", capabilities.roots),
        };
        (!declared).then_some(name)
    }

    pub(crate) fn check_response(&self, response: &Value) -> Result<(), String> {
        match (self.kind, response["action"].as_str()) {
            (InputKind::Elicitation, Some("accept")) => {
                let empty_object = json!({});
                let content = Some(&response["content"]).filter(|content| !content.is_null()).unwrap_or(&empty_object);
                check_value(&self.params["requestedSchema"], content, "its content")
            }
            (InputKind::Elicitation, Some("decline" | "cancel")) => Ok(()),
            (InputKind::Sampling, _) if response["content"].is_object() || response["content"].is_array() => Ok(()),
            (InputKind::Roots, _) if response["roots"].is_array() => Ok(()),
            _ => Err(format!("it is not a result of {}", self.get_method())),
        }
    }
}
