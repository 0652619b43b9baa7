//! Caches a host's addresses. ureq resolves on every request, and starts a thread each time.

use std::{
    io,
    net::IpAddr,
    time::{Duration, Instant},
};

use http::Uri;
use parking_lot::Mutex;
use ureq::{
    config::Config,
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::NextTimeout,
    },
};

use super::scope;

/// Serves one host, as its agent does.
#[derive(Debug)]
pub struct CachingResolver {
    /// With the time of the last lookup.
    cached: Mutex<Option<(Instant, ResolvedSocketAddrs)>>,
    ttl: Duration,
    /// Checked on the addresses that are connected to, which prevents SSRF through DNS rebinding.
    is_public_only: bool,
}

impl CachingResolver {
    pub fn new(ttl: Duration, is_public_only: bool) -> Self {
        Self { cached: Mutex::default(), ttl, is_public_only }
    }
}

impl Resolver for CachingResolver {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let stale_addresses = match &mut *self.cached.lock() {
            Some((resolved_at, addresses)) if resolved_at.elapsed() < self.ttl => return Ok(addresses.clone()),
            cached => {
                scope::require_thread()?;
                // Other requests keep using the cached addresses while this one waits for DNS.
                cached.as_mut().map(|(resolved_at, addresses)| {
                    *resolved_at = Instant::now();
                    addresses.clone()
                })
            }
        };
        let Ok(addresses) = DefaultResolver::default().resolve(uri, config, timeout) else {
            return stale_addresses.ok_or(ureq::Error::HostNotFound);
        };
        if self.is_public_only && !addresses.iter().all(|address| is_public(address.ip())) {
            return Err(io::Error::new(io::ErrorKind::NotConnected, "its address is not public").into());
        }
        *self.cached.lock() = Some((Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}

/// Follows IANA's registries of special-purpose addresses.
fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let is_reserved = matches!(
                address.octets(),
                [0 | 127 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18..20, ..]
            );
            !(is_reserved || address.is_private() || address.is_link_local() || address.is_documentation())
        }
        // Global unicast, without the ranges that embed an IPv4 address or are kept for documentation.
        IpAddr::V6(address) => match address.segments() {
            [0x2001, ..0x200 | 0xdb8, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x3fff).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_globally_routable_addresses_are_public() {
        let count_public =
            |addresses: &str| addresses.split(' ').filter(|text| super::is_public(text.parse().unwrap())).count();
        assert_eq!(
            count_public(
                "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 198.19.0.1 255.255.255.255"
            ),
            0
        );
        assert_eq!(
            count_public(":: ::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2001::1 2002:a00:1:: fd00::1 fe80::1 ff02::1"),
            0
        );
        assert_eq!(count_public("11.0.0.1 100.128.0.1 172.32.0.1 2001:200::1 2a00::1"), 5);
    }
}
