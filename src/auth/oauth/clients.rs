//! Identifies an OAuth client, by its registration or by the metadata document at its `client_id`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{
    error::{ErrorCode, OAuthError},
    issuer::Issuer,
};
use crate::{
    auth::seal,
    config::{access::is_secure, is_loopback},
    protocol::json,
    store::{Records, get_unix_time},
};

const SEAL_PURPOSE: &str = "client";
/// The sealed id is sent in URLs, and Apache limits a request line to 8 KB.
const MAX_REDIRECT_BYTES: usize = 1500;
const MAX_NAME_CHARS: usize = 80;
const REDIRECT_RULE: &str = "A redirect URI must be https://, or http:// on loopback, and have no fragment. The operator can allow an app's own scheme in access.redirect_schemes.";

#[derive(Serialize, Deserialize)]
pub(super) struct Client {
    pub name: String,
    redirects: Vec<String>,
    /// The host whose metadata document gave `name`.
    #[serde(skip)]
    pub document_host: Option<String>,
}

fn invalid_client(message: &'static str) -> OAuthError {
    OAuthError::new(ErrorCode::InvalidClient, message)
}

/// A sealed registration is base64, so it never looks like a URL.
pub(super) fn is_document_url(client_id: &str) -> bool {
    client_id.contains("://")
}

pub(super) fn open_registration(client_id: &str, records: &Records) -> Result<Client, OAuthError> {
    seal::open_value(records, SEAL_PURPOSE, client_id)?
        .ok_or(invalid_client("The app is not registered here. Remove the connection in the app, and add it again."))
}

impl Issuer {
    /// Every client is registered as a public client, whatever it requests. PKCE replaces the client secret.
    pub fn register_client(&self, body: &[u8], records: &Records) -> Result<Value, OAuthError> {
        let metadata = json::parse(&String::from_utf8_lossy(body), 16)
            .map_err(|_| OAuthError::new(ErrorCode::InvalidClientMetadata, "The body is not JSON."))?;
        let client = self.parse_client_metadata(&metadata)?;
        Ok(json!({
            "client_id": seal::seal_value(records, SEAL_PURPOSE, &client)?,
            "client_id_issued_at": get_unix_time(),
            "client_name": client.name,
            "redirect_uris": client.redirects,
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        }))
    }

    /// Returns the client, and the redirect URI that its authorization request may use.
    pub(super) fn resolve_client(
        &self,
        client_id: &str,
        requested_redirect: Option<&str>,
        records: &Records,
    ) -> Result<(Client, String), OAuthError> {
        let client = if is_document_url(client_id) {
            self.resolve_document_client(client_id, requested_redirect)?
        } else {
            open_registration(client_id, records)?
        };
        let redirect = client.match_redirect(requested_redirect);
        // Checked again, since `access.redirect_schemes` may have changed after the registration.
        if redirect.or(requested_redirect).is_some_and(|redirect| !self.allows_redirect(redirect)) {
            return Err(OAuthError::new(ErrorCode::InvalidRedirectUri, REDIRECT_RULE));
        }
        let redirect = redirect.map(str::to_owned);
        Ok((client, redirect.ok_or(OAuthError::invalid_request("The app has not registered this redirect_uri."))?))
    }

    fn resolve_document_client(&self, client_id: &str, requested_redirect: Option<&str>) -> Result<Client, OAuthError> {
        let is_canonical =
            |url: &Url| url.as_str() == client_id && !url.authority().contains('@') && url.fragment().is_none();
        let url =
            Url::parse(client_id).ok().filter(|url| url.scheme() == "https" && url.path() != "/" && is_canonical(url));
        let url = url.ok_or(invalid_client("The app's client_id must be a plain https:// address with a path."))?;
        let parse_document = |document: &Value| {
            if document["client_id"] != client_id {
                return Err(invalid_client("The app's metadata document belongs to another client_id."));
            }
            if !document["client_name"].is_string() {
                return Err(invalid_client("The app's metadata document has no client_name."));
            }
            Ok(Client { document_host: url.host_str().map(str::to_owned), ..self.parse_client_metadata(document)? })
        };
        let is_usable = |document: &Value| {
            parse_document(document).is_ok_and(|client| client.match_redirect(requested_redirect).is_some())
        };
        if let Some(document) = self.client_documents.get_document(&url, &self.limits, is_usable) {
            return parse_document(&document);
        }
        // Anyone can register any redirect URI, so an anonymous registration grants nothing more. The unverified
        // `client_id` is not shown.
        match requested_redirect.filter(|_| url.domain().is_some() && !is_loopback(&url)) {
            Some(redirect) => self.parse_client_metadata(&json!({ "redirect_uris": [redirect] })),
            None => Err(invalid_client("The app's metadata document cannot be fetched from a public address.")),
        }
    }

    fn allows_redirect(&self, redirect: &str) -> bool {
        Url::parse(redirect).is_ok_and(|url| {
            (is_secure(&url) || self.redirect_schemes.iter().any(|scheme| scheme == url.scheme()))
                && url.fragment().is_none()
        })
    }

    /// Omits the redirect URIs that are not allowed, as RFC 7591 permits: a client may list one for each platform.
    fn parse_client_metadata(&self, metadata: &Value) -> Result<Client, OAuthError> {
        let mut redirects = Vec::<String>::deserialize(&metadata["redirect_uris"]).unwrap_or_default();
        if redirects.is_empty() || redirects.iter().map(String::len).sum::<usize>() > MAX_REDIRECT_BYTES {
            let message =
                format!("redirect_uris must list one or more URLs, of at most {MAX_REDIRECT_BYTES} bytes in total.");
            return Err(OAuthError::new(ErrorCode::InvalidRedirectUri, message));
        }
        redirects.retain(|redirect| self.allows_redirect(redirect));
        if redirects.is_empty() {
            return Err(OAuthError::new(ErrorCode::InvalidRedirectUri, REDIRECT_RULE));
        }
        Ok(Client {
            name: sanitize_name(metadata["client_name"].as_str().unwrap_or_default()),
            redirects,
            document_host: None,
        })
    }
}

/// Removes the characters that could hide or reorder adjacent text, on the page or on a terminal.
fn sanitize_name(name: &str) -> String {
    let is_printable = |c: &char| {
        !c.is_control() && !matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
    };
    let name: String = name.chars().filter(is_printable).take(MAX_NAME_CHARS).collect();
    if name.trim().is_empty() { "An unnamed app".into() } else { name }
}

impl Client {
    /// The match is exact, except for the port of a loopback URI (RFC 8252).
    fn match_redirect<'a>(&'a self, requested: Option<&'a str>) -> Option<&'a str> {
        let requested =
            requested.or(self.redirects.first().map(String::as_str).filter(|_| self.redirects.len() == 1))?;
        let strip_loopback_port = |text: &str| {
            let mut url = Url::parse(text).ok().filter(|url| url.scheme() == "http" && is_loopback(url))?;
            url.set_port(None).ok().map(|()| url)
        };
        let is_match = |registered: &String| {
            registered == requested
                || strip_loopback_port(registered).is_some_and(|url| Some(url) == strip_loopback_port(requested))
        };
        self.redirects.iter().any(is_match).then_some(requested)
    }
}
