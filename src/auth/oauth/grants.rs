//! A grant: one user's consent for one client. Its record contains only hashes of its code and tokens.

use std::io;

use serde::{Deserialize, Serialize};

use super::{request::AuthorizationRequest, rotation::RefreshState, wordpress::WordPressUser};
use crate::{
    auth::tokens::{PREFIX, generate_random_text, hash_secret},
    store::{RecordKind, Records, get_unix_time},
};

const CODE_TTL_SECONDS: u64 = 120;

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub client_name: String,
    #[serde(rename = "holder")]
    pub subject: GrantSubject,
    pub write: bool,
    pub created: u64,
    /// Each refresh extends it. Ending the grant sets it to the current time.
    pub expires: u64,
    pub(super) resource: String,
    /// The hash of the `client_id`.
    pub(super) client: String,
    pub(super) redirect: String,
    pub(super) challenge: String,
    pub(super) code: String,
    /// `None` until the code is redeemed.
    pub(super) refresh: Option<RefreshState>,
    /// Newest first.
    pub(super) access: Vec<AccessToken>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GrantSubject {
    Token { name: String, hash: String },
    WordPress(WordPressUser),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct AccessToken {
    pub hash: String,
    pub write: bool,
    pub expires: u64,
    /// The generation of the refresh token that it was issued with.
    #[serde(default)]
    pub generation: u64,
}

/// Codes and tokens have the form `mcpman_GRANT.RANDOM`.
pub(super) fn generate_secret(id: &str) -> String {
    format!("{PREFIX}{id}.{}", generate_random_text())
}

pub(super) fn parse_grant_id(secret: &str) -> &str {
    secret.strip_prefix(PREFIX).and_then(|rest| rest.split('.').next()).unwrap_or_default()
}

/// `seed` must be secret and unique to one sign-in.
pub(super) fn derive_id_and_code(subject: &GrantSubject, seed: &str) -> (String, String) {
    let id = format!("{}{:.16}", subject.get_id_prefix(), hash_alphanumeric(&format!("id {seed}")));
    let code = format!("{PREFIX}{id}.{}", hash_secret(&format!("code {seed}")));
    (id, code)
}

fn hash_alphanumeric(text: &str) -> String {
    hash_secret(text).replace(['-', '_'], "")
}

/// Whether `subject` has `max_count` live grants other than `new_id`.
pub(super) fn is_at_limit(
    subject: &GrantSubject,
    new_id: &str,
    max_count: usize,
    records: &Records,
) -> io::Result<bool> {
    let (prefix, mut ids) = (subject.get_id_prefix(), records.list_names(RecordKind::Grants)?);
    ids.retain(|id| id.starts_with(&prefix) && id != new_id);
    if ids.len() < max_count {
        return Ok(false);
    }
    let mut live_count = 0;
    for id in ids {
        live_count += usize::from(records.get(RecordKind::Grants, &id)?.is_some_and(|grant: Grant| grant.is_live()));
    }
    Ok(live_count >= max_count)
}

/// Applies `change` to the WordPress user of a grant, if the grant still exists.
pub(super) fn update_user(id: &str, records: &Records, change: impl Fn(&mut WordPressUser)) -> io::Result<()> {
    records.update(RecordKind::Grants, id, |grant| {
        if let Some(Grant { subject: GrantSubject::WordPress(user), .. }) = grant {
            change(user);
        }
    })
}

impl GrantSubject {
    pub fn get_name(&self) -> String {
        match self {
            Self::Token { name, .. } => format!("token:{name}"),
            Self::WordPress(user) => format!("wordpress:{}", user.login.escape_debug().to_string().replace(' ', "_")),
        }
    }

    /// Unlike the name, this is never reused for someone else.
    pub fn get_person(&self) -> String {
        match self {
            Self::Token { hash, .. } => format!("token {hash}"),
            Self::WordPress(user) => format!("wordpress {} {}", user.id, user.site),
        }
    }

    /// Common to the ids of one subject's grants, so that they can be counted without being read.
    fn get_id_prefix(&self) -> String {
        let identity = match self {
            Self::Token { hash, .. } => hash.clone(),
            Self::WordPress(user) => user.id.to_string(),
        };
        format!("grant-{:.6}", hash_alphanumeric(&identity))
    }
}

impl Grant {
    pub(super) fn new(request: &AuthorizationRequest, subject: GrantSubject, resource: &str, code: &str) -> Self {
        Self {
            client_name: request.client_name.clone(),
            write: request.write,
            expires: get_unix_time() + CODE_TTL_SECONDS,
            resource: resource.into(),
            client: request.client.clone(),
            redirect: request.redirect.clone(),
            challenge: request.challenge.clone(),
            code: hash_secret(code),
            ..Self::new_ended(subject)
        }
    }

    /// A record that authorizes nothing, and only tracks the subject's password until it is deleted.
    pub(super) fn new_ended(subject: GrantSubject) -> Self {
        let now = get_unix_time();
        Self {
            client_name: String::new(),
            subject,
            write: false,
            created: now,
            expires: now,
            resource: String::new(),
            client: String::new(),
            redirect: String::new(),
            challenge: String::new(),
            code: String::new(),
            refresh: None,
            access: Vec::new(),
        }
    }

    pub fn is_live(&self) -> bool {
        get_unix_time() < self.expires
    }

    pub fn get_wordpress_user(&self) -> Option<&WordPressUser> {
        if let GrantSubject::WordPress(user) = &self.subject { Some(user) } else { None }
    }
}
