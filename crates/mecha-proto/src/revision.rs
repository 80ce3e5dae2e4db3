//! The revisions of the protocol that mecha speaks.

use std::borrow::Cow;
use std::fmt;

use crate::Fault;

/// A revision of the protocol, named by its date. The set is open, and later ones sort later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(Cow<'static, str>);

/// The revisions that begin with `initialize`, oldest first.
pub const WITH_HANDSHAKE: [Revision; 4] =
    [named("2024-11-05"), named("2025-03-26"), named("2025-06-18"), NEWEST_WITH_HANDSHAKE];

pub(crate) const NEWEST_WITH_HANDSHAKE: Revision = named("2025-11-25");

/// A draft that early servers choose, and the TypeScript SDK accepts. It is never offered.
pub(crate) const DRAFT: Revision = named("2024-10-07");

/// The first revision in which each request stands alone.
pub const V2026_07_28: Revision = named("2026-07-28");

/// The stateless revisions, oldest first.
pub const STATELESS: [Revision; 1] = [V2026_07_28];

const fn named(date: &'static str) -> Revision {
    Revision(Cow::Borrowed(date))
}

/// The revision of this name, if mecha speaks it.
pub fn supported(name: &str) -> Option<Revision> {
    WITH_HANDSHAKE.into_iter().chain(STATELESS).find(|known| known.0 == name)
}

/// The newest stateless revision that mecha shares with a server that supports these.
pub fn choose_stateless(theirs: Vec<String>) -> Result<Revision, Fault> {
    let shared = theirs.iter().filter_map(|name| supported(name));
    shared.filter(Revision::is_stateless).max().ok_or(Fault::NoRevision(theirs))
}

/// Whether a client's handshake, in the form of the parameters of `initialize`, names a stateless one.
pub fn is_stateless(handshake: &crate::Object) -> bool {
    let named = handshake.text("protocolVersion").and_then(|name| supported(&name));
    named.is_some_and(|revision| revision.is_stateless())
}

impl Revision {
    /// Whether it has no handshake, so that each request names its revision and capabilities.
    pub fn is_stateless(&self) -> bool {
        *self >= V2026_07_28
    }

    /// The revision's date, as in `2025-11-25`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
