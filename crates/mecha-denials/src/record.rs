//! What a launch is known to have been refused, and when.

use std::collections::{HashSet, VecDeque};

use mecha_egress::Refusal;

/// A server chooses what it is refused, so it must not be able to fill memory or the history.
const MAX_HOSTS: usize = 64;
const MAX_ANNOUNCED: usize = 256;

/// A point in a launch, by how many refusals came before it. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub(crate) u64);

#[derive(Default)]
pub(crate) struct Record {
    /// The newest first, each with when it was last refused.
    pub(crate) hosts: VecDeque<(Moment, Refusal)>,
    /// The seccomp supervisor reports each once, and only so many.
    pub(crate) paths: Vec<(Moment, mecha_rules::Denial)>,
    /// The last host that the user allowed when asked.
    pub(crate) allowed: Option<(Moment, String)>,
    announced: HashSet<String>,
}

impl Record {
    /// A connection says more than the look-up before it, since it has a port.
    pub(crate) fn add_host(&mut self, now: Moment, refusal: &Refusal) {
        let same_host = |it: &Refusal| it.host() == refusal.host();
        let is_replaced = |it: &Refusal| same_host(it) && [0, refusal.port()].contains(&it.port());
        self.hosts.retain(|(_, it)| !is_replaced(it));
        self.hosts.truncate(MAX_HOSTS - 1);
        self.hosts.push_front((now, refusal.clone()));
    }

    pub(crate) fn allow(&mut self, now: Moment, refusal: &Refusal) {
        self.hosts.retain(|(_, it)| it.host() != refusal.host());
        self.allowed = Some((now, refusal.host()));
    }

    /// Whether `what` has had no event yet, and there is room for one.
    pub(crate) fn is_unannounced(&self, what: &str) -> bool {
        self.announced.len() < MAX_ANNOUNCED && !self.announced.contains(what)
    }

    /// The same, and notes that it now has.
    pub(crate) fn announce(&mut self, what: &str) -> bool {
        self.is_unannounced(what) && self.announced.insert(what.to_owned())
    }
}
