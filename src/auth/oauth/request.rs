//! A validated authorization request, which the browser carries between the steps of a sign-in.
//!
//! It is sealed to a cookie of the browser that began the sign-in. That prevents CSRF, and prevents a link from
//! completing another user's sign-in.

use std::io;

use serde::{Deserialize, Serialize};
use url::Url;

use super::error::OAuthError;
use crate::{
    auth::seal,
    store::{Records, get_unix_time},
};

#[derive(Serialize, Deserialize)]
pub(super) struct AuthorizationRequest {
    /// The hash of the `client_id`.
    pub client: String,
    pub client_name: String,
    /// The host whose metadata document gave `client_name`.
    pub client_host: Option<String>,
    pub redirect: String,
    pub state: Option<String>,
    pub challenge: String,
    pub write: bool,
    pub expires: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Stage {
    AwaitingConsent,
    AwaitingWordPress,
}

impl Stage {
    fn get_seal_purpose(self, browser_id: &str) -> String {
        match self {
            Self::AwaitingConsent => format!("asked {browser_id}"),
            Self::AwaitingWordPress => format!("approved {browser_id}"),
        }
    }
}

impl AuthorizationRequest {
    pub fn seal_request(&self, stage: Stage, browser_id: &str, records: &Records) -> io::Result<String> {
        seal::seal_value(records, &stage.get_seal_purpose(browser_id), self)
    }

    pub fn open_request(sealed: &str, stage: Stage, browser_id: &str, records: &Records) -> Result<Self, OAuthError> {
        match seal::open_value::<Self>(records, &stage.get_seal_purpose(browser_id), sealed)? {
            Some(request) if get_unix_time() <= request.expires => Ok(request),
            Some(_) => Err(OAuthError::invalid_request("This sign-in has expired. Start again from the app.")),
            None => Err(OAuthError::invalid_request(
                "This sign-in began in another browser, or cookies are disabled. Start again from the app.",
            )),
        }
    }

    /// `result` is the `code` or `error` parameter.
    pub fn build_client_redirect(&self, result: (&str, &str), issuer_url: &str) -> Result<Url, OAuthError> {
        let mut url =
            Url::parse(&self.redirect).map_err(|_| OAuthError::invalid_request("The redirect_uri is not a URL."))?;
        let state = self.state.as_deref().map(|state| ("state", state));
        url.query_pairs_mut().extend_pairs([result]).extend_pairs(state).append_pair("iss", issuer_url);
        Ok(url)
    }
}
