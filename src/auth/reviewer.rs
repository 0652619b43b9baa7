//! Who may review changes, and their session on the review page. Every function blocks.

use std::io;

use serde::{Deserialize, Serialize};

use super::{
    error::AuthError,
    oauth::{Issuer, grants::GrantSubject},
    seal, tokens,
};
use crate::{
    journal::ChangeFilter,
    store::{Records, get_unix_time},
};

const SEAL_PURPOSE: &str = "review session";
/// A WordPress sign-in cannot be verified again, so it is short.
const SIGN_IN_TTL_SECONDS: u64 = 8 * 3600;
const CONSENT_TTL_SECONDS: u64 = 30 * 24 * 3600;

#[derive(Clone)]
pub struct Reviewer {
    pub name: String,
    /// `None` reviews everyone's changes.
    pub person: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum ReviewerCredential {
    Token {
        hash: String,
    },
    /// The browser that consented to this grant.
    Grant {
        id: String,
    },
    WordPress {
        site: String,
        person: String,
        name: String,
    },
}

impl Reviewer {
    pub fn new_owner() -> Self {
        Self { name: "owner".into(), person: None }
    }

    pub fn to_filter(&self) -> ChangeFilter<'_> {
        self.person.as_deref().map_or(ChangeFilter::All, ChangeFilter::Person)
    }

    fn from_subject(subject: &GrantSubject) -> Self {
        Self { name: subject.get_name(), person: Some(subject.get_person()) }
    }
}

impl ReviewerCredential {
    pub fn get_session_ttl_seconds(&self) -> u64 {
        if let Self::Grant { .. } = self { CONSENT_TTL_SECONDS } else { SIGN_IN_TTL_SECONDS }
    }

    pub fn seal_session(&self, records: &Records) -> io::Result<String> {
        seal::seal_value(records, SEAL_PURPOSE, &(get_unix_time() + self.get_session_ttl_seconds(), self))
    }

    pub fn open_session(sealed: &str, records: &Records) -> Result<Self, AuthError> {
        let (expires, credential): (u64, _) =
            seal::open_value(records, SEAL_PURPOSE, sealed)?.ok_or(AuthError::Unknown)?;
        if get_unix_time() < expires { Ok(credential) } else { Err(AuthError::Expired) }
    }

    pub fn verify_reviewer(&self, issuer: Option<&Issuer>, records: &Records) -> Result<Reviewer, AuthError> {
        match self {
            Self::Token { hash } => verify_token(hash, records),
            Self::Grant { id } => {
                let issuer = issuer.ok_or(AuthError::Unknown)?;
                match issuer.find_live_grant(id, records)?.ok_or(AuthError::Unknown)?.subject {
                    GrantSubject::Token { hash, .. } => verify_token(&hash, records),
                    subject => issuer.authenticate_grant(id, records).map(|_| Reviewer::from_subject(&subject)),
                }
            }
            Self::WordPress { site, person, name } => {
                let current_site = issuer.and_then(|issuer| issuer.site.as_ref());
                current_site.filter(|current| current.settings.home.as_str() == site).ok_or(AuthError::Unknown)?;
                Ok(Reviewer { name: name.clone(), person: Some(person.clone()) })
            }
        }
    }
}

fn verify_token(hash: &str, records: &Records) -> Result<Reviewer, AuthError> {
    match tokens::find_token(records, hash)? {
        // An assistant that holds the token could obtain a grant with it, and then approve that grant's changes.
        token if token.is_used_as_bearer || !(token.write || token.approve) => Err(AuthError::Invalid(
            "This token cannot review changes, because it is read-only or an assistant holds it. \
             Use a new one from `mcpman token add NAME --approve`.",
        )),
        token if token.approve => Ok(Reviewer { name: format!("token:{}", token.name), person: None }),
        token => Ok(Reviewer::from_subject(&GrantSubject::Token { name: token.name, hash: hash.into() })),
    }
}
