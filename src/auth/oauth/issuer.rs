//! The settings and in-memory state of the authorization server.

use std::io;

use super::{
    client_documents::DocumentCache,
    grants::{Grant, GrantSubject},
    wordpress::{Site, WordPressUser},
};
use crate::{
    config::limits::Limits,
    store::{RecordKind, Records},
};

pub struct Issuer {
    /// `server.url` without a trailing slash. It identifies both the issuer and the only resource.
    pub url: String,
    pub server_name: String,
    pub site: Option<Site>,
    pub redirect_schemes: Vec<String>,
    pub limits: Limits,
    pub client_documents: DocumentCache,
}

impl Issuer {
    pub(super) fn get_site(&self, user: &WordPressUser) -> Option<&Site> {
        self.site.as_ref().filter(|site| site.settings.home.as_str() == user.site)
    }

    /// Whether `grant` was issued under the current `server.url` and `access.sign_in`.
    pub(super) fn accepts_grant(&self, grant: &Grant) -> bool {
        grant.resource == self.url
            && match &grant.subject {
                GrantSubject::Token { .. } => true,
                GrantSubject::WordPress(user) => self.get_site(user).is_some(),
            }
    }

    pub(in crate::auth) fn find_live_grant(&self, id: &str, records: &Records) -> io::Result<Option<Grant>> {
        Ok(records.get(RecordKind::Grants, id)?.filter(|grant: &Grant| grant.is_live() && self.accepts_grant(grant)))
    }
}
