//! The MCP revisions and their differences.

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

use Revision::*;

impl Revision {
    pub const NEWEST_FIRST: [Self; 5] = [V2026_07_28, V2025_11_25, V2025_06_18, V2025_03_26, V2024_11_05];
    /// What the specification says to assume when a request names no revision.
    pub const ASSUMED: Self = V2025_03_26;
    pub const NEWEST_WITH_SESSIONS: Self = V2025_11_25;

    pub fn as_str(self) -> &'static str {
        match self {
            V2024_11_05 => "2024-11-05",
            V2025_03_26 => "2025-03-26",
            V2025_06_18 => "2025-06-18",
            V2025_11_25 => "2025-11-25",
            V2026_07_28 => "2026-07-28",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::NEWEST_FIRST.into_iter().find(|revision| revision.as_str() == name)
    }

    /// Returns the revision to use with a client whose `initialize` names `requested`.
    pub fn negotiate(requested: &str) -> Self {
        Self::from_name(requested).filter(|revision| !revision.is_stateless()).unwrap_or(Self::NEWEST_WITH_SESSIONS)
    }

    pub fn is_stateless(self) -> bool {
        self >= V2026_07_28
    }

    pub fn has_method(self, method: &str) -> bool {
        match method {
            "server/discover" | "subscriptions/listen" => self.is_stateless(),
            "initialize" | "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => {
                !self.is_stateless()
            }
            _ => true,
        }
    }

    pub fn has_batches(self) -> bool {
        self == V2025_03_26
    }

    pub fn has_audio(self) -> bool {
        self >= V2025_03_26
    }

    pub fn has_resource_links(self) -> bool {
        self >= V2025_06_18
    }

    pub fn has_elicitation(self) -> bool {
        self >= V2025_06_18
    }

    pub fn has_multiple_choice_forms(self) -> bool {
        self >= V2025_11_25
    }

    /// Whether bad arguments are an `isError` result, which the model can read, rather than -32602.
    pub fn shows_bad_arguments_to_the_model(self) -> bool {
        self >= V2025_11_25
    }

    /// Whether an error about an unreadable request leaves `id` out, where JSON-RPC would send null.
    pub fn omits_unknown_id(self) -> bool {
        self >= V2025_11_25
    }

    pub fn get_resource_not_found_code(self) -> i32 {
        if self.is_stateless() { -32602 } else { -32002 }
    }
}

impl Serialize for Revision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
