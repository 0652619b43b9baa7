//! The token and revocation endpoints.

use serde_json::{Value, json};

use super::{
    cleanup::end_grant,
    clients::{is_document_url, open_registration},
    error::{ErrorCode, OAuthError},
    grants::{AccessToken, Grant, GrantSubject, generate_secret, parse_grant_id},
    issuer::Issuer,
    params::Params,
    rotation::RefreshState,
};
use crate::{
    auth::{error::AuthError, tokens::hash_secret},
    config::access::{READ_SCOPE, WRITE_SCOPE},
    store::{RecordKind, Records, get_unix_time},
};

/// Each of a client's concurrent calls may refresh, and then use its own access token.
const MAX_ACCESS_TOKENS: usize = 64;
/// This many of the newest are kept after their expiry, so that the error can say "expired".
const MIN_ACCESS_TOKENS: usize = 4;

#[derive(Clone, Copy)]
enum GrantCredential<'a> {
    Code(&'a str),
    RefreshToken(&'a str),
}

fn invalid_grant(message: &'static str) -> OAuthError {
    OAuthError::new(ErrorCode::InvalidGrant, message)
}

impl Grant {
    /// Also true for a credential that has been used.
    fn has_issued(&self, credential: GrantCredential) -> bool {
        match credential {
            GrantCredential::Code(code) => hash_secret(code) == self.code,
            GrantCredential::RefreshToken(token) => {
                self.refresh.as_ref().is_some_and(|state| state.is_in_family(token))
            }
        }
    }

    /// Returns the next refresh token and its generation, or `None` if `credential` must not be used again.
    fn redeem_credential(&mut self, id: &str, credential: GrantCredential, now: u64) -> Option<(String, u64)> {
        match (credential, &mut self.refresh) {
            (GrantCredential::Code(_), None) => {
                let (state, token) = RefreshState::start_family(&generate_secret(id));
                Some((token, self.refresh.insert(state).generation))
            }
            (GrantCredential::RefreshToken(token), Some(state)) => {
                Some((state.redeem_token(token, now)?, state.generation))
            }
            _ => None,
        }
    }

    fn add_access_token(&mut self, token: AccessToken, now: u64) {
        self.access.insert(0, token);
        let unexpired_count = self.access.iter().rposition(|token| now < token.expires).map_or(0, |index| index + 1);
        self.access.truncate(unexpired_count.clamp(MIN_ACCESS_TOKENS, MAX_ACCESS_TOKENS));
    }
}

impl Issuer {
    pub fn exchange_token(&self, params: &Params, records: &Records) -> Result<Value, OAuthError> {
        let credential = match params.get_required("grant_type")? {
            "authorization_code" => GrantCredential::Code(params.get_required("code")?),
            "refresh_token" => GrantCredential::RefreshToken(params.get_required("refresh_token")?),
            _ => {
                return Err(OAuthError::new(
                    ErrorCode::UnsupportedGrantType,
                    "Use authorization_code or refresh_token.",
                ));
            }
        };
        params.check_resources(&self.url)?;
        let (GrantCredential::Code(secret) | GrantCredential::RefreshToken(secret)) = credential;
        let (id, client_id) = (parse_grant_id(secret), params.get_required("client_id")?);
        let grant = self.find_live_grant(id, records)?;
        let Some(grant) = grant.filter(|grant| grant.has_issued(credential) && grant.client == hash_secret(client_id))
        else {
            // After the store is lost, only `invalid_client` makes a client register again.
            if !is_document_url(client_id) {
                open_registration(client_id, records)?;
            }
            return Err(invalid_grant("The code or token is unknown, has expired, or is another client's."));
        };
        if let GrantCredential::Code(_) = credential {
            if hash_secret(params.get_required("code_verifier")?) != grant.challenge {
                return Err(invalid_grant("The code_verifier does not match the code_challenge."));
            }
            if params.get("redirect_uri").is_some_and(|redirect| redirect != grant.redirect) {
                return Err(invalid_grant("The redirect_uri is not the one that the code was sent to."));
            }
        }
        let subject_may_write = match (self.verify_subject(id, &grant, 0, records), &grant.subject) {
            (Ok((permissions, _)), _) => permissions.write,
            // Clients react to a failed refresh by opening the browser. The user is verified when the token is used.
            (Err(AuthError::Unavailable), GrantSubject::WordPress(_)) => true,
            (Err(AuthError::Unavailable), _) => return Err(OAuthError::temporarily_unavailable()),
            (Err(_), _) => return Err(invalid_grant("The token or user of this grant is no longer authorized.")),
        };
        self.issue_tokens(id, credential, grant.write && subject_may_write && !params.is_read_only_scope(), records)
    }

    fn issue_tokens(
        &self,
        id: &str,
        credential: GrantCredential,
        write: bool,
        records: &Records,
    ) -> Result<Value, OAuthError> {
        let (access_token, now) = (generate_secret(id), get_unix_time());
        let ttl = self.limits.access_token_life.0.as_secs().max(1);
        let refresh_token = records.update(RecordKind::Grants, id, |grant: &mut Option<Grant>| {
            let grant = grant.as_mut().filter(|grant| grant.has_issued(credential))?;
            let (refresh_token, generation) = grant.redeem_credential(id, credential, now)?;
            let hash = hash_secret(&access_token);
            grant.add_access_token(AccessToken { hash, write, expires: now + ttl, generation }, now);
            grant.expires = now + self.limits.grant_idle.0.as_secs().max(ttl);
            Some(refresh_token)
        })?;
        let Some(refresh_token) = refresh_token else {
            // Two parties have the credential, and either may be the attacker.
            log::warn!("{id}: a code or refresh token was reused, so the grant has ended");
            end_grant(id, Some(self), records)?;
            return Err(invalid_grant(
                "The code or token has been used before, so the grant has ended. Sign in again.",
            ));
        };
        Ok(json!({
            "access_token": access_token,
            "token_type": "Bearer",
            "expires_in": ttl,
            "refresh_token": refresh_token,
            "scope": if write { format!("{READ_SCOPE} {WRITE_SCOPE}") } else { READ_SCOPE.into() },
        }))
    }

    /// Either kind of token ends the whole grant. An unknown token is not an error (RFC 7009).
    pub fn revoke_token(&self, params: &Params, records: &Records) -> Result<Value, OAuthError> {
        let token = params.get_required("token")?;
        let (id, hash) = (parse_grant_id(token), hash_secret(token));
        let has_issued_token = |grant: Grant| {
            grant.has_issued(GrantCredential::RefreshToken(token))
                || grant.access.iter().any(|access| access.hash == hash)
        };
        if self.find_live_grant(id, records)?.is_some_and(has_issued_token) {
            log::info!("{id}: revoked by its client");
            end_grant(id, Some(self), records)?;
        }
        records.sync_revocations()?;
        Ok(json!({}))
    }
}
