//! Verifies an access token, and that the subject of its grant is still authorized.

use super::{
    cleanup::end_grant,
    grants::{AccessToken, Grant, GrantSubject, parse_grant_id, update_user},
    issuer::Issuer,
    wordpress::{Password, Rejection, RejectionStreak, Site, WordPressUser},
};
use crate::{
    auth::principal::{AuthMethod, Permissions, Principal},
    auth::{
        error::AuthError,
        tokens::{self, hash_secret},
    },
    journal::CallerOrigin,
    store::{RecordKind, Records, get_unix_time},
};

/// Unexplained rejections end a grant after this many `limits.sign_in_recheck` intervals.
const REJECTION_TIMEOUT_INTERVALS: u64 = 10;
const MAX_REJECTION_TIMEOUT_SECONDS: u64 = 10 * 60;
/// Keeps two short outages, with no request between them, from counting as one long outage.
const MIN_REJECTION_COUNT: u32 = 3;

impl Issuer {
    pub(in crate::auth) fn authenticate_token(&self, secret: &str, records: &Records) -> Result<Principal, AuthError> {
        let (id, hash) = (parse_grant_id(secret), hash_secret(secret));
        let grant = self.find_live_grant(id, records)?.ok_or(AuthError::Unknown)?;
        let token = grant.access.iter().find(|token| token.hash == hash).ok_or(AuthError::Unknown)?;
        acknowledge_rotation(id, &grant, token, records);
        if get_unix_time() >= token.expires {
            return Err(AuthError::Expired);
        }
        self.build_principal(id, &grant, token.write, records)
    }

    /// For a change that the grant requested earlier.
    pub(in crate::auth) fn authenticate_grant(&self, id: &str, records: &Records) -> Result<Principal, AuthError> {
        let grant = self.find_live_grant(id, records)?.ok_or(AuthError::Unknown)?;
        self.build_principal(id, &grant, grant.write, records)
    }

    fn build_principal(
        &self,
        id: &str,
        grant: &Grant,
        may_write: bool,
        records: &Records,
    ) -> Result<Principal, AuthError> {
        let (mut permissions, auth_method) =
            self.verify_subject(id, grant, self.limits.sign_in_recheck.0.as_secs(), records)?;
        permissions.write &= may_write;
        let origin = CallerOrigin::Grant { person: grant.subject.get_person(), client_name: grant.client_name.clone() };
        Ok(Principal {
            id: id.into(),
            name: format!("{}/{id}", grant.subject.get_name()),
            permissions,
            auth_method,
            origin,
        })
    }

    /// Returns the subject's current permissions. A WordPress user is verified again after `max_age_seconds`.
    pub(super) fn verify_subject(
        &self,
        id: &str,
        grant: &Grant,
        max_age_seconds: u64,
        records: &Records,
    ) -> Result<(Permissions, AuthMethod), AuthError> {
        let user = match &grant.subject {
            GrantSubject::Token { hash, .. } => {
                return Ok((tokens::find_token(records, hash)?.get_permissions(), AuthMethod::OAuth));
            }
            GrantSubject::WordPress(user) => user,
        };
        let site = self.get_site(user).ok_or(AuthError::Unknown)?;
        let password = user.open_password(records)?.ok_or(AuthError::Unknown)?;
        let is_due = user.rejections.is_some() || get_unix_time() >= user.last_verified_at + max_age_seconds;
        if is_due && let Some(reason) = self.find_reason_to_end(id, site, user, &password, records)? {
            log::info!("{id}: the grant of {} has ended: {reason}", grant.subject.get_name());
            end_grant(id, Some(self), records)?;
            return Err(AuthError::Unknown);
        }
        let auth_method =
            AuthMethod::SignedIn { source: site.settings.source.clone(), credential: password.to_credential()? };
        Ok((Permissions::new(Some(&site.settings.tools), true), auth_method))
    }

    /// Requests the user's account from WordPress, and stores the result. `Unavailable` if that is inconclusive.
    fn find_reason_to_end(
        &self,
        id: &str,
        site: &Site,
        user: &WordPressUser,
        password: &Password,
        records: &Records,
    ) -> Result<Option<&'static str>, AuthError> {
        // Like a call, each verification occupies an Apache worker while it waits for WordPress.
        let _permit = site.rechecks.try_acquire(self.limits.calls).ok_or(AuthError::Unavailable)?;
        let now = get_unix_time();
        let timeout = self.limits.sign_in_recheck.0.as_secs().max(1).saturating_mul(REJECTION_TIMEOUT_INTERVALS);
        let has_timed_out = |streak: RejectionStreak| {
            streak.count >= MIN_REJECTION_COUNT && now >= streak.since + timeout.min(MAX_REJECTION_TIMEOUT_SECONDS)
        };
        Ok(Some(match site.fetch_account(password)? {
            Ok(account) if account.id != user.id => "its login now belongs to another user",
            Ok(account) if !site.allows_account(&account) => "the user has no role in access.roles",
            Ok(_) => {
                update_user(id, records, |user| (user.last_verified_at, user.rejections) = (now, None))?;
                return Ok(None);
            }
            Err(Rejection::PasswordDeleted) => "its Application Password was deleted",
            Err(Rejection::Unexplained) if user.rejections.is_some_and(has_timed_out) => {
                "WordPress keeps rejecting its Application Password"
            }
            Err(Rejection::Unexplained) => {
                if user.rejections.is_none() {
                    log::warn!("{id}: {}", Rejection::Unexplained);
                }
                update_user(id, records, |user| {
                    let streak = user.rejections.get_or_insert(RejectionStreak { since: now, count: 0 });
                    streak.count = MIN_REJECTION_COUNT.min(streak.count + 1);
                })?;
                return Err(AuthError::Unavailable);
            }
        }))
    }
}

/// Records the first use of a refresh's result. A failure only delays reuse detection, so the request proceeds.
fn acknowledge_rotation(id: &str, grant: &Grant, token: &AccessToken, records: &Records) {
    if !grant.refresh.as_ref().is_some_and(|state| state.is_unacknowledged && state.generation == token.generation) {
        return;
    }
    let result = records.update(RecordKind::Grants, id, |grant| {
        if let Some(Grant { refresh: Some(state), .. }) = grant {
            state.is_unacknowledged &= state.generation != token.generation;
        }
    });
    if let Err(error) = result {
        log::warn!("{id}: cannot record the use of an access token: {error}");
    }
}
