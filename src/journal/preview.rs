//! What a write will change, and how to undo it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::diff::{create_diff_deadline, escape_invisible, format_diff};
use crate::protocol::Object;

/// What a call of a tool would change, as its reviewer sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Preview {
    /// One line, such as `Publish "Opening hours"`.
    pub summary: String,
    /// Requires the user's confirmation of this call, even if the tool is not destructive.
    #[serde(skip)]
    pub needs_confirmation: bool,
    pub objects: Vec<ObjectChange>,
    /// Stored before the write is sent. The handler can replace it with [`Context::set_inverse`](crate::Context::set_inverse).
    pub inverse: Option<Inverse>,
    /// For the handler, such as the version that the preview read. It is not shown, compared or stored.
    #[serde(skip)]
    pub state: Value,
}

/// The changes to one object, such as a post.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub name: String,
    /// An HTTP or HTTPS URL.
    pub link: Option<String>,
    pub fields: Vec<FieldChange>,
}

/// The values are readable text, which is shown as a word-level diff.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    pub name: String,
    pub old: String,
    pub new: String,
}

/// The tool call that undoes a change. That tool's preview must fail if the object was modified since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inverse {
    pub tool: String,
    pub arguments: Object,
}

impl Preview {
    /// For a terminal or an elicitation. Changed words are marked `[-old-]{+new+}`.
    pub(crate) fn format_objects(&self) -> String {
        let (mut text, deadline) = (String::new(), create_diff_deadline());
        for ObjectChange { name, link, fields } in &self.objects {
            let link = link.iter().map(|link| format!(" <{link}>")).collect::<String>();
            text += &format!("\n{}", escape_invisible(&format!("{name}{link}").replace('\n', " ")));
            for FieldChange { name, old, new } in fields {
                // Indentation keeps a value's lines from posing as another field or object.
                let line = format!("{}: {}", escape_invisible(name), format_diff(old, new, deadline));
                text += &format!("\n  {}", line.replace('\n', "\n    "));
            }
        }
        text
    }
}
