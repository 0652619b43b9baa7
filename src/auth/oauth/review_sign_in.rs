//! Signing in with WordPress to review changes. It creates no grant, and its password is deleted at once.

use url::Url;

use super::{
    cleanup::discard_password,
    consent::{PASSWORD_IN_URL, REQUEST_TTL_SECONDS, authorize_account},
    error::OAuthError,
    grants::GrantSubject,
    params::Params,
    wordpress::{Password, Site, WordPressUser},
};
use crate::{
    auth::seal,
    store::{Records, get_unix_time},
};

fn get_seal_purpose(browser_id: &str) -> String {
    format!("review sign-in {browser_id}")
}

impl Site {
    /// WordPress redirects to `callback_url`. `return_path` is passed through to `finish_review_sign_in`.
    pub fn begin_review_sign_in(
        &self,
        callback_url: &str,
        return_path: &str,
        browser_id: &str,
        records: &Records,
    ) -> Result<Url, OAuthError> {
        let request = (get_unix_time() + REQUEST_TTL_SECONDS, return_path);
        let sealed = seal::seal_value(records, &get_seal_purpose(browser_id), &request)?;
        self.build_approval_url("Review of changes", &format!("{callback_url}?request={sealed}"))
    }

    /// Returns the user and the `return_path`.
    pub fn finish_review_sign_in(
        &self,
        params: &Params,
        is_password_in_url: bool,
        browser_id: &str,
        records: &Records,
    ) -> Result<(GrantSubject, String), OAuthError> {
        let secret = params.get("password").ok_or(OAuthError::invalid_request("The sign-in was cancelled."))?;
        let password = Password { login: params.get_required("user_login")?.into(), secret: secret.into() };
        let sign_in = || {
            if is_password_in_url {
                return Err(OAuthError::invalid_request(PASSWORD_IN_URL));
            }
            let request = seal::open_value(records, &get_seal_purpose(browser_id), params.get_required("request")?)?;
            let (_, return_path) = request.filter(|(expires, _): &(u64, _)| get_unix_time() <= *expires).ok_or(
                OAuthError::invalid_request("This sign-in has expired, or began in another browser. Try again."),
            )?;
            let account = authorize_account(self, &password)?;
            let user = WordPressUser::new(self, account.id, account.username, secret, records)?;
            Ok((GrantSubject::WordPress(user), return_path))
        };
        let result = sign_in();
        if let Err(error) = discard_password(self, &password, records) {
            log::warn!("cannot track the Application Password of a sign-in to the review page: {error}");
        }
        result
    }
}
