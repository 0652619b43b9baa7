//! The `[sources.*]` tables. Each kind of source parses its own keys.

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, de::DeserializeOwned};
use toml::{Spanned, de::DeValue};
use url::Url;

use super::{
    document::{Document, SourceLocation, SpannedString},
    variables::Variables,
};

pub type SourceConfigs<'a> = IndexMap<String, SourceConfig<'a>>;

#[derive(Clone)]
pub struct SourceConfig<'a> {
    pub name: String,
    pub source_location: SourceLocation,
    pub kind: SpannedString,
    table: Spanned<DeValue<'a>>,
    document: &'a Document,
}

impl<'a> SourceConfig<'a> {
    pub(super) fn new(
        name: &str,
        source_location: SourceLocation,
        mut table: Spanned<DeValue<'a>>,
        document: &'a Document,
    ) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(expecting = "a table with `kind`, and `url` or `path`")]
        struct KindKey {
            kind: SpannedString,
        }
        let KindKey { kind } = document.deserialize(table.clone())?;
        if let DeValue::Table(keys) = table.get_mut() {
            keys.remove("kind");
        }
        Ok(Self { name: name.into(), source_location, kind, table, document })
    }

    /// Deserializes every key but `kind`.
    pub fn parse_keys<T: DeserializeOwned>(&self) -> Result<T> {
        self.document.deserialize(self.table.clone())
    }

    /// Deserializes the keys in `names`, and returns a configuration that has only the others.
    pub fn split_keys<T: DeserializeOwned>(&self, names: &[&str]) -> Result<(T, Self)> {
        let (mut selected, mut rest) = (self.table.clone(), self.table.clone());
        if let (DeValue::Table(selected), DeValue::Table(rest)) = (selected.get_mut(), rest.get_mut()) {
            *selected = names.iter().filter_map(|name| rest.remove_entry(*name)).collect();
        }
        Ok((self.document.deserialize(selected)?, Self { table: rest, ..self.clone() }))
    }

    pub(super) fn parse_url(&self, variables: &Variables) -> Result<Url> {
        #[derive(Deserialize)]
        struct UrlKey {
            url: SpannedString,
        }
        variables.interpolate_url(&self.parse_keys::<UrlKey>()?.url)
    }
}
