//! Prevents server-side request forgery (SSRF). A URL that a server names must use TLS, and a
//! public server may not name a private or loopback address.
//!
//! A name is checked by a DNS look-up before the request. If it then resolves to something else, that
//! host has no certificate for the name.

use std::net::IpAddr;
use std::time::Duration;

use url::{Host, Url};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// How close to the user a host is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NetworkZone {
    Public,
    Private,
    Loopback,
}

impl NetworkZone {
    fn of(address: IpAddr) -> Self {
        let address = address.to_canonical();
        if address.is_loopback() || address.is_unspecified() {
            Self::Loopback
        } else if mecha_egress::restricted(address).is_some() {
            Self::Private
        } else {
            Self::Public
        }
    }

    /// The zone of a server at `url`. Its owner writes its DNS records, so its most distant address
    /// counts, and no record puts it on loopback.
    pub(crate) fn of_server(url: &Url, addresses: &[IpAddr]) -> Self {
        if is_loopback(url) {
            return Self::Loopback;
        }
        addresses.iter().copied().map(Self::of).min().unwrap_or(Self::Public).min(Self::Private)
    }

    /// Whether a server in this zone may name `url`, whose host has these addresses.
    pub(crate) fn allows(self, url: &Url, addresses: &[IpAddr]) -> Result<(), &'static str> {
        if !is_secure(url) {
            return Err("it is not https");
        }
        if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
            return Err("it has a user name or a fragment");
        }
        let is_here = is_loopback(url)
            || url.domain().is_some_and(|name| {
                name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
            });
        let closest = addresses.iter().copied().map(Self::of).max().unwrap_or(Self::Public);
        match if is_here { Self::Loopback } else { closest } {
            zone if zone <= self => Ok(()),
            Self::Loopback => Err("it is on this machine, and the server is not"),
            _ => Err("it is on a private network, and the server is not"),
        }
    }
}

/// Whether `url` uses TLS, or is on loopback.
pub(crate) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The addresses of `url`'s host. A name that only a proxy can resolve has none.
pub(crate) async fn addresses(url: &Url) -> Vec<IpAddr> {
    match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) if url.scheme() == "https" => {
            let found =
                tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((name, 0))).await;
            found.into_iter().flatten().flatten().map(|address| address.ip()).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::NetworkZone::{Loopback, Private, Public};
    use super::*;

    fn parsed(url: &str, addresses: &str) -> (Url, Vec<IpAddr>) {
        (url.parse().unwrap(), addresses.split_whitespace().map(|a| a.parse().unwrap()).collect())
    }

    fn admitted_from(url: &str, addresses: &str) -> Vec<NetworkZone> {
        let (url, addresses) = parsed(url, addresses);
        let zones = [Public, Private, Loopback].into_iter();
        zones.filter(|zone| zone.allows(&url, &addresses).is_ok()).collect()
    }

    #[test]
    fn a_server_cannot_point_closer_to_the_user_than_it_is() {
        for addresses in ["8.8.8.8", "2606:1::1", ""] {
            assert_eq!(admitted_from("https://a.test", addresses), [Public, Private, Loopback]);
        }
        for addresses in ["10.0.0.1", "169.254.0.1", "fd00::1", "8.8.8.8 192.168.0.1"] {
            assert_eq!(admitted_from("https://a.test", addresses), [Private, Loopback]);
        }
        for addresses in ["127.0.0.2", "::1", "::ffff:127.0.0.1", "0.0.0.0", "8.8.8.8 ::"] {
            assert_eq!(admitted_from("https://a.test", addresses), [Loopback]);
        }
        for url in ["https://LOCALHOST", "https://a.localhost.", "http://0x7f.1", "http://[::1]:1"]
        {
            assert_eq!(admitted_from(url, ""), [Loopback], "{url}");
        }
    }

    #[test]
    fn only_https_leaves_the_machine() {
        for url in [
            "http://a.test",
            "http://localhost.a.test",
            "http://10.0.0.1",
            "file:///etc/passwd",
            "javascript:alert(1)",
            "ftp://localhost",
            "https://user@a.test",
            "https://a.test/#part",
        ] {
            assert_eq!(admitted_from(url, "127.0.0.1"), [], "{url}");
        }
    }

    #[test]
    fn a_server_cannot_claim_to_be_close_through_its_dns() {
        let zone = |url, addresses| {
            let (url, addresses) = parsed(url, addresses);
            NetworkZone::of_server(&url, &addresses)
        };
        assert_eq!(zone("https://a.test", "10.0.0.1 8.8.8.8"), Public);
        assert_eq!(zone("https://a.test", ""), Public);
        assert_eq!(zone("https://a.test", "127.0.0.1"), Private);
        assert_eq!(zone("http://localhost:1", ""), Loopback);
    }
}
