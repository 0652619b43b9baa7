//! Who is calling, and what they may use.

use std::sync::Arc;

use wildmatch::WildMatch;

use crate::{
    catalog::{CallerIdentity, Entry},
    config::credential::Credential,
    journal::{Caller, CallerOrigin},
};

/// An authenticated or anonymous caller.
#[derive(Debug)]
pub struct Principal {
    /// Sessions, rates and sealed state are bound to it. It is never reused for another caller.
    pub id: Arc<str>,
    /// For the log.
    pub name: String,
    pub permissions: Permissions,
    pub auth_method: AuthMethod,
    pub origin: CallerOrigin,
}

#[derive(Debug)]
pub enum AuthMethod {
    None,
    /// The user who runs `stdio`, `call` or `tools`.
    Owner,
    Token,
    OAuth,
    /// OAuth, as a user of this source. They may use its entries, which send their credential instead of the source's.
    SignedIn {
        source: String,
        credential: Credential,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Permissions {
    /// `None` allows every name.
    name_globs: Option<Vec<WildMatch>>,
    pub write: bool,
}

impl Principal {
    pub fn new_owner() -> Self {
        let permissions = Permissions::new(None, true);
        Self {
            id: "owner".into(),
            name: "owner".into(),
            permissions,
            auth_method: AuthMethod::Owner,
            origin: CallerOrigin::Owner,
        }
    }

    pub fn new_anonymous() -> Self {
        let permissions = Permissions::default();
        Self {
            id: "anonymous".into(),
            name: "anonymous".into(),
            permissions,
            auth_method: AuthMethod::None,
            origin: CallerOrigin::Anonymous,
        }
    }

    pub fn is_anonymous(&self) -> bool {
        matches!(self.auth_method, AuthMethod::None)
    }

    pub fn to_caller(&self) -> Caller {
        Caller { id: self.id.to_string(), name: self.name.clone(), origin: self.origin.clone() }
    }

    pub fn can_use(&self, entry: &Entry) -> bool {
        let is_open_to_readers =
            || !entry.is_write() && (!entry.policy.is_restricted || self.permissions.lists_name(&entry.name));
        self.can_use_with_write_access(entry) && (self.permissions.write || is_open_to_readers())
    }

    pub fn can_use_with_write_access(&self, entry: &Entry) -> bool {
        let is_own_source =
            || entry.policy.source_name.as_ref().is_some_and(|name| self.get_credential(name).is_some());
        // The owner lists every tool, to inspect the configuration.
        let lacks_credential =
            entry.policy.needs_sign_in && !is_own_source() && !matches!(self.auth_method, AuthMethod::Owner);
        !entry.policy.is_internal
            && !lacks_credential
            && (self.permissions.matches_name(&entry.name) || entry.policy.is_change_tool || is_own_source())
    }
}

impl CallerIdentity for Principal {
    fn get_id(&self) -> &str {
        &self.id
    }

    fn get_name(&self) -> &str {
        &self.name
    }

    fn can_write(&self) -> bool {
        self.permissions.write
    }

    fn get_credential(&self, source_name: &str) -> Option<&Credential> {
        match &self.auth_method {
            AuthMethod::SignedIn { source, credential } if source == source_name => Some(credential),
            _ => None,
        }
    }
}

impl Permissions {
    pub fn new(globs: Option<&[String]>, write: bool) -> Self {
        Self { name_globs: globs.map(|globs| globs.iter().map(|glob| WildMatch::new(glob)).collect()), write }
    }

    /// Whether `name` is listed literally. A glob may predate the entry, so it does not count.
    pub fn lists_name(&self, name: &str) -> bool {
        self.name_globs.iter().flatten().any(|glob| glob.pattern_chars().iter().copied().eq(name.chars()))
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.name_globs.as_ref().is_none_or(|globs| globs.iter().any(|glob| glob.matches(name)))
    }
}
