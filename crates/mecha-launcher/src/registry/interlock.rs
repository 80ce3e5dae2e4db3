//! The interlock: it stops a call that can send data out, once a session has read both private data
//! and untrusted input.
//!
//! A call counts from when it arrives, not from when its result does. So of calls made in parallel,
//! each is judged as if those before it had finished.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use mecha_config::Interlock;
use mecha_mcp::tool::{Capabilities, async_trait};
use mecha_state::lock;
use tokio::sync::Notify;

/// How long a call that can send waits to learn what the calls before it are. One that is still
/// unknown after that has not gone out, so it has brought nothing in.
const ORDER_TIMEOUT: Duration = Duration::from_secs(2);

/// Puts the interlock's question to the user.
#[async_trait]
pub trait Ask: Send + Sync {
    /// Whether the user allows the call. Give `false` also where nobody can be asked.
    async fn approve(&self, question: &str) -> bool;
}

/// One session's history.
#[derive(Default)]
pub(super) struct History {
    taint: Mutex<Taint>,
    /// A call that waits has become known, or has gone.
    changed: Notify,
}

/// A request, as the interlock sees it.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    /// The name of its server or group.
    pub(super) server: &'a str,
    pub(super) name: &'a str,
    pub(super) capabilities: Capabilities,
}

#[derive(Default)]
struct Taint {
    /// By server, the first call with `private_data` that has gone out to it.
    private: BTreeMap<String, String>,
    /// The first call with `untrusted_input` that has gone out.
    untrusted: Option<String>,
    /// Calls that have arrived and not gone out, each with its server, name and capabilities once
    /// known.
    waiting: BTreeMap<u64, Option<(String, String, Capabilities)>>,
    arrivals: u64,
    /// By the server that sends, the servers whose private data the user has allowed it.
    approved: BTreeMap<String, BTreeSet<String>>,
}

/// The calls that armed the interlock.
pub(super) struct Armed {
    private: String,
    untrusted: String,
    /// Whether a server other than the one that would send has given private data.
    pub(super) crosses_servers: bool,
    /// Those servers, apart from the ones that the user has approved for this sender.
    pub(super) unapproved: Vec<String>,
}

impl Armed {
    pub(super) fn describe(&self, tool: &str) -> String {
        let Self { private, untrusted, .. } = self;
        format!(
            "{tool:?} can send data out, and this session has taken in private data (from {private:?}) and untrusted input (from {untrusted:?})"
        )
    }
}

impl Taint {
    fn armed(&self, sequence: u64, call: Call<'_>) -> Option<Armed> {
        call.capabilities.external_send.then_some(())?;
        let earlier = |has: fn(&Capabilities) -> bool| {
            let known = self.waiting.range(..sequence).filter_map(|(_, call)| call.as_ref());
            known.filter(move |(.., can)| has(can)).map(|(server, name, _)| (server, name))
        };
        let untrusted = self.untrusted.as_ref();
        let untrusted = untrusted.or_else(|| Some(earlier(|can| can.untrusted_input).next()?.1))?;
        let private: BTreeMap<_, _> =
            earlier(|can| can.private_data).chain(&self.private).collect();
        let others = || private.iter().filter(|(server, _)| **server != call.server);
        let approved = self.approved.get(call.server);
        let unapproved =
            || others().filter(|(it, _)| approved.is_none_or(|all| !all.contains(**it)));
        Some(Armed {
            private: (*unapproved().chain(&private).next()?.1).clone(),
            untrusted: untrusted.clone(),
            crosses_servers: others().next().is_some(),
            unapproved: unapproved().map(|(server, _)| (*server).clone()).collect(),
        })
    }
}

impl History {
    /// Gives a call its sequence number.
    pub(super) fn arrive(&self) -> Ticket<'_> {
        let mut taint = self.taint();
        taint.arrivals += 1;
        let sequence = taint.arrivals;
        taint.waiting.insert(sequence, None);
        Ticket { history: self, sequence }
    }

    fn taint(&self) -> MutexGuard<'_, Taint> {
        lock(&self.taint)
    }
}

/// A call's entry in the history. One that is dropped before it is committed leaves no trace.
pub(super) struct Ticket<'a> {
    history: &'a History,
    sequence: u64,
}

impl Ticket<'_> {
    /// Says what the call is.
    pub(super) fn declare(&self, Call { server, name, capabilities }: Call<'_>) {
        let known = Some((server.to_owned(), name.to_owned(), capabilities));
        self.history.taint().waiting.insert(self.sequence, known);
        self.history.changed.notify_waiters();
    }

    /// What arms the interlock against this call, if anything does.
    pub(super) async fn armed(&self, call: Call<'_>) -> Option<Armed> {
        let are_known =
            || self.history.taint().waiting.range(..self.sequence).all(|(_, call)| call.is_some());
        if call.capabilities.external_send && !are_known() {
            let wait = async {
                while let changed = self.history.changed.notified()
                    && !are_known()
                {
                    changed.await;
                }
            };
            let _unknown = Box::pin(tokio::time::timeout(ORDER_TIMEOUT, wait)).await;
        }
        self.history.taint().armed(self.sequence, call)
    }

    /// Records that `sender` may have the private data of `sources` for the rest of the session.
    pub(super) fn approve(&self, sender: &str, sources: Vec<String>) {
        self.history.taint().approved.entry(sender.into()).or_default().extend(sources);
    }

    /// Records that the call goes out now, unless the interlock is armed against it and it is not
    /// `cleared`. The check and the record are one step. Returns whether it may go.
    pub(super) fn commit(&self, call: Call<'_>, mode: Interlock, cleared: bool) -> bool {
        let mut taint = self.history.taint();
        // `auto` clears a call only for the servers whose data was there when it was judged.
        let stops =
            |armed: Armed| !cleared || (mode == Interlock::Auto && !armed.unapproved.is_empty());
        if taint.armed(self.sequence, call).is_some_and(stops) {
            return false;
        }
        if call.capabilities.private_data && !taint.private.contains_key(call.server) {
            taint.private.insert(call.server.to_owned(), call.name.to_owned());
        }
        if call.capabilities.untrusted_input {
            taint.untrusted.get_or_insert_with(|| call.name.to_owned());
        }
        self.stop_waiting(taint);
        true
    }

    fn stop_waiting(&self, mut taint: MutexGuard<'_, Taint>) {
        if let Some(None) = taint.waiting.remove(&self.sequence) {
            drop(taint);
            self.history.changed.notify_waiters();
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.stop_waiting(self.history.taint());
    }
}
