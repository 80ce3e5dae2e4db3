//! The allowlist.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::address::{self, INTERNAL, LOCALHOST};
use crate::target::{Host, Name, Target, parse_port};
use crate::{RuleError, machine};

/// The ports of an entry that names none.
pub(crate) const DEFAULT_PORTS: [u16; 2] = [443, 80];

/// The hosts and ports that a server may reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules(Vec<Rule>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Rule {
    pattern: Pattern,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Exactly(Host),
    Below(Name),
    AnyPublic,
}

impl Rules {
    /// Reads entries of the form `HOST[:PORT]`, `*.DOMAIN[:PORT]` or `*[:PORT]`.
    pub fn parse(hosts: &[String]) -> Result<Self, RuleError> {
        let parse = |entry: &String| {
            Rule::parse(entry).map_err(|reason| RuleError::Host {
                entry: entry.rsplit('@').next().unwrap_or_default().to_owned(),
                reason,
            })
        };
        hosts.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// These and `more`.
    pub(crate) fn with(&self, more: Self) -> Self {
        let more = more.0.into_iter().filter(|rule| !self.0.contains(rule));
        Self(self.0.iter().cloned().chain(more).collect())
    }

    /// Every port that an entry allows, sorted, each once.
    pub fn ports(&self) -> Vec<u16> {
        self.0.iter().flat_map(Rule::ports).copied().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// `host` with each port that it is allowed on.
    pub(crate) fn targets(&self, host: &Host) -> Vec<Target> {
        let targets = self.ports().into_iter().map(|port| Target { host: host.clone(), port });
        targets.filter(|target| self.allows(target)).collect()
    }

    /// Whether `target` may be asked for. `localhost` and its two addresses stand for each other.
    pub(crate) fn allows(&self, target: &Target) -> bool {
        let Target { host, port } = target;
        let has = |host| self.has(&host, *port);
        self.has(host, *port)
            || (is_localhost(host) && has(Host::localhost()))
            || (*host == Host::localhost() && LOCALHOST.map(Host::Address).into_iter().any(has))
    }

    /// Whether an entry other than `*` allows `target`.
    pub(crate) fn names(&self, target: &Target) -> bool {
        self.matching(&target.host, target.port).any(|rule| rule.pattern != Pattern::AnyPublic)
    }

    /// The kind of `address`, if the allowed `target` may not lead to it.
    pub(crate) fn restricted(&self, target: &Target, address: IpAddr) -> Option<&'static str> {
        let (address, port) = (address.to_canonical(), target.port);
        if self.names(&Target { host: Host::Address(address), port })
            || (address.is_loopback() && self.has(&Host::localhost(), port))
        {
            return None;
        }
        let is_full =
            |rule: &Rule| matches!(rule.pattern, Pattern::Exactly(_)) && rule.port.is_some();
        match address::restricted(address) {
            Some(kind) if INTERNAL.contains(&kind) => {
                (!self.matching(&target.host, port).any(is_full)).then_some(kind)
            }
            None if !self.names(target) && machine::is_on_link(address) => Some("local network"),
            kind => kind,
        }
    }

    /// Whether every entry means this machine.
    pub(crate) fn are_all_loopback(&self) -> bool {
        self.0.iter().all(|rule| match &rule.pattern {
            Pattern::Exactly(host) => host.is_loopback(),
            Pattern::Below(domain) => domain.is_within("localhost"),
            Pattern::AnyPublic => false,
        })
    }

    fn has(&self, host: &Host, port: u16) -> bool {
        self.matching(host, port).next().is_some()
    }

    fn matching(&self, host: &Host, port: u16) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(move |rule| rule.matches(host, port))
    }
}

fn is_localhost(host: &Host) -> bool {
    match host {
        Host::Name(name) => name.as_str() == "localhost",
        Host::Address(address) => LOCALHOST.contains(address),
    }
}

