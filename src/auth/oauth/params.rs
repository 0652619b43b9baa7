//! The parameters of an OAuth query or form.

use std::collections::HashMap;

use url::Url;

use super::error::{ErrorCode, OAuthError};
use crate::config::access::{READ_SCOPE, WRITE_SCOPE};

/// An empty value counts as absent.
#[derive(Default)]
pub struct Params {
    values: HashMap<String, String>,
    /// RFC 8707 allows `resource` to be repeated.
    resources: Vec<String>,
}

impl Params {
    pub fn parse(encoded: &[u8]) -> Result<Self, OAuthError> {
        let mut params = Self::default();
        for (name, value) in url::form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()) {
            if name == "resource" {
                params.resources.push(value);
            } else if params.values.insert(name, value.clone()).is_some_and(|previous| previous != value) {
                return Err(OAuthError::invalid_request("A parameter is given twice, with different values."));
            }
        }
        Ok(params)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn set_default(&mut self, name: &str, value: &str) {
        self.values.entry(name.into()).or_insert_with(|| value.into());
    }

    pub(super) fn get_required(&self, name: &str) -> Result<&str, OAuthError> {
        self.get(name).ok_or_else(|| OAuthError::invalid_request(format!("The parameter {name} is missing.")))
    }

    /// Scopes that this server does not define, such as `offline_access`, do not narrow a request.
    pub(super) fn is_read_only_scope(&self) -> bool {
        let has_scope = |expected| self.get("scope").unwrap_or_default().split(' ').any(|scope| scope == expected);
        has_scope(READ_SCOPE) && !has_scope(WRITE_SCOPE)
    }

    /// Clients send no `resource` (2025-03-26), the origin, or the URL that the user entered, with any query.
    pub(super) fn check_resources(&self, server_url: &str) -> Result<(), OAuthError> {
        let identifies_server = |resource: &String| {
            let Ok(url) = Url::parse(resource) else { return false };
            let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
            let endpoint_path =
                server_url.strip_prefix(&origin).filter(|rest| rest.is_empty() || rest.starts_with('/'));
            endpoint_path
                .is_some_and(|endpoint| path.is_empty() || matches!(path.strip_prefix(endpoint), Some("" | "/sse")))
        };
        if self.resources.iter().all(identifies_server) {
            return Ok(());
        }
        Err(OAuthError::new(ErrorCode::InvalidTarget, format!("This server only issues tokens for {server_url}.")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_query(query: &str) -> Params {
        Params::parse(query.as_bytes()).unwrap()
    }

    #[test]
    fn a_resource_must_have_the_origin_and_a_path_of_the_server() {
        let is_accepted =
            |resource| parse_query(&format!("resource={resource}")).check_resources("https://a.example/mcp").is_ok();
        for resource in ["https://A.example:443/mcp/", "https://a.example", "https://a.example/mcp/sse?x=1#y"] {
            assert!(is_accepted(resource), "{resource}");
        }
        for resource in [
            "https://a.exam",
            "http://a.example/mcp",
            "https://a.example:8443/mcp",
            "https://a.example/mcp2",
            "https://a.example/sse",
            "https://a.example/mcp&resource=https://b.example/mcp",
            "mcp",
        ] {
            assert!(!is_accepted(resource), "{resource}");
        }
    }

    #[test]
    fn only_the_read_scope_without_the_write_scope_is_read_only() {
        let queries = ["", "scope=offline_access", "scope=mcp:read+mcp:write", "scope=openid+mcp:read"];
        assert_eq!(queries.map(|query| parse_query(query).is_read_only_scope()), [false, false, false, true]);
    }

    #[test]
    fn a_repeated_parameter_must_have_one_value() {
        assert_eq!(parse_query("a=1&a=&a=1").get("a"), Some("1"));
        assert_eq!(Params::parse(b"a=1&a=2").err().map(|error| error.code), Some(ErrorCode::InvalidRequest));
    }
}
