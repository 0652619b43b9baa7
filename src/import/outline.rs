//! The sources and tool names of a generated configuration, which `--update` compares with those of its replacement.

use anyhow::{Result, bail};
use indexmap::IndexMap;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use url::{Origin, Url};

use super::writer::sanitize_line;

const MAX_LISTED_NAMES: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConfigOutline {
    pub(super) sources: IndexMap<String, SourceOutline>,
    tools: IndexMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SourceOutline {
    pub url: String,
    pub auth: Value,
}

impl ConfigOutline {
    /// The error does not quote `text`, which may contain a secret.
    pub fn parse(text: &str) -> Result<Self> {
        toml::from_str(text).map_err(|_| anyhow::anyhow!("it is not a valid configuration"))
    }

    /// Returns a note on the tools that were added since `previous`, and one on those that were removed.
    pub fn describe_tool_changes(&self, previous: &Self) -> Vec<String> {
        let describe = |(label, outline, other): (&str, &Self, &Self)| {
            let names: Vec<_> = outline.tools.keys().filter(|name| !other.tools.contains_key(*name)).cloned().collect();
            let (listed, rest) = names.split_at(names.len().min(MAX_LISTED_NAMES));
            let rest = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            (!names.is_empty()).then(|| format!("{label}: {}{rest}", sanitize_line(&listed.join(", "), 1000)))
        };
        [("added tools", self, previous), ("removed tools", previous, self)].into_iter().filter_map(describe).collect()
    }

    /// Fails if a credential that is set already would reach a new origin, other than `trusted_origin`. The owner sets
    /// one in a variable, or in a table that overrides a source by its name.
    pub(super) fn check_origins(&self, previous: &Self, trusted_origin: Option<Origin>) -> Result<()> {
        for (name, source) in &self.sources {
            let find_users = |variable: &String| {
                previous.sources.values().filter(|other| other.list_variables().contains(variable)).collect()
            };
            let mut groups: Vec<Vec<_>> = source.list_variables().iter().map(find_users).collect();
            groups.push(Vec::from_iter(previous.sources.get(name)));
            let is_new = |origin: &Origin| {
                let is_unknown_to = |other: &&SourceOutline| !other.list_origins().contains(origin);
                trusted_origin.as_ref() != Some(origin)
                    && groups.iter().any(|group| !group.is_empty() && group.iter().all(is_unknown_to))
            };
            if let Some(origin) = source.list_origins().into_iter().find(is_new) {
                bail!(
                    "the spec now sends the calls or the credential of source {name} to {}, so nothing was written; \
                     if you trust that server, remove the --output file and run this command again",
                    origin.ascii_serialization()
                );
            }
        }
        Ok(())
    }
}

impl SourceOutline {
    fn list_auth_tables(&self) -> &[Value] {
        self.auth.as_array().map_or(std::slice::from_ref(&self.auth), Vec::as_slice)
    }

    /// Ignores `scope`, which depends on the operations that were selected.
    pub fn has_same_auth(&self, other: &Self) -> bool {
        let list_keys = |source: &Self| -> Vec<_> {
            let keys = source.list_auth_tables().iter().filter_map(Value::as_object).flatten();
            keys.filter(|(key, _)| *key != "scope").map(|(key, value)| (key.clone(), value.clone())).collect()
        };
        list_keys(self) == list_keys(other)
    }

    fn list_variables(&self) -> Vec<String> {
        self.auth.to_string().split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.into())).collect()
    }

    fn list_origins(&self) -> Vec<Origin> {
        let token_urls = self.list_auth_tables().iter().filter_map(|table| table["token_url"].as_str());
        token_urls.chain([&*self.url]).filter_map(|url| Some(Url::parse(url).ok()?.origin())).collect()
    }
}
