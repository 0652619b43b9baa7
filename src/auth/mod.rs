//! Authentication of callers, and their rate limits.

mod authority;
mod cache;
mod error;
pub mod jwt;
pub mod oauth;
mod principal;
pub mod rates;
mod restore;
mod reviewer;
pub mod seal;
pub mod tokens;

pub use self::{
    authority::Authority,
    cache::TokenCache,
    error::AuthError,
    principal::{AuthMethod, Permissions, Principal},
    restore::restore_principal,
    reviewer::{Reviewer, ReviewerCredential},
};
