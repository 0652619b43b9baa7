//! What the checks that send a request share.

use std::time::Duration;

use anyhow::{Context, Result};
use url::Url;

use crate::{
    cli::apache::{Apache, VirtualHost},
    config::{
        is_loopback,
        limits::{Limits, PositiveDuration},
    },
};

pub const CHECK_TIMEOUT: PositiveDuration = PositiveDuration(Duration::from_secs(5));

pub fn build_check_limits() -> Limits {
    Limits { timeout: CHECK_TIMEOUT, ..Limits::default() }
}

/// `None` if no Apache on this machine serves `url`, or if this user cannot read its configuration.
pub fn find_local_virtual_host(url: &Url) -> Option<(Apache, VirtualHost)> {
    let apache = (!is_loopback(url)).then(Apache::inspect)?.ok()?;
    let virtual_host = apache.find_virtual_host(url).ok()?;
    Some((apache, virtual_host))
}

pub fn parse_url(text: String) -> Result<Url> {
    text.parse().context("the address is not a URL")
}
