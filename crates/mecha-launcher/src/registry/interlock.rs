//! The interlock: private data, then untrusted input, then a way out.
//!
//! A call counts from when it arrives, not from when its result does. So of calls made in parallel,
//! each is judged as if those before it had finished.

use std::collections::BTreeMap;
use std::time::Duration;

use mecha_mcp::tool::{Capabilities, async_trait};
use tokio::sync::watch;

/// How long a call that can send waits to learn what the calls before it are. One that is still
/// unknown after that has not gone out, so it has brought nothing in.
const PATIENCE: Duration = Duration::from_secs(2);

/// Puts the interlock's question to the user.
#[async_trait]
pub trait Ask: Send + Sync {
    /// Whether the user allows the call. Give `false` also where nobody can be asked.
    async fn approve(&self, question: &str) -> bool;
}

/// One session's history.
#[derive(Default)]
pub(super) struct History(watch::Sender<Taken>);

#[derive(Default)]
struct Taken {
    /// The first call that has gone out with each capability.
    private: Option<String>,
    untrusted: Option<String>,
    /// Calls that have arrived and not gone out, each with its name and capabilities once known.
    waiting: BTreeMap<u64, Option<(String, Capabilities)>>,
    arrivals: u64,
}

/// The calls that armed the interlock.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Armed {
    private: String,
    untrusted: String,
}

impl Armed {
    pub(super) fn describe(&self, tool: &str) -> String {
        let Self { private, untrusted } = self;
        format!(
            "{tool:?} can send data out, and this session has taken in private data (from {private:?}) and untrusted input (from {untrusted:?})"
        )
    }
}

impl Taken {
    fn armed(&self, place: u64, capabilities: Capabilities) -> Option<Armed> {
        let first = |gone_out: &Option<String>, has: fn(&Capabilities) -> bool| {
            let mut earlier = self.waiting.range(..place).filter_map(|(_, call)| call.as_ref());
            gone_out.clone().or_else(|| {
                earlier.find(|(_, capabilities)| has(capabilities)).map(|(name, _)| name.clone())
            })
        };
        capabilities.external_send.then_some(())?;
        Some(Armed {
            private: first(&self.private, |can| can.private_data)?,
            untrusted: first(&self.untrusted, |can| can.untrusted_input)?,
        })
    }
}

impl History {
    /// Takes a call's place in the order of arrival.
    pub(super) fn arrive(&self) -> Ticket<'_> {
        let mut place = 0;
        self.0.send_modify(|taken| {
            taken.arrivals += 1;
            place = taken.arrivals;
            taken.waiting.insert(place, None);
        });
        Ticket { history: &self.0, place }
    }
}

/// A call's place. One that is dropped before it is committed leaves no trace.
pub(super) struct Ticket<'a> {
    history: &'a watch::Sender<Taken>,
    place: u64,
}

impl Ticket<'_> {
    /// Says what the call is.
    pub(super) fn declare(&self, name: &str, capabilities: Capabilities) {
        self.history.send_modify(|taken| {
            _ = taken.waiting.insert(self.place, Some((name.to_owned(), capabilities)))
        });
    }

    /// What arms the interlock against this call, if anything does.
    pub(super) async fn armed(&self, capabilities: Capabilities) -> Option<Armed> {
        let known =
            |taken: &Taken| taken.waiting.range(..self.place).all(|(_, call)| call.is_some());
        if capabilities.external_send && !known(&self.history.borrow()) {
            let mut history = self.history.subscribe();
            let _unknown = tokio::time::timeout(PATIENCE, history.wait_for(known)).await.is_err();
        }
        self.history.borrow().armed(self.place, capabilities)
    }

    /// Records that the call goes out now, unless the interlock is armed against it and it is not
    /// `cleared`. The check and the record are one step. Returns whether it may go.
    pub(super) fn commit(&self, name: &str, capabilities: Capabilities, cleared: bool) -> bool {
        self.history.send_if_modified(|taken| {
            if !cleared && taken.armed(self.place, capabilities).is_some() {
                return false;
            }
            for (first, has) in [
                (&mut taken.private, capabilities.private_data),
                (&mut taken.untrusted, capabilities.untrusted_input),
            ] {
                if has {
                    first.get_or_insert_with(|| name.to_owned());
                }
            }
            taken.waiting.remove(&self.place);
            true
        })
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.history.send_if_modified(|taken| taken.waiting.remove(&self.place).is_some());
    }
}
