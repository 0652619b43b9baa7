//! A source's credential, or a signed-in user's password.

use std::{fmt, sync::Arc};

use base64::prelude::*;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use secrecy::SecretString;

use super::param::Location;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A cookie whose name contains one of these is a secret, whatever its value looks like.
const SECRET_NAME_PARTS: [&str; 10] = ["auth", "csrf", "jwt", "key", "login", "pass", "secret", "sess", "sid", "token"];

#[derive(Clone, Debug)]
pub struct Credential {
    pub location: CredentialLocation,
    /// For an API that needs several credentials at once.
    other_locations: Vec<CredentialLocation>,
    /// Each encoding in which an upstream might echo the secret. Longest first, so that masking leaves no remainder.
    pub redaction_patterns: Arc<[RedactionPattern]>,
}

#[derive(Clone)]
pub struct RedactionPattern(pub Finder<'static>);

impl fmt::Debug for RedactionPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[masked]")
    }
}

#[derive(Clone, Debug)]
pub enum CredentialLocation {
    Header(HeaderName, HeaderValue),
    Query(String, SecretString),
    /// A field of a form or multipart body.
    Form(String, SecretString),
}

impl CredentialLocation {
    pub fn is_header(&self, name: &HeaderName) -> bool {
        matches!(self, Self::Header(own_name, _) if own_name == name)
    }

    /// Returns its name, if it is sent in the query or the body and `location` is that one.
    pub fn get_field_name(&self, location: Location) -> Option<&str> {
        match (self, location) {
            (Self::Query(name, _), Location::Query) | (Self::Form(name, _), Location::Body) => Some(name),
            _ => None,
        }
    }
}

/// Encodes text so that it stays one value anywhere in a URL.
pub fn url_encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

impl Credential {
    fn new(location: CredentialLocation, secrets: &[&str]) -> Self {
        let mut encodings: Vec<String> = Vec::new();
        for secret in secrets.iter().map(|secret| secret.trim()).filter(|secret| !secret.is_empty()) {
            let (in_json, in_url) = (json_escape_simd::escape(secret), url_encode(secret).to_string());
            encodings.extend([secret.into(), in_json[1..in_json.len() - 1].into(), in_url.replace("%20", "+"), in_url]);
        }
        encodings.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        encodings.dedup();
        let patterns = encodings.iter().map(|text| RedactionPattern(Finder::new(text).into_owned()));
        Self { location, other_locations: Vec::new(), redaction_patterns: patterns.collect() }
    }

    /// Returns one credential that sends all of `credentials`, if there are any.
    pub fn combine(credentials: Vec<Self>) -> Result<Option<Self>, &'static str> {
        let mut credentials = credentials.into_iter();
        let Some(mut combined) = credentials.next() else { return Ok(None) };
        for credential in credentials {
            combined = combined.with_patterns_of(&credential);
            credential.iter_locations().cloned().try_for_each(|location| combined.add_location(location))?;
        }
        Ok(Some(combined))
    }

    pub fn iter_locations(&self) -> impl Iterator<Item = &CredentialLocation> {
        std::iter::once(&self.location).chain(&self.other_locations)
    }

    fn add_location(&mut self, location: CredentialLocation) -> Result<(), &'static str> {
        let existing =
            std::iter::once(&mut self.location).chain(&mut self.other_locations).find(|existing| match &location {
                CredentialLocation::Header(name, _) => existing.is_header(name),
                CredentialLocation::Query(name, _) => existing.get_field_name(Location::Query) == Some(name),
                CredentialLocation::Form(name, _) => existing.get_field_name(Location::Body) == Some(name),
            });
        match (existing, location) {
            (None, location) => self.other_locations.push(location),
            (Some(CredentialLocation::Header(_, cookies)), CredentialLocation::Header(header::COOKIE, cookie)) => {
                let joined = [cookies.as_bytes(), b"; ", cookie.as_bytes()].concat();
                *cookies = joined.try_into().expect("both parts are valid header values");
                cookies.set_sensitive(true);
            }
            _ => {
                return Err("two credentials in `auth` use the same header, query parameter or form field; remove one");
            }
        }
        Ok(())
    }

    /// Also redacts the secrets of `other`.
    pub fn with_patterns_of(self, other: &Self) -> Self {
        let mut patterns = [&*self.redaction_patterns, &*other.redaction_patterns].concat();
        patterns.sort_by_key(|RedactionPattern(finder)| std::cmp::Reverse(finder.needle().len()));
        Self { redaction_patterns: patterns.into(), ..self }
    }

    pub fn new_bearer(token: &str) -> Result<Self, &'static str> {
        Self::new_header("authorization", &format!("Bearer {}", token.trim()), &[token])
    }

    pub fn new_query(name: &str, value: &str) -> Self {
        Self::new(CredentialLocation::Query(name.into(), value.into()), &[value])
    }

    pub fn new_form(name: &str, value: &str) -> Self {
        Self::new(CredentialLocation::Form(name.into(), value.into()), &[value])
    }

    fn new_header(name: &str, value: &str, secrets: &[&str]) -> Result<Self, &'static str> {
        let name = HeaderName::try_from(name).map_err(|_| "`header` is not a valid header name")?;
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| "the credential contains a line break or control character; remove it")?;
        value.set_sensitive(true);
        Ok(Self::new(CredentialLocation::Header(name, value), secrets))
    }

    pub fn new_basic(username: &str, password: &str) -> Result<Self, &'static str> {
        if username.contains(':') {
            return Err("a user name for Basic authentication cannot contain a colon");
        }
        let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
        // Some APIs take their key as the user name, with a dummy password. A real user name must stay readable.
        let is_dummy = password.len() <= 1;
        let key = if is_dummy || looks_like_key(username) { username } else { "" };
        let password = if is_dummy { "" } else { password };
        // WordPress removes the spaces from a password.
        let secrets = [&encoded, key, &password.replace(' ', ""), password];
        Self::new_header("authorization", &format!("Basic {encoded}"), &secrets)
    }

    pub fn new_custom_header(name: &str, value: &str) -> Result<Self, &'static str> {
        if !name.eq_ignore_ascii_case("cookie") {
            // In `Token abc`, the key is the last word.
            return Self::new_header(name, value, &[value, value.split_whitespace().last().unwrap_or_default()]);
        }
        // A header copied from a browser also has preferences such as `lang=en`, whose values occur in ordinary text.
        let cookies: Vec<_> = cookie::Cookie::split_parse(value).flatten().collect();
        let is_secret = |cookie: &&cookie::Cookie| {
            let name = cookie.name().to_lowercase();
            cookies.len() == 1
                || SECRET_NAME_PARTS.iter().any(|part| name.contains(part))
                || cookie.value().len() >= 20
                || (cookie.value().len() >= 8 && cookie.value().contains(char::is_numeric))
        };
        let secrets: Vec<_> = cookies.iter().filter(is_secret).map(|cookie| cookie.value()).chain([value]).collect();
        Self::new_header(name, value, &secrets)
    }

    /// Empty for a credential that goes in the query or the body.
    pub fn to_headers(&self) -> HeaderMap {
        let get_header = |location: &CredentialLocation| match location {
            CredentialLocation::Header(name, value) => Some((name.clone(), value.clone())),
            CredentialLocation::Query(..) | CredentialLocation::Form(..) => None,
        };
        self.iter_locations().filter_map(get_header).collect()
    }
}

fn looks_like_key(username: &str) -> bool {
    username.len() >= 20 && username.contains(char::is_numeric) && !username.contains('@')
}
