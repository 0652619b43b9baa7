//! Authenticates the caller of a stored change again, without its credential.

use super::{
    authority::Authority,
    error::AuthError,
    principal::{AuthMethod, Permissions, Principal},
    tokens,
};
use crate::{
    journal::{Caller, CallerOrigin},
    store::Records,
};

/// Returns the caller with its current permissions. Blocks.
pub fn restore_principal(
    Caller { id, name, origin }: &Caller,
    records: &Records,
    authority: Option<&Authority>,
) -> Result<Principal, AuthError> {
    match (origin, authority) {
        (CallerOrigin::Owner, _) => Ok(Principal::new_owner()),
        (CallerOrigin::Token { hash }, _) => Ok(tokens::find_token(records, hash)?.to_principal(hash)),
        (CallerOrigin::Grant { .. }, Some(Authority::BuiltIn(issuer))) => issuer.authenticate_grant(id, records),
        // The provider cannot be asked about a token, so it is enough that it is still trusted.
        (CallerOrigin::External { issuer }, Some(Authority::External(provider)))
            if provider.settings.issuer == *issuer =>
        {
            Ok(Principal {
                id: id.as_str().into(),
                name: name.clone(),
                permissions: Permissions::new(None, true),
                auth_method: AuthMethod::OAuth,
                origin: origin.clone(),
            })
        }
        _ => Err(AuthError::Unknown),
    }
}
