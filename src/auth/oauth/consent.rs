//! The authorization endpoint: from a client's request, through consent and sign-in, to a code.

use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    cleanup::discard_password,
    error::{ErrorCode, OAuthError},
    grants::{self, Grant, GrantSubject},
    issuer::Issuer,
    params::Params,
    request::{AuthorizationRequest, Stage},
    wordpress::{Account, Password, Site, WordPressUser},
};
use crate::{
    auth::{
        error::AuthError,
        seal,
        tokens::{self, RANDOM_TEXT_LENGTH, hash_secret},
    },
    config::is_loopback,
    store::{RecordKind, Records, get_unix_time},
};

/// Long enough for a user to look up a password.
pub(super) const REQUEST_TTL_SECONDS: u64 = 15 * 60;
const MAX_STATE_BYTES: usize = 2000;
const ACCESS_DENIED: (&str, &str) = ("error", "access_denied");
pub(super) const PASSWORD_IN_URL: &str = "WordPress put the new password into the URL, which servers log, so it is not used. \
    Turn JavaScript on, and start again.";
const ALREADY_USED: &str = "This sign-in has been used already. If the app is not connected, start again from the app.";

/// The template variables of the consent page.
#[derive(Serialize)]
pub struct ConsentPage {
    client_name: String,
    client_host: Option<String>,
    redirect_target: String,
    is_local_redirect: bool,
    offers_write: bool,
    is_write_checked: bool,
    has_wordpress: bool,
    request: String,
    pub error_message: Option<&'static str>,
}

pub struct ClientRedirect {
    pub url: Url,
    /// Set if the redirect carries the code of a grant that may write.
    pub writing_grant_id: Option<String>,
}

impl From<Url> for ClientRedirect {
    fn from(url: Url) -> Self {
        Self { url, writing_grant_id: None }
    }
}

pub enum ConsentOutcome {
    Redirect(ClientRedirect),
    Retry(ConsentPage),
}

/// Records which grant an authorization request was used for.
#[derive(Serialize, Deserialize)]
struct RequestClaim {
    #[serde(default)]
    grant: String,
}

impl Issuer {
    /// Errors are shown to the user and never redirected, since anyone can register a redirect URI.
    pub fn begin_consent(
        &self,
        params: &Params,
        has_write_tools: bool,
        browser_id: &str,
        records: &Records,
    ) -> Result<ConsentPage, OAuthError> {
        let challenge = params.get("code_challenge").filter(|challenge| challenge.len() == RANDOM_TEXT_LENGTH);
        let (Some("code"), Some("S256"), Some(challenge)) =
            (params.get("response_type"), params.get("code_challenge_method"), challenge)
        else {
            return Err(OAuthError::invalid_request(
                "The app must request response_type=code, with a PKCE code_challenge of method S256.",
            ));
        };
        if params.get("state").is_some_and(|state| state.len() > MAX_STATE_BYTES) {
            return Err(OAuthError::invalid_request(format!(
                "The app's state is longer than {MAX_STATE_BYTES} bytes."
            )));
        }
        params.check_resources(&self.url)?;
        let client_id = params.get_required("client_id")?;
        let (client, redirect) = self.resolve_client(client_id, params.get("redirect_uri"), records)?;
        let request = AuthorizationRequest {
            client: hash_secret(client_id),
            client_name: client.name,
            client_host: client.document_host,
            redirect,
            state: params.get("state").map(str::to_owned),
            challenge: challenge.into(),
            write: has_write_tools && !params.is_read_only_scope(),
            expires: get_unix_time() + REQUEST_TTL_SECONDS,
        };
        let sealed = request.seal_request(Stage::AwaitingConsent, browser_id, records)?;
        Ok(self.build_consent_page(request, &sealed))
    }

    pub fn submit_consent(
        &self,
        form: &Params,
        browser_id: &str,
        records: &Records,
    ) -> Result<ConsentOutcome, OAuthError> {
        let sealed = form.get_required("request")?;
        let mut request = AuthorizationRequest::open_request(sealed, Stage::AwaitingConsent, browser_id, records)?;
        let is_write_checked = request.write && form.get("write").is_some();
        let url = match (form.get("action"), &self.site) {
            (Some("deny"), _) => request.build_client_redirect(ACCESS_DENIED, &self.url)?.into(),
            (Some("wordpress"), Some(site)) => {
                request.write = is_write_checked;
                let approved = request.seal_request(Stage::AwaitingWordPress, browser_id, records)?;
                site.build_approval_url(
                    &request.client_name,
                    &format!("{}/oauth/wordpress?request={approved}", self.url),
                )?
                .into()
            }
            _ => {
                let secret = form.get("token").unwrap_or_default().trim();
                let hash = hash_secret(secret);
                let token = match tokens::find_token(records, &hash) {
                    Ok(token) if !token.approve => token,
                    Err(AuthError::Unavailable) => return Err(OAuthError::temporarily_unavailable()),
                    result => {
                        let error_message = Some(match result {
                            Ok(_) => "That token only reviews changes, so it cannot connect an app.",
                            Err(_) => "That token is unknown, revoked or expired.",
                        });
                        let page = self.build_consent_page(request, sealed);
                        return Ok(ConsentOutcome::Retry(ConsentPage { error_message, is_write_checked, ..page }));
                    }
                };
                request.write = is_write_checked && token.write;
                self.issue_code(&request, sealed, GrantSubject::Token { name: token.name, hash }, secret, records)?
            }
        };
        Ok(ConsentOutcome::Redirect(url))
    }

