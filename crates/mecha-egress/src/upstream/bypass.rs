//! `no_proxy`: the targets that do not go through the user's proxy. It grants nothing.

use std::net::IpAddr;

use crate::target::{Host, Target};

#[derive(Default)]
pub(super) struct Bypass(Vec<Entry>);

enum Entry {
    Host(Host, Option<u16>),
    Cidr(IpAddr, u32),
}

impl Bypass {
    /// Programs differ on this variable, so an entry that cannot be read is skipped.
    pub(super) fn parse(list: &str) -> Self {
        Self(list.split([',', ' ']).filter_map(Entry::parse).collect())
    }

    pub(super) fn covers(&self, target: &Target) -> bool {
        self.0.iter().any(|entry| entry.covers(target))
    }
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        if let Some((first, length)) = text.split_once('/') {
            return Some(Self::Cidr(first.parse().ok()?, length.parse().ok()?));
        }
        let (host, port) = Host::parse_with_port(text.trim_start_matches(['*', '.'])).ok()?;
        Some(Self::Host(host, port))
    }

    fn covers(&self, target: &Target) -> bool {
        match (self, &target.host) {
            (Self::Host(_, Some(port)), _) if *port != target.port => false,
            (Self::Host(Host::Name(domain), _), Host::Name(name)) => {
                name.is_within(domain.as_str())
            }
            (Self::Host(listed, _), host) => listed == host,
            (Self::Cidr(IpAddr::V4(first), length), Host::Address(IpAddr::V4(address))) => {
                (first.to_bits() ^ address.to_bits()).leading_zeros() >= *length
            }
            (Self::Cidr(IpAddr::V6(first), length), Host::Address(IpAddr::V6(address))) => {
                (first.to_bits() ^ address.to_bits()).leading_zeros() >= *length
            }
            (Self::Cidr(..), _) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_covers_domains_addresses_and_blocks() {
        let bypass =
            Bypass::parse("A.test, .b.test,*.c.test:8,,<local>,10.0.0.0/8,fd00::/8,1.2.3.4");
        let covers = |target| bypass.covers(&Target::parse(target, 443).unwrap());
        for target in "a.test x.a.test b.test x.c.test:8 10.255.0.1 fd12::1 1.2.3.4".split(' ') {
            assert!(covers(target), "{target}");
        }
        for target in "xa.test x.c.test 11.0.0.1 fc00::1 1.2.3.5".split(' ') {
            assert!(!covers(target), "{target}");
        }
    }
}
