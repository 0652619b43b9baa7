//! Refresh token rotation that tolerates concurrent refreshes and lost responses. It has no I/O and no clock.
//!
//! A token is `FAMILY.SECRET`. Its successor is derived from the token and a stored salt, so a repeated request gets
//! the current token although only hashes are stored. Neither the store nor an old token alone reveals a successor.

use serde::{Deserialize, Serialize};

use crate::auth::tokens::{generate_random_text, hash_secret};

/// How long a rotated token is accepted after its successor has been used.
const GRACE_PERIOD_SECONDS: u64 = 5 * 60;
const MAX_RETIRED_TOKENS: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RefreshState {
    /// The hash of `FAMILY`, which distinguishes a reused token from an invented one.
    family: String,
    current: String,
    /// The number of rotations.
    #[serde(default)]
    pub generation: u64,
    /// Set from a rotation until one of its access tokens is used, which proves that the response arrived.
    #[serde(default)]
    pub is_unacknowledged: bool,
    /// The predecessors of `current`, oldest first and without gaps.
    #[serde(default)]
    retired: Vec<RetiredToken>,
}

#[derive(Clone, Serialize, Deserialize)]
struct RetiredToken {
    hash: String,
    salt: String,
    retired_at: u64,
}

impl RetiredToken {
    fn is_in_grace_period(&self, now: u64) -> bool {
        now <= self.retired_at + GRACE_PERIOD_SECONDS
    }

    fn derive_successor(&self, token: &str) -> String {
        format!("{}.{}", parse_family(token), hash_secret(&format!("{} {token}", self.salt)))
    }
}

fn parse_family(token: &str) -> &str {
    token.rsplit_once('.').unwrap_or_default().0
}

impl RefreshState {
    /// Returns the state and its first token.
    pub fn start_family(family: &str) -> (Self, String) {
        let token = format!("{family}.{}", generate_random_text());
        let (family, current) = (hash_secret(family), hash_secret(&token));
        (Self { family, current, generation: 0, is_unacknowledged: false, retired: Vec::new() }, token)
    }

    pub fn is_in_family(&self, token: &str) -> bool {
        hash_secret(parse_family(token)) == self.family
    }

    /// Returns the token that replaces `token`, or `None` if `token` is reused in a way that indicates theft.
    pub fn redeem_token(&mut self, token: &str, now: u64) -> Option<String> {
        let hash = hash_secret(token);
        if hash == self.current {
            return Some(self.rotate_token(token, now));
        }
        let index = self.retired.iter().position(|retired| retired.hash == hash)?;
        if !self.retired[index].is_in_grace_period(now) {
            if !(self.is_unacknowledged && index + 1 == self.retired.len()) {
                return None;
            }
            // The response was lost. The retry may itself be one of several concurrent requests.
            self.retired[index].retired_at = now;
        }
        Some(self.retired[index..].iter().fold(token.to_owned(), |token, retired| retired.derive_successor(&token)))
    }

    fn rotate_token(&mut self, token: &str, now: u64) -> String {
        let expired_count = self.retired.iter().take_while(|retired| !retired.is_in_grace_period(now)).count();
        self.retired.drain(..expired_count.max((self.retired.len() + 1).saturating_sub(MAX_RETIRED_TOKENS)));
        let retired = RetiredToken { hash: self.current.clone(), salt: generate_random_text(), retired_at: now };
        let successor = retired.derive_successor(token);
        self.retired.push(retired);
        (self.current, self.generation, self.is_unacknowledged) = (hash_secret(&successor), self.generation + 1, true);
        successor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AFTER_GRACE: u64 = GRACE_PERIOD_SECONDS + 1;

    #[test]
    fn every_token_in_its_grace_period_yields_the_current_token() {
        let (mut state, first) = RefreshState::start_family("f");
        let second = state.redeem_token(&first, 0).unwrap();
        let third = state.redeem_token(&second, 1).unwrap();
        assert!(first != second && second != third);
        assert_eq!(state.redeem_token(&first, GRACE_PERIOD_SECONDS).as_ref(), Some(&third));
        assert_eq!(state.redeem_token(&second, GRACE_PERIOD_SECONDS), Some(third));
        assert_eq!(state.redeem_token(&first, AFTER_GRACE), None);
    }

    #[test]
    fn a_late_retry_is_accepted_only_while_the_successor_is_unused() {
        let (mut state, first) = RefreshState::start_family("f");
        let second = state.redeem_token(&first, 0);
        assert_eq!(RefreshState { is_unacknowledged: false, ..state.clone() }.redeem_token(&first, AFTER_GRACE), None);
        assert_eq!(state.redeem_token(&first, AFTER_GRACE), second);
        state.is_unacknowledged = false;
        assert_eq!(state.redeem_token(&first, AFTER_GRACE + 1), second);
        assert_eq!(state.redeem_token(&first, 2 * AFTER_GRACE), None);
    }

    #[test]
    fn retired_tokens_are_bounded_in_count_and_age() {
        let (mut state, first) = RefreshState::start_family("f");
        let last = (0..100).fold(first.clone(), |token, _| state.redeem_token(&token, 0).unwrap());
        assert_eq!((state.retired.len(), state.redeem_token(&first, 0)), (MAX_RETIRED_TOKENS, None));
        state.redeem_token(&last, AFTER_GRACE).unwrap();
        assert_eq!(state.retired.len(), 1);
    }
}
