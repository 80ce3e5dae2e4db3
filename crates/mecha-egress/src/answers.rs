//! The addresses that DNS gave a server, so that a connection to one can be traced to its name.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr};

use crate::target::Host;

/// A server picks the names, so it must not be able to fill memory with them.
const MAX_REMEMBERED: usize = 4096;
/// 198.18.0.0/15, which is reserved for benchmarks and so is no real host's.
const FIRST_PLACEHOLDER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
const PLACEHOLDERS: u32 = 1 << 17;

/// A name, and what it resolved to on the host. That is nothing if it was not resolved.
#[derive(Clone)]
pub(crate) struct Lookup {
    pub(crate) host: Host,
    pub(crate) resolved: Vec<IpAddr>,
}

#[derive(Default)]
pub(crate) struct Answers {
    /// The newest first. A program may keep an address long after the name has moved on.
    given: VecDeque<(IpAddr, Lookup)>,
    last_placeholder: u32,
}

impl Answers {
    pub(crate) fn give(&mut self, address: IpAddr, lookup: Lookup) {
        self.given.retain(|(given, earlier)| *given != address || earlier.host != lookup.host);
        self.given.truncate(MAX_REMEMBERED - 1);
        self.given.push_front((address, lookup));
    }

    /// An address of our own, which stands for this name alone.
    pub(crate) fn give_placeholder(&mut self, lookup: Lookup) -> IpAddr {
        let mut given = self.given.iter();
        let same = given.find(|(address, it)| is_placeholder(*address) && it.host == lookup.host);
        let address = same.map(|(address, _)| *address).unwrap_or_else(|| {
            self.last_placeholder = (self.last_placeholder + 1) % PLACEHOLDERS;
            Ipv4Addr::from_bits(FIRST_PLACEHOLDER.to_bits() + self.last_placeholder).into()
        });
        self.give(address, lookup);
        address
    }

    /// The look-ups that gave `address`, the newest first.
    pub(crate) fn of(&self, address: IpAddr) -> Vec<Lookup> {
        let given = self.given.iter().filter(|(given, _)| *given == address);
        given.map(|(_, lookup)| lookup.clone()).collect()
    }
}

fn is_placeholder(address: IpAddr) -> bool {
    let IpAddr::V4(address) = address else { return false };
    address.to_bits().wrapping_sub(FIRST_PLACEHOLDER.to_bits()) < PLACEHOLDERS
}

#[cfg(test)]
#[test]
fn a_name_keeps_its_placeholder_until_too_many_others_follow() {
    let lookup = |name: &str| Lookup { host: Host::parse(name).unwrap(), resolved: Vec::new() };
    let mut answers = Answers::default();
    let first = answers.give_placeholder(lookup("a.test"));
    assert_eq!(answers.give_placeholder(lookup("a.test")), first);
    for number in 0..MAX_REMEMBERED {
        assert_eq!(answers.of(first).len(), 1);
        assert_ne!(answers.give_placeholder(lookup(&format!("n{number}.test"))), first);
    }
    assert!(answers.of(first).is_empty());
}
