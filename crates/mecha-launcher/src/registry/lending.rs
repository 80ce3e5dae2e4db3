//! Lending a running server to callers. While its supervisor has nothing to decide, they help
//! themselves, which saves each call three turns of that task.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mecha_mcp::Epoch;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::offer::Offer;
use super::slot::{Answer, Want};
use crate::mcp::McpClient;

/// One run of a server, as those who borrow it see it.
pub(super) struct Lent {
    /// The server's name in the config, and its label.
    pub(super) name: String,
    pub(super) label: String,
    pub(super) client: McpClient,
    tally: Mutex<Tally>,
    /// The last lease has come back.
    pub(super) returned: Notify,
}

#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub(super) leases_out: usize,
    pub(super) last_return: Instant,
    /// Whether the server has given a result, which ends a run of failures.
    pub(super) has_served: bool,
}

/// Leave to use a running server whose tools were checked. While one is out, the server is not idle.
pub(super) struct Lease {
    pub(super) of: Arc<Lent>,
    pub(super) checked: Epoch,
    /// Whether the server gave a result.
    pub(super) served: bool,
}

/// What a caller gets of a server whose tools were found to be `offer` in the epoch `checked`.
#[derive(Clone)]
pub(super) struct Terms {
    pub(super) lent: Arc<Lent>,
    pub(super) offer: Arc<Offer>,
    pub(super) checked: Epoch,
}

/// Where a supervisor leaves its terms while it waits.
pub(super) struct Desk {
    state: Mutex<DeskState>,
    shut_down: watch::Receiver<bool>,
}

#[derive(Default)]
struct DeskState {
    terms: Option<Terms>,
    /// Callers who have asked the supervisor and have not yet gone on. Nobody may overtake them.
    queued: usize,
}

/// The desk is open until this is dropped, at the latest.
pub(super) struct Open<'a>(&'a Desk);

/// A place in the queue for the supervisor.
pub(super) struct Queued(Arc<Desk>);

impl Lent {
    pub(super) fn new(name: &str, label: &str, client: &McpClient) -> Arc<Self> {
        let tally = Tally { leases_out: 0, last_return: Instant::now(), has_served: false };
        Arc::new(Self {
            name: name.to_owned(),
            label: label.to_owned(),
            client: client.clone(),
            tally: Mutex::new(tally),
            returned: Notify::new(),
        })
    }

    pub(super) fn tally(&self) -> Tally {
        *lock(&self.tally)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut tally = lock(&self.of.tally);
        tally.leases_out -= 1;
        tally.has_served |= self.served;
        if tally.leases_out == 0 {
            tally.last_return = Instant::now();
            self.of.returned.notify_one();
        }
    }
}

impl Terms {
    pub(super) fn answer(&self, want: Want) -> Answer {
        let lease = (want != Want::Offer).then(|| {
            lock(&self.lent.tally).leases_out += 1;
            Lease { of: self.lent.clone(), checked: self.checked, served: false }
        });
        Answer { offer: self.offer.clone(), lease }
    }

    /// The supervisor may not have heard yet of what ends them.
    fn still_hold(&self, want: Want) -> bool {
        let client = &self.lent.client;
        client.inner().epoch() == self.checked
            && !client.inner().has_ended()
            && (want == Want::Offer || client.bound_paths().are_current())
    }
}

impl Desk {
    pub(super) fn new(shut_down: watch::Receiver<bool>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), shut_down })
    }

    /// Opens if the supervisor `has_no_commands`, which cannot change while that is asked.
    pub(super) fn open(&self, terms: &Terms, has_no_commands: impl FnOnce() -> bool) -> Open<'_> {
        let mut state = lock(&self.state);
        state.terms = has_no_commands().then(|| terms.clone());
        Open(self)
    }

    /// Shuts, so that no later caller overtakes the command that `send` gives the supervisor.
    pub(super) fn shut_for(&self, send: impl FnOnce()) {
        let mut state = lock(&self.state);
        state.terms = None;
        send();
    }

    /// What the supervisor would answer, or else a place in the queue for it.
    pub(super) fn serve(self: &Arc<Self>, want: Want) -> Result<Answer, Queued> {
        let mut state = lock(&self.state);
        if let DeskState { terms: Some(terms), queued: 0 } = &*state
            && matches!(want, Want::Offer | Want::Lease)
            && terms.still_hold(want)
            && !*self.shut_down.borrow()
        {
            return Ok(terms.answer(want));
        }
        state.queued += 1;
        Err(Queued(self.clone()))
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).terms = None;
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        lock(&self.0.state).queued -= 1;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
