//! The authorization server whose OAuth tokens are accepted.

use std::sync::Arc;

use super::{jwt::Provider, oauth::Issuer};
use crate::config::access::{READ_SCOPE, WRITE_SCOPE};

#[derive(Clone)]
pub enum Authority {
    BuiltIn(Arc<Issuer>),
    External(Arc<Provider>),
}

impl Authority {
    pub fn get_issuer_url(&self) -> &str {
        match self {
            Self::BuiltIn(issuer) => &issuer.url,
            Self::External(provider) => &provider.settings.issuer,
        }
    }

    pub fn list_scopes(&self, includes_write: bool) -> Vec<&str> {
        let scopes = match self {
            Self::BuiltIn(_) => [READ_SCOPE, WRITE_SCOPE],
            Self::External(provider) => {
                [&provider.settings.read_scope, &provider.settings.write_scope].map(String::as_str)
            }
        };
        scopes.into_iter().take(1 + usize::from(includes_write)).filter(|scope| !scope.is_empty()).collect()
    }
}
