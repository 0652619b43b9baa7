//! The WordPress side of a sign-in: the approval page, accounts and Application Passwords.

use std::{fmt, io};

use http::{HeaderMap, Method, StatusCode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

use super::error::OAuthError;
use crate::{
    auth::seal,
    config::{
        access::SignIn,
        credential::{Credential, CredentialLocation, url_encode},
    },
    http_client::BlockingClient,
    runtime::ConcurrencyLimiter,
    store::{Records, generate_random_bytes, get_unix_time},
};

const PASSWORDS_ROUTE: &str = "/wp/v2/users/me/application-passwords";

pub struct Site {
    pub settings: SignIn,
    pub http_client: BlockingClient,
    pub rechecks: ConcurrencyLimiter,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WordPressUser {
    /// The password is sent to no other site, even if the configuration changes.
    pub(super) site: String,
    /// Zero if WordPress never verified the password.
    pub(super) id: u64,
    pub(super) login: String,
    #[serde(rename = "password")]
    sealed_password: String,
    #[serde(rename = "checked")]
    pub(super) last_verified_at: u64,
    #[serde(default)]
    pub(super) rejections: Option<RejectionStreak>,
    /// The earliest time at which the sweep retries the deletion of an ended grant's password.
    #[serde(default)]
    pub(super) next_deletion_at: u64,
}

/// The unexplained rejections since the last successful verification.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct RejectionStreak {
    pub since: u64,
    pub count: u32,
}

/// What a 401 response says about a password.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rejection {
    /// WordPress compared the credential, and has no such password or user.
    PasswordDeleted,
    /// Unless a plugin authenticates early, WordPress treats a deleted password like a missing `Authorization` header.
    Unexplained,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PasswordDeleted => "WordPress has no such Application Password",
            Self::Unexplained => {
                "WordPress returned 401: the password is revoked, a plugin blocks it, or the Authorization header is dropped"
            }
        })
    }
}

pub(super) struct Password {
    pub login: String,
    pub secret: String,
}

#[derive(Deserialize)]
pub(super) struct Account {
    pub id: u64,
    pub username: String,
    pub roles: Vec<String>,
}

#[derive(Deserialize)]
struct PasswordEntry {
    uuid: String,
}

impl Password {
    pub fn to_credential(&self) -> io::Result<Credential> {
        Credential::new_basic(&self.login, &self.secret).map_err(io::Error::other)
    }
}

fn get_seal_purpose(site: &str, user_id: u64) -> String {
    format!("password {user_id} {site}")
}

impl WordPressUser {
    pub(super) fn new(site: &Site, id: u64, login: String, secret: &str, records: &Records) -> io::Result<Self> {
        let site = site.settings.home.to_string();
        let sealed_password = seal::seal_value(records, &get_seal_purpose(&site, id), &secret)?;
        Ok(Self {
            site,
            id,
            login,
            sealed_password,
            last_verified_at: get_unix_time(),
            rejections: None,
            next_deletion_at: 0,
        })
    }

    /// `None` if the password was sealed with another key.
    pub(super) fn open_password(&self, records: &Records) -> io::Result<Option<Password>> {
        let secret = seal::open_value(records, &get_seal_purpose(&self.site, self.id), &self.sealed_password)?;
        Ok(secret.map(|secret| Password { login: self.login.clone(), secret }))
    }
}

impl Site {
    pub(super) fn build_approval_url(&self, app_name: &str, return_url: &str) -> Result<Url, OAuthError> {
        // WordPress may be installed in a directory other than the site's home.
        let index: Value = self.send_request(Method::GET, "/&_fields=authentication", None)?.unwrap_or_default();
        let page = index["authentication"]["application-passwords"]["endpoints"]["authorization"].as_str();
        let mut url = page.and_then(|page| Url::parse(page).ok()).ok_or(OAuthError::invalid_request(
            "This WordPress does not offer Application Passwords to visitors. It needs HTTPS, and no plugin that disables them.",
        ))?;
        // WordPress rejects a name that the user already has a password for.
        let app_name = format!("{app_name} via mcpman ({:08x})", u32::from_le_bytes(generate_random_bytes()));
        // The page's script appends the password to success_url. In the fragment, it reaches no server's log.
        // A denial returns to the same URL, with success=false.
        url.query_pairs_mut().append_pair("app_name", &app_name).append_pair("success_url", &format!("{return_url}#"));
        Ok(url)
    }

    pub(super) fn fetch_account(&self, password: &Password) -> io::Result<Result<Account, Rejection>> {
        self.send_request(Method::GET, "/wp/v2/users/me&context=edit&_fields=id,username,roles", Some(password))
    }

    pub(super) fn allows_account(&self, account: &Account) -> bool {
        account.roles.iter().any(|role| self.settings.roles.contains(role))
    }

    pub(super) fn delete_password(&self, password: &Password) -> io::Result<Result<(), Rejection>> {
        let route = format!("{PASSWORDS_ROUTE}/introspect");
        let entry: PasswordEntry = match self.send_request(Method::GET, &route, Some(password))? {
            Ok(entry) => entry,
            Err(rejection) => return Ok(Err(rejection)),
        };
        // nginx returns 405 for a real DELETE of the home page.
        let route = format!("{PASSWORDS_ROUTE}/{}&_method=DELETE", url_encode(&entry.uuid));
        match self.send_request::<Value>(Method::POST, &route, Some(password))? {
            Ok(response) if response["deleted"] != true => {
                Err(io::Error::other("WordPress did not confirm the deletion"))
            }
            result => Ok(result.map(drop)),
        }
    }

    fn send_request<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        password: Option<&Password>,
    ) -> io::Result<Result<T, Rejection>> {
        let mut headers = HeaderMap::new();
        match password.map(Password::to_credential) {
            Some(Ok(Credential { location: CredentialLocation::Header(name, value), .. })) => {
                _ = headers.insert(name, value)
            }
            // WordPress issues no credential that Basic authentication cannot encode.
            Some(_) => return Ok(Err(Rejection::PasswordDeleted)),
            None => {}
        }
        let send = || {
            let url =
                Url::parse(&format!("{}/?rest_route={route}", self.settings.home.as_str().trim_end_matches('/')))?;
            let response = self.http_client.send_request(method, &url, headers, None)?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return BlockingClient::parse_json(&response).map(Ok);
            }
            let error: Value = serde_json::from_slice(response.body()).unwrap_or_default();
            Ok(Err(match error["code"].as_str() {
                Some("incorrect_password" | "invalid_username" | "invalid_email") => Rejection::PasswordDeleted,
                _ => Rejection::Unexplained,
            }))
        };
        send().map_err(|error: anyhow::Error| io::Error::other(format!("source {}: {error}", self.settings.source)))
    }
}
