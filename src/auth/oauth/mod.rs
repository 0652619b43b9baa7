//! The built-in authorization server, without its HTTP layer. Every method blocks.
//!
//! A registration is sealed into its `client_id`, and an authorization request into the consent page. Unauthenticated
//! clients therefore cannot fill the store or evict a grant.

pub mod cleanup;
mod client_documents;
mod clients;
mod consent;
mod error;
mod exchange;
pub mod grants;
mod issuer;
mod params;
mod request;
mod review_sign_in;
mod rotation;
mod verification;
mod wordpress;

pub use self::{
    consent::{ClientRedirect, ConsentOutcome, ConsentPage},
    error::{ErrorCode, OAuthError},
    issuer::Issuer,
    params::Params,
    wordpress::Site,
};
