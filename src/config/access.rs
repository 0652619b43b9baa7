//! The `[access]` table, and the OAuth mode that it selects.

use anyhow::Result;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::{document::SpannedString, settings::is_loopback, source::SourceConfigs, variables::Variables};

pub const READ_SCOPE: &str = "mcp:read";
pub const WRITE_SCOPE: &str = "mcp:write";

/// The schemes of desktop MCP clients. Others need an opt-in, since a scheme can start any installed program.
const DEFAULT_REDIRECT_SCHEMES: [&str; 4] = ["cursor", "vscode", "vscode-insiders", "windsurf"];

pub enum OAuth {
    BuiltIn { sign_in: Option<SignIn>, redirect_schemes: Vec<String> },
    External(Jwt),
}

pub struct SignIn {
    pub source: String,
    pub home: Url,
    pub roles: Vec<String>,
    /// Globs for entries of other sources.
    pub tools: Vec<String>,
}

pub struct Jwt {
    /// Not normalized, since tokens must match it exactly.
    pub issuer: String,
    pub audience: String,
    /// Empty if any token for this audience may read.
    pub read_scope: String,
    pub write_scope: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AccessTable {
    pub anonymous: bool,
    pub origins: Vec<SpannedString>,
    sign_in: Option<SpannedString>,
    roles: Option<Spanned<Vec<String>>>,
    sign_in_tools: Option<Spanned<Vec<String>>>,
    redirect_schemes: Option<Vec<SpannedString>>,
    jwt: Option<JwtTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `issuer`")]
struct JwtTable {
    issuer: SpannedString,
    audience: Option<SpannedString>,
    read_scope: Option<SpannedString>,
    write_scope: Option<SpannedString>,
}

pub fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

impl AccessTable {
    pub fn build_oauth(
        self,
        public_url: Option<&Url>,
        sources: &SourceConfigs,
        variables: &Variables,
    ) -> Result<Option<OAuth>> {
        let document = variables.document;
        if let (None, Some(dependent_key)) = (&self.sign_in, self.roles.as_ref().or(self.sign_in_tools.as_ref())) {
            return Err(document
                .locate(dependent_key)
                .error("this only applies to users who sign in; set `sign_in` too"));
        }
        let Some(public_url) = public_url.filter(|url| is_secure(url)) else {
            let oauth_key = self.sign_in.as_ref().or(self.jwt.as_ref().map(|jwt| &jwt.issuer));
            let message = "OAuth needs the server's public https:// address; set `url` in [server]";
            return oauth_key.map_or(Ok(None), |key| Err(document.locate(key).error(message)));
        };
        if let Some(jwt) = self.jwt {
            return match &self.sign_in {
                Some(key) => {
                    Err(document.locate(key).error("with [access.jwt], users sign in at that provider; remove one"))
                }
                None => jwt.validate_table(public_url, variables).map(OAuth::External).map(Some),
            };
        }
        let sign_in = self.sign_in.map(|name| match sources.get(name.get_ref()) {
            Some(source) if source.kind.get_ref() == "wordpress" => Ok(SignIn {
                source: name.into_inner(),
                home: source.parse_url(variables)?,
                roles: self.roles.map_or_else(|| vec!["administrator".into(), "editor".into()], Spanned::into_inner),
                tools: self.sign_in_tools.map(Spanned::into_inner).unwrap_or_default(),
            }),
            _ => Err(document.locate(&name).error("`sign_in` must name a source of kind \"wordpress\"")),
        });
        let parse_scheme = |scheme: &SpannedString| match scheme.get_ref().to_lowercase() {
            name if ["blob", "data", "file", "http", "javascript"].contains(&name.as_str()) || name.contains(':') => {
                Err(document.locate(scheme).error("expected a private-use URL scheme, such as \"cursor\""))
            }
            name => Ok(name),
        };
        let redirect_schemes = match &self.redirect_schemes {
            Some(schemes) => schemes.iter().map(parse_scheme).collect::<Result<_>>()?,
            None => DEFAULT_REDIRECT_SCHEMES.map(String::from).into(),
        };
        Ok(Some(OAuth::BuiltIn { sign_in: sign_in.transpose()?, redirect_schemes }))
    }
}

impl JwtTable {
    fn validate_table(self, public_url: &Url, variables: &Variables) -> Result<Jwt> {
        if !is_secure(&variables.interpolate_url(&self.issuer)?) {
            return Err(variables.document.locate(&self.issuer).error("`issuer` must be an https:// URL"));
        }
        let parse_scope = |configured: &Option<SpannedString>, default| {
            let scope = variables.interpolate_or(configured, default)?;
            let is_valid_scope = scope.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'));
            match configured.as_ref().filter(|_| !is_valid_scope) {
                Some(configured) => {
                    Err(variables.document.locate(configured).error("expected one scope, without spaces or quotes"))
                }
                None => Ok(scope),
            }
        };
        Ok(Jwt {
            issuer: variables.interpolate(&self.issuer)?,
            audience: variables.interpolate_or(&self.audience, public_url.as_str().trim_end_matches('/'))?,
            read_scope: parse_scope(&self.read_scope, READ_SCOPE)?,
            write_scope: parse_scope(&self.write_scope, WRITE_SCOPE)?,
        })
    }
}
