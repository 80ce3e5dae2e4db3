//! Hosts and ports in one spelling, so that what is checked is what is connected to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// A host. Only [`Host::parse`] makes names, so one is safe to print and to put in a header.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    Name(Name),
    /// Never an IPv4-mapped IPv6 address.
    Address(IpAddr),
}

/// Lowercase ASCII labels without a trailing dot, which no resolver takes for an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(String);

impl Name {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is `domain` with one or more whole labels before it.
    pub(crate) fn is_below(&self, domain: &str) -> bool {
        self.0.strip_suffix(domain).is_some_and(|labels| labels.ends_with('.'))
    }

    pub(crate) fn is_within(&self, domain: &str) -> bool {
        self.0 == domain || self.is_below(domain)
    }
}

const NOT_A_HOST: &str = "a host is an IP address or ASCII labels (xn-- for other scripts)";
const NOT_A_PORT: &str = "a port is a number from 1 to 65535";

impl Host {
    pub(crate) fn localhost() -> Self {
        Self::Name(Name("localhost".to_owned()))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = bracketed.unwrap_or(text).parse::<Ipv6Addr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if name.len() > 253 || !name.split('.').all(is_label) {
            return None;
        }
        if name.rsplit('.').next().is_some_and(is_number) {
            return ipv4(&name).map(|address| Self::Address(address.into()));
        }
        Some(Self::Name(Name(name)))
    }

    /// `HOST[:PORT]`. An IPv6 address needs brackets to have a port.
    pub(crate) fn parse_with_port(text: &str) -> Result<(Self, Option<u16>), &'static str> {
        if let Some(host) = Self::parse(text) {
            return Ok((host, None));
        }
        let (host, port) = text.rsplit_once(':').ok_or(NOT_A_HOST)?;
        let is_ambiguous = host.contains(':') && !host.starts_with('[');
        let host = Self::parse(host).filter(|_| !is_ambiguous).ok_or(NOT_A_HOST)?;
        Ok((host, Some(parse_port(port)?)))
    }

    /// Whether it means this machine whatever a resolver says.
    pub(crate) fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name.is_within("localhost"),
            Self::Address(address) => address.is_loopback(),
        }
    }
}

pub(crate) fn parse_port(text: &str) -> Result<u16, &'static str> {
    let digits = Some(text).filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    digits.and_then(|text| text.parse().ok()).filter(|&port| port != 0).ok_or(NOT_A_PORT)
}

fn is_label(label: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    (1..=63).contains(&label.len()) && label.bytes().all(is_legal)
}

fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

/// As `inet_aton` reads it: up to four decimal, octal or hex numbers, the last filling the rest.
fn ipv4(text: &str) -> Option<Ipv4Addr> {
    let number = |part: &str| match part.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let numbers = text.split('.').map(number).collect::<Option<Vec<_>>>()?;
    let (last, leading) = numbers.split_last()?;
    if leading.len() > 3 || *last > u32::MAX >> (8 * leading.len()) {
        return None;
    }
    let mut octets = last.to_be_bytes();
    for (octet, &number) in octets.iter_mut().zip(leading) {
        *octet = u8::try_from(number).ok()?;
    }
    Some(octets.into())
}

/// As in a URL: an IPv6 address has brackets.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name.as_str()),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Where a connection is to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Target {
    pub(crate) fn parse(text: &str, default_port: u16) -> Result<Self, &'static str> {
        let (host, port) = Host::parse_with_port(text)?;
        Ok(Self { host, port: port.unwrap_or(default_port) })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_target_has_one_spelling() {
        for (text, spelling) in [
            ("API.Example.COM.", "api.example.com:443"),
            ("example.com.:0080", "example.com:80"),
            ("1.example", "1.example:443"),
            ("127.1", "127.0.0.1:443"),
            ("0X7F.0.0.01.", "127.0.0.1:443"),
            ("0", "0.0.0.0:443"),
            ("::1", "[::1]:443"),
            ("[0:0::1]:8", "[::1]:8"),
            ("[::FFFF:7f00:1]:8", "127.0.0.1:8"),
        ] {
            assert_eq!(Target::parse(text, 443).unwrap().to_string(), spelling);
        }
    }

    #[test]
    fn what_a_resolver_might_read_differently_is_no_target() {
        let long_label = "a".repeat(64);
        let long_name = "a.".repeat(127) + "a";
        let odd = "|.|a..|.a|a b|a@b|a\\b|a%2eb|é.example|a\0|a:|a:0|a:+1|a:65536|a:1:2|[a]|[::1|\
                   [fe80::1%1]|1.2.3.4.5|256.1|1.2.3.256|4294967296|08|0x|a.1|1.-0.1|[1.2.3.4]";
        for text in odd.split('|').chain([long_label.as_str(), &long_name]) {
            assert!(Target::parse(text, 443).is_err(), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_spelling_of_an_ipv4_address_is_that_address(
            bits: u32,
            radixes in prop::collection::vec(0..3u8, 1..=4),
        ) {
            let spell = |(at, radix): (usize, &u8)| {
                let rest = bits & (u32::MAX >> (8 * at));
                let number = if at + 1 == radixes.len() { rest } else { rest >> (24 - 8 * at) };
                match radix {
                    0 => format!("{number}"),
                    1 => format!("0{number:o}"),
                    _ => format!("0x{number:X}"),
                }
            };
            let text = radixes.iter().enumerate().map(spell).collect::<Vec<_>>().join(".");
            let address = Ipv4Addr::from_bits(bits).into();
            prop_assert_eq!(Host::parse(&text), Some(Host::Address(address)));
        }

        #[test]
        fn a_target_prints_as_plain_text_that_means_the_same(
            text in r"[a-fxF0-9.:\[\]\x1b\n é-]{0,8}",
        ) {
            if let Ok(target) = Target::parse(&text, 443) {
                let printed = target.to_string();
                prop_assert!(printed.bytes().all(|byte| byte.is_ascii_graphic()));
                prop_assert_eq!(Target::parse(&printed, 1), Ok(target));
            }
        }
    }
}
