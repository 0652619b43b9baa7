//! Ends grants, and deletes their Application Passwords.
//!
//! A password carries its user's whole role. Its record therefore stays in the store until it is known to be deleted.

use std::io;

use super::{
    grants::{Grant, GrantSubject, update_user},
    issuer::Issuer,
    wordpress::{Password, Rejection, Site, WordPressUser},
};
use crate::{
    auth::{
        error::AuthError,
        tokens::{self, hash_secret},
    },
    store::{RecordKind, Records, get_unix_time},
};

/// Each failed deletion is a failed login in WordPress, so the retry interval grows to this.
const MAX_RETRY_INTERVAL_SECONDS: u64 = 24 * 3600;
/// Anyone can submit a password that cannot be verified, so these records are bounded in count, size and age.
const UNVERIFIED_PREFIX: &str = "unverified-";
const MAX_UNVERIFIED_RECORDS: usize = 16;
const MAX_UNVERIFIED_BYTES: usize = 200;
const UNVERIFIED_TTL_SECONDS: u64 = 24 * 3600;

/// Ends a grant immediately. If its password cannot be deleted now, the record remains for [`sweep_grants`].
pub fn end_grant(id: &str, issuer: Option<&Issuer>, records: &Records) -> io::Result<()> {
    let Some(grant) = invalidate_grant(id, records)? else { return Ok(()) };
    if let Some(user) = grant.get_wordpress_user()
        && let Err(error) = delete_user_password(user, issuer, records)
    {
        let name = grant.subject.get_name();
        log::warn!("{id} has ended, but the Application Password of {name} may still be in WordPress: {error}");
        let now = get_unix_time();
        let age = now.saturating_sub(grant.expires);
        if !(id.starts_with(UNVERIFIED_PREFIX) && age > UNVERIFIED_TTL_SECONDS) {
            return update_user(id, records, |user| {
                user.next_deletion_at = now + MAX_RETRY_INTERVAL_SECONDS.min(age / 4)
            });
        }
    }
    records.remove(RecordKind::Grants, id)
}

fn invalidate_grant(id: &str, records: &Records) -> io::Result<Option<Grant>> {
    records.update(RecordKind::Grants, id, |grant: &mut Option<Grant>| {
        let grant = grant.as_mut()?;
        (grant.expires, grant.refresh, grant.access, grant.code) =
            (grant.expires.min(get_unix_time()), None, Vec::new(), String::new());
        Some(grant.clone())
    })
}

/// Ends the grants that a change of `server.url` or `access.sign_in` has invalidated, so that reverting the change
/// cannot restore them. `previous` is `None` at startup. [`sweep_grants`] deletes their passwords.
pub fn end_outdated_grants(previous: Option<&Issuer>, current: Option<&Issuer>, records: &Records) {
    // A daemon without OAuth may share the store with one that has it.
    if previous.or(current).is_none() {
        return;
    }
    let is_outdated = |grant: &Grant| {
        let is_accepted_by = |issuer: &Issuer| issuer.accepts_grant(grant);
        grant.is_live() && previous.is_none_or(is_accepted_by) && !current.is_some_and(is_accepted_by)
    };
    let result: io::Result<()> = records.list_records::<Grant>(RecordKind::Grants).and_then(|grants| {
        let results = grants.iter().filter(|(_, grant)| is_outdated(grant)).map(|(id, _)| {
            log::info!("{id}: the grant has ended, because server.url or access.sign_in has changed");
            invalidate_grant(id, records).map(drop)
        });
        // A revocation that is not durable fails but takes effect, so one failure must not skip the others.
        results.collect::<Vec<_>>().into_iter().collect()
    });
    if let Err(error) = result {
        log::warn!("cannot end the grants of a previous server.url or access.sign_in: {error}");
    }
}

pub fn sweep_grants(issuer: Option<&Issuer>, records: &Records) -> io::Result<()> {
    for (id, grant) in records.list_records::<Grant>(RecordKind::Grants)? {
        let is_due = match &grant.subject {
            GrantSubject::Token { hash, .. } => {
                !grant.is_live()
                    || matches!(tokens::find_token(records, hash), Err(AuthError::Unknown | AuthError::Expired))
            }
            GrantSubject::WordPress(user) => !grant.is_live() && get_unix_time() >= user.next_deletion_at,
        };
        if is_due {
            end_grant(&id, issuer, records)?;
        }
    }
    Ok(())
}

/// Deletes the password of a failed sign-in, or stores it for [`sweep_grants`] to delete.
pub(super) fn discard_password(site: &Site, password: &Password, records: &Records) -> io::Result<()> {
    let grants = records.list_records::<Grant>(RecordKind::Grants)?;
    // A form that is submitted again must not delete the password of the grant that it created.
    for user in grants.iter().filter_map(|(_, grant)| grant.get_wordpress_user()) {
        if user.open_password(records)?.is_some_and(|stored| stored.secret == password.secret) {
            return Ok(());
        }
    }
    if let Ok(Ok(()) | Err(Rejection::PasswordDeleted)) = site.delete_password(password) {
        return Ok(());
    }
    let unverified_count = grants.iter().filter(|(id, _)| id.starts_with(UNVERIFIED_PREFIX)).count();
    if unverified_count >= MAX_UNVERIFIED_RECORDS || password.login.len() + password.secret.len() > MAX_UNVERIFIED_BYTES
    {
        return Err(io::Error::other(format!(
            "the limit is {MAX_UNVERIFIED_RECORDS} unverified credentials of {MAX_UNVERIFIED_BYTES} bytes each"
        )));
    }
    let user = WordPressUser::new(site, 0, password.login.clone(), &password.secret, records)?;
    let id = format!("{UNVERIFIED_PREFIX}{:.16}", hash_secret(&tokens::generate_random_text()));
    records.create(RecordKind::Grants, &id, &Grant::new_ended(GrantSubject::WordPress(user))).map(drop)
}

/// Succeeds only if the password is known to be deleted.
fn delete_user_password(user: &WordPressUser, issuer: Option<&Issuer>, records: &Records) -> io::Result<()> {
    let site = issuer.and_then(|issuer| issuer.get_site(user));
    let site = site.ok_or_else(|| io::Error::other(format!("{} is not the site of access.sign_in", user.site)))?;
    let password = user.open_password(records)?.ok_or(io::Error::other("it was sealed with another key"))?;
    let mut result = site.delete_password(&password)?;
    // The second attempt excludes an outage that ended just before the other password was tried.
    if result == Err(Rejection::Unexplained) && accepts_other_password(site, user, records)? {
        result = site.delete_password(&password)?.or(Ok(()));
    }
    match result {
        Ok(()) | Err(Rejection::PasswordDeleted) => Ok(()),
        Err(rejection) => Err(io::Error::other(rejection.to_string())),
    }
}

/// Whether the password of another live grant of the same user works. If so, a rejected password no longer exists.
fn accepts_other_password(site: &Site, user: &WordPressUser, records: &Records) -> io::Result<bool> {
    let grants = records.list_records::<Grant>(RecordKind::Grants)?;
    let live_users =
        grants.iter().filter(|(_, grant)| grant.is_live()).filter_map(|(_, grant)| grant.get_wordpress_user());
    let same_user = live_users.filter(|other| other.site == user.site && other.login == user.login);
    let Some(other) = same_user.max_by_key(|other| other.last_verified_at) else { return Ok(false) };
    let Some(password) = other.open_password(records)? else { return Ok(false) };
    Ok(site.fetch_account(&password)?.is_ok())
}