    /// Handles the return from WordPress. A password that does not become part of a grant is deleted there.
    pub fn finish_wordpress_sign_in(
        &self,
        params: &Params,
        is_password_in_url: bool,
        browser_id: &str,
        records: &Records,
    ) -> Result<ClientRedirect, OAuthError> {
        let site = self.site.as_ref().ok_or(OAuthError::invalid_request("Sign-in with WordPress is disabled."))?;
        let sealed = params.get_required("request")?;
        let request = AuthorizationRequest::open_request(sealed, Stage::AwaitingWordPress, browser_id, records);
        let Some(secret) = params.get("password") else {
            return request?.build_client_redirect(ACCESS_DENIED, &self.url).map(Into::into);
        };
        let password = Password { login: params.get_required("user_login")?.into(), secret: secret.into() };
        let sign_in = || {
            if is_password_in_url {
                return Err(OAuthError::invalid_request(PASSWORD_IN_URL));
            }
            let (request, account) = (request?, authorize_account(site, &password)?);
            // The browser could send an email address as the login, which `token revoke wordpress:LOGIN` would miss.
            let user = WordPressUser::new(site, account.id, account.username, secret, records)?;
            self.issue_code(&request, sealed, GrantSubject::WordPress(user), secret, records)
        };
        sign_in().inspect_err(|_| {
            if let Err(error) = discard_password(site, &password, records) {
                log::warn!("cannot track the Application Password of a failed sign-in: {error}");
            }
        })
    }

    /// Idempotent until the code is redeemed: a form that is submitted twice yields one grant and the same code.
    fn issue_code(
        &self,
        request: &AuthorizationRequest,
        sealed: &str,
        subject: GrantSubject,
        subject_secret: &str,
        records: &Records,
    ) -> Result<ClientRedirect, OAuthError> {
        let (id, code) = grants::derive_id_and_code(&subject, &format!("{sealed} {} {subject_secret}", request.write));
        if grants::is_at_limit(&subject, &id, self.limits.grants, records)? {
            return Err(OAuthError::invalid_request(
                "You have too many connections. The server's operator can end some with `mcpman token revoke`.",
            ));
        }
        let claim_name = seal::get_usage_record_name(sealed, request.expires);
        let is_claimed = records.update(RecordKind::Ephemeral, &claim_name, |claim| {
            claim.get_or_insert_with(|| RequestClaim { grant: id.clone() }).grant == id
        })?;
        let grant = Grant::new(request, subject, &self.url, &code);
        if is_claimed && records.create(RecordKind::Grants, &id, &grant)? {
            log::info!("{id}: {} authorized {:?}", grant.subject.get_name(), grant.client_name);
        } else if self.find_live_grant(&id, records)?.is_none_or(|grant| grant.refresh.is_some()) {
            return Err(OAuthError::invalid_request(ALREADY_USED));
        }
        let url = request.build_client_redirect(("code", &code), &self.url)?;
        Ok(ClientRedirect { url, writing_grant_id: request.write.then_some(id) })
    }

    fn build_consent_page(&self, request: AuthorizationRequest, sealed: &str) -> ConsentPage {
        let redirect = Url::parse(&request.redirect).ok();
        let web_host = redirect.as_ref().filter(|url| matches!(url.scheme(), "http" | "https")).and_then(Url::host_str);
        ConsentPage {
            redirect_target: web_host.unwrap_or(&request.redirect).into(),
            is_local_redirect: web_host.is_none() || redirect.as_ref().is_some_and(is_loopback),
            client_name: request.client_name,
            client_host: request.client_host,
            offers_write: request.write,
            is_write_checked: false,
            has_wordpress: self.site.is_some(),
            request: sealed.into(),
            error_message: None,
        }
    }
}

pub(super) fn authorize_account(site: &Site, password: &Password) -> Result<Account, OAuthError> {
    let account = site.fetch_account(password)?.map_err(|_| {
        OAuthError::invalid_request(
            "WordPress did not accept the new password. Its web server may be dropping the Authorization header.",
        )
    })?;
    if site.allows_account(&account) {
        return Ok(account);
    }
    let Account { username, roles, .. } = account;
    log::warn!(
        "rejected the sign-in of {username:?}: none of the roles {roles:?} is in access.roles = {:?}",
        site.settings.roles
    );
    let message = format!(
        "Your role on this site ({}) is not allowed to connect apps. The server's operator can add it to access.roles.",
        if roles.is_empty() { "none".into() } else { roles.join(", ") }
    );
    Err(OAuthError::new(ErrorCode::AccessDenied, message))
}
