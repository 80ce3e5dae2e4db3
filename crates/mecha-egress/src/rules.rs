//! The allowlist.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::RuleError;
use crate::address::{self, LOCALHOST};
use crate::target::{Host, Name, Target};

/// The ports of an entry that names none.
pub(crate) const DEFAULT_PORTS: [u16; 2] = [443, 80];

/// The hosts and ports that a server may reach.
#[derive(Clone, Debug, PartialEq, Eq)]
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
}

impl Rules {
    /// Reads entries of the form `HOST[:PORT]` or `*.DOMAIN[:PORT]`.
    pub fn parse(hosts: &[String]) -> Result<Self, RuleError> {
        let parse = |entry: &String| {
            Rule::parse(entry).map_err(|reason| RuleError::Host {
                entry: entry.rsplit('@').next().unwrap_or_default().to_owned(),
                reason,
            })
        };
        hosts.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// The ports named with `localhost`, `127.0.0.1` or `[::1]`, sorted, each once.
    pub fn forwarded_ports(&self) -> Vec<u16> {
        let forwarded = |rule: &Rule| match &rule.pattern {
            Pattern::Exactly(host) if is_localhost(host) => rule.port,
            _ => None,
        };
        self.0.iter().filter_map(forwarded).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether `target` may be asked for. `localhost` and its two addresses stand for each other.
    pub(crate) fn allows(&self, target: &Target) -> bool {
        let Target { host, port } = target;
        let has = |host| self.has(&host, *port);
        self.has(host, *port)
            || (is_localhost(host) && has(Host::localhost()))
            || (*host == Host::localhost() && LOCALHOST.map(Host::Address).into_iter().any(has))
    }

    /// The kind of `address`, if an allowed host may not lead to it.
    pub(crate) fn restricted(&self, address: IpAddr, port: u16) -> Option<&'static str> {
        let address = address.to_canonical();
        let is_granted = self.has(&Host::Address(address), port)
            || (address.is_loopback() && self.has(&Host::localhost(), port));
        address::restricted(address).filter(|_| !is_granted)
    }

    /// Whether every entry means this machine.
    pub(crate) fn are_all_loopback(&self) -> bool {
        self.0.iter().all(|rule| match &rule.pattern {
            Pattern::Exactly(host) => host.is_loopback(),
            Pattern::Below(domain) => domain.is_within("localhost"),
        })
    }

    fn has(&self, host: &Host, port: u16) -> bool {
        self.0.iter().any(|rule| rule.matches(host, port))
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
        let domain = entry.strip_prefix("*.");
        let text = domain.unwrap_or(entry);
        if text.contains('*') {
            return Err("a wildcard is written *.example.com; --network allows every host");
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
        };
        is_host && self.port.map_or(DEFAULT_PORTS.contains(&port), |allowed| allowed == port)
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
            ("localhost:5", "localhost:5 127.1:5 [::1]:5", "127.0.0.2:5 0:5 a.localhost:5 ::1"),
            ("127.0.0.1:5", "localhost:5 2130706433:5 [::ffff:127.0.0.1]:5", "[::1]:5"),
        ] {
            allowed.split(' ').for_each(|target| assert!(allows(entry, target), "{target}"));
            refused.split(' ').for_each(|target| assert!(!allows(entry, target), "{target}"));
        }
    }

    #[test]
    fn only_localhost_with_a_port_is_forwarded() {
        let line = "LOCALHOST.:9 127.0.0.1:9 [::1]:3 localhost 127.0.0.2:4 a.test:5 *.localhost:6";
        assert_eq!(rules(line).forwarded_ports(), [3, 9]);
    }

    #[test]
    fn a_bad_entry_says_what_to_write() {
        for (entry, words) in [
            ("*", "--network"),
            ("a*.example.com", "*.example.com;"),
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
            for granted in [[10, 0, 0, last], [127, 0, 0, last]] {
                prop_assert_eq!(rules.restricted(granted.into(), port), None);
                prop_assert!(rules.restricted(granted.into(), port + 1).is_some());
            }
            prop_assert!(rules.restricted([10, 0, 0, last + 1].into(), port).is_some());
            prop_assert!(rules.restricted([0, 0, 0, 0].into(), port).is_some());
        }
    }
}
