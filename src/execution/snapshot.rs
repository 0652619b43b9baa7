//! The configuration in force.

use std::sync::Arc;

use crate::{
    auth::{Authority, oauth::Issuer},
    catalog::{Catalog, Entry, EntryKind, Error},
    config::Settings,
};

/// A reload replaces it whole.
#[derive(Clone, Default)]
pub struct ConfigSnapshot {
    pub settings: Settings,
    pub catalog: Catalog,
    pub authority: Option<Authority>,
}

impl ConfigSnapshot {
    /// For the tool that a stored change or inverse names.
    pub(super) fn find_write_tool(&self, name: &str) -> Result<Arc<Entry>, Error> {
        let tool = self.catalog.get_entry(EntryKind::Tool, name).filter(|tool| tool.is_write()).cloned();
        tool.ok_or_else(|| Error::new(format!("This server has no tool {name:?} that writes, so nothing was changed.")))
    }

    /// Returns the built-in authorization server, if it is enabled.
    pub fn get_issuer(&self) -> Option<&Issuer> {
        if let Some(Authority::BuiltIn(issuer)) = &self.authority { Some(issuer) } else { None }
    }
}