impl Rule {
    fn parse(entry: &str) -> Result<Self, &'static str> {
        if entry.contains(['/', '@']) {
            return Err("write HOST or HOST:PORT, not a URL or a range");
        }
        if entry == "*" || entry.starts_with("*:") {
            let port = entry.strip_prefix("*:").map(parse_port).transpose()?;
            return Ok(Self { pattern: Pattern::AnyPublic, port });
        }
        let domain = entry.strip_prefix("*.");
        let text = domain.unwrap_or(entry);
        if text.contains('*') {
            return Err("a wildcard is written *.example.com, or * for any public host");
        }
        let (host, port) = Host::parse_with_port(text)?;
        let pattern = match (domain, host) {
            (None, host) => Pattern::Exactly(host),
            (Some(_), Host::Name(domain)) => Pattern::Below(domain),
            (Some(_), Host::Address(_)) => return Err("an address cannot have a wildcard"),
        };
        Ok(Self { pattern, port })
    }

    fn matches(&self, host: &Host, port: u16) -> bool {
        let is_host = match (&self.pattern, host) {
            (Pattern::Exactly(allowed), host) => allowed == host,
            (Pattern::Below(domain), Host::Name(name)) => name.is_below(domain.as_str()),
            (Pattern::Below(_), Host::Address(_)) => false,
            // A name without a dot can only be a local one.
            (Pattern::AnyPublic, Host::Name(name)) => {
                name.as_str().contains('.') && !host.is_loopback()
            }
            (Pattern::AnyPublic, Host::Address(address)) => address::restricted(*address).is_none(),
        };
        is_host && self.ports().contains(&port)
    }

    fn ports(&self) -> &[u16] {
        if self.port.is_some() { self.port.as_slice() } else { &DEFAULT_PORTS }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;

    use super::*;

    pub(crate) fn rules(line: &str) -> Rules {
        Rules::parse(&line.split(' ').map(String::from).collect::<Vec<_>>()).unwrap()
    }

    fn allows(line: &str, target: &str) -> bool {
        rules(line).allows(&Target::parse(target, 443).unwrap())
    }

    #[test]
    fn an_entry_allows_its_host_and_ports_and_no_others() {
        for (entry, allowed, refused) in [
            ("Example.com.", "example.com EXAMPLE.com.:80", "example.com:22 a.example.com"),
            ("example.com", "example.com.", "badexample.com example.com.evil.test"),
            ("example.com:8443", "example.com:8443", "example.com example.com:80"),
            ("*.example.com", "a.example.com a.b.example.com:80", "example.com badexample.com"),
            (
                "*",
                "a.test 1.2.3.4:80 [2606::1]",
                "a.test:22 wiki localhost a.localhost 10.0.0.1 ::1",
            ),
            ("*:22", "a.test:22", "a.test 169.254.169.254:22"),
            ("localhost:5", "localhost:5 127.1:5 [::1]:5", "127.0.0.2:5 0:5 a.localhost:5 ::1"),
            ("127.0.0.1:5", "localhost:5 2130706433:5 [::ffff:127.0.0.1]:5", "[::1]:5"),
        ] {
            allowed.split(' ').for_each(|target| assert!(allows(entry, target), "{target}"));
            refused.split(' ').for_each(|target| assert!(!allows(entry, target), "{target}"));
        }
    }

    #[test]
    fn only_a_full_name_with_a_port_leads_to_an_internal_address() {
        let target = Target::parse("db.corp.test", 443).unwrap();
        let kind = |line, address: &str| rules(line).restricted(&target, address.parse().unwrap());
        for internal in ["10.0.0.1", "100.64.0.1", "fd12::1", "::ffff:192.168.0.1"] {
            assert_eq!(kind("db.corp.test:443", internal), None);
            for line in ["db.corp.test", "*.corp.test:443", "*:443", "* db.corp.test:80 b.test:443"]
            {
                assert!(kind(line, internal).is_some(), "{line} {internal}");
            }
        }
        let never = "127.0.0.1 ::1 0.0.0.0 169.254.169.254 fe80::1 168.63.129.16 100.100.100.200 \
                     192.0.0.192 fd00:ec2::254 fd00:ec2::23 fd20:ce::254 64:ff9b::6464:64c8";
        for address in never.split(' ') {
            assert!(kind("db.corp.test:443 *", address).is_some(), "{address}");
        }
    }

    #[test]
    fn a_bad_entry_says_what_to_write() {
        for (entry, words) in [
            ("*:", "1 to 65535"),
            ("a*.example.com", "*.example.com,"),
            ("*.1.2.3", "an address"),
            ("https://me:hunter2@example.com/", "not a URL"),
            ("example.com:http", "1 to 65535"),
            ("", "ASCII labels"),
        ] {
            let error = Rules::parse(&[entry.to_owned()]).unwrap_err().to_string();
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_wildcard_matches_whole_labels(
            domain in prop::collection::vec("[ab]{1,2}", 1..3),
            name in prop::collection::vec("[ab]{1,2}", 1..4),
        ) {
            let is_below = name.len() > domain.len() && name.ends_with(&domain);
            prop_assert_eq!(allows(&format!("*.{}", domain.join(".")), &name.join(".")), is_below);
        }

        #[test]
        fn a_grant_opens_one_address_on_one_port(last in 0..255u8, port in 1..u16::MAX) {
            let rules = rules(&format!("10.0.0.{last}:{port} localhost:{port}"));
            let kind = |address: [u8; 4], port| {
                rules.restricted(&Target::parse("a.test", port).unwrap(), address.into())
            };
            for granted in [[10, 0, 0, last], [127, 0, 0, last]] {
                prop_assert_eq!(kind(granted, port), None);
                prop_assert!(kind(granted, port + 1).is_some());
            }
            prop_assert!(kind([10, 0, 0, last + 1], port).is_some());
            prop_assert!(kind([0, 0, 0, 0], port).is_some());
        }
    }
}
