//! Interpolates `${NAME}` from the environment, else from `mcpman.env` beside the configuration.

use std::{cell::RefCell, collections::HashMap};

use anyhow::Result;
use indexmap::IndexMap;
use url::Url;

use super::{
    document::{Document, SpannedString},
    env_file::{is_variable_name, load_env_file},
};

pub struct Variables<'a> {
    pub document: &'a Document,
    file_variables: HashMap<String, String>,
    /// The environment variables that were interpolated so far. Secrets have no value here.
    pub used_environment: RefCell<IndexMap<String, Option<String>>>,
}

/// An empty variable counts as unset.
pub fn get_environment_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl<'a> Variables<'a> {
    pub(super) fn load(document: &'a Document) -> Result<Self> {
        let path = document.get_directory().map(|directory| directory.join("mcpman.env")).filter(|path| path.exists());
        let file_variables = path.as_deref().map(load_env_file).transpose()?.unwrap_or_default();
        Ok(Self { document, file_variables, used_environment: RefCell::default() })
    }

    /// Returns `None` if the environment overrides the file.
    pub fn get_file_variable(&self, name: &str) -> Option<&str> {
        let value = self.file_variables.get(name).map(String::as_str);
        value.filter(|value| !value.is_empty() && get_environment_variable(name).is_none())
    }

    pub fn interpolate(&self, text: &SpannedString) -> Result<String> {
        self.interpolate_and_record(text, false)
    }

    pub fn interpolate_or(&self, text: &Option<SpannedString>, default: &str) -> Result<String> {
        text.as_ref().map_or_else(|| Ok(default.into()), |text| self.interpolate(text))
    }

    pub fn interpolate_secret(&self, text: &SpannedString) -> Result<String> {
        let bare_name = text.get_ref().strip_prefix('$');
        if bare_name.is_some_and(|name| is_variable_name(name) && name == name.to_uppercase()) {
            let hint = "write a variable as ${NAME}, with braces; put a value that starts with $ in mcpman.env";
            return Err(self.document.locate(text).error(hint));
        }
        self.interpolate_and_record(text, true)
    }

    pub fn interpolate_url(&self, text: &SpannedString) -> Result<Url> {
        let location = self.document.locate(text);
        let url = Url::parse(&self.interpolate(text)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| location.error("this must be an absolute URL, such as https://example.com"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                location.error("a URL may not contain a user name or password; put them in the source's `auth`")
            );
        }
        if url.query().is_some() || url.fragment().is_some() {
            let hint = "this URL may not contain ? or #; put a key in `auth`, and other values in a tool's `params`";
            return Err(location.error(hint));
        }
        // `${BASE}/api` must mean the same whether or not BASE ends in a slash.
        let segments: Vec<_> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
        url.set_path(&segments.join("/"));
        Ok(url)
    }

    fn interpolate_and_record(&self, text: &SpannedString, is_secret: bool) -> Result<String> {
        let location = self.document.locate(text);
        let (mut output, mut rest) = (String::new(), text.get_ref().as_str());
        while let Some((before, after)) = rest.split_once("${") {
            output.push_str(before);
            if before.ends_with('$') {
                output.push('{');
                rest = after;
                continue;
            }
            let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_variable_name(name)) else {
                return Err(location.error("write a variable as ${NAME}, and a literal ${ as $${"));
            };
            if let Some(value) = get_environment_variable(name) {
                output.push_str(&value);
                self.used_environment.borrow_mut().entry(name.into()).or_insert(Some(value)).take_if(|_| is_secret);
            } else {
                let value = self.get_file_variable(name);
                output.push_str(value.ok_or_else(|| location.error(self.describe_missing_variable(name)))?);
            }
            rest = after;
        }
        Ok(output + rest)
    }

    fn describe_missing_variable(&self, name: &str) -> String {
        let is_empty =
            self.file_variables.contains_key(name) || std::env::var_os(name).is_some_and(|value| value.is_empty());
        let state = if is_empty { "empty" } else { "not set" };
        let file = if self.document.get_directory().is_some() { ", or in mcpman.env beside this file" } else { "" };
        format!("the variable {name} is {state}; set it in the environment{file}")
    }
}
