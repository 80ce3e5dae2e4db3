//! The client's requests that are not answered yet.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, abortable};
use mecha::config::Limits;
use mecha::mcp::RpcError;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use crate::{lock, refusal, wire};

/// How many requests may wait, beyond those that one server takes at once.
const WAITING: usize = 4_096;
/// No further request is taken while those in flight hold this many bytes.
const MOST_BYTES: usize = 256 << 20;

pub(super) struct Flights {
    table: Mutex<Table>,
    landed: Notify,
    most: usize,
}

#[derive(Default)]
struct Table {
    /// By a number of ours, since some clients give every request the same id.
    open: HashMap<u64, Flight>,
    launched: u64,
    bytes: usize,
    is_closed: bool,
}

struct Flight {
    id: String,
    bytes: usize,
    work: AbortHandle,
}

/// Takes a flight off the table, however it ends.
struct Landing(Arc<Flights>, u64);

impl Flights {
    pub(super) fn new(limits: &Limits) -> Self {
        let most = limits.in_flight.saturating_add(WAITING);
        Self { table: Mutex::default(), landed: Notify::new(), most }
    }

    pub(super) fn most(&self) -> usize {
        self.most
    }

    /// Starts `work`, or refuses it. To stop reading would also shut out the cancellations and
    /// answers that let the others end.
    pub(super) fn launch(
        self: &Arc<Self>,
        id: &RawValue,
        bytes: usize,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Result<AbortHandle, RpcError> {
        let (work, handle) = abortable(work);
        let landing = self.enter(Flight { id: wire::id_key(id), bytes, work: handle.clone() })?;
        let mut work = Box::pin(work.map(move |_| drop(landing)));
        // The first step is taken here, so that the interlock sees calls in the order they came.
        if tokio::task::unconstrained(&mut work).now_or_never().is_none() {
            tokio::spawn(work);
        }
        Ok(handle)
    }

    fn enter(self: &Arc<Self>, flight: Flight) -> Result<Landing, RpcError> {
        let mut table = lock(&self.table);
        if table.is_closed {
            return Err(refusal::internal("the session has ended. Nothing was sent."));
        }
        if table.open.len() >= self.most || table.bytes >= MOST_BYTES {
            return Err(refusal::internal(&format!(
                "too many requests are in flight: the limit is {} (in_flight, and {WAITING} that \
                 wait), or {} MiB. Nothing was sent. Try again when some have been answered.",
                self.most,
                MOST_BYTES >> 20
            )));
        }
        table.launched += 1;
        table.bytes += flight.bytes;
        let number = table.launched;
        table.open.insert(number, flight);
        Ok(Landing(self.clone(), number))
    }

    /// Drops the request, which cancels it upstream. It gets no reply.
    pub(super) fn cancel(&self, id: &RawValue) {
        let (id, table) = (wire::id_key(id), lock(&self.table));
        table.open.values().filter(|flight| flight.id == id).for_each(|flight| flight.work.abort());
    }

    /// Cancels all, and takes no more.
    pub(super) fn close(&self) {
        let mut table = lock(&self.table);
        table.is_closed = true;
        table.open.values().for_each(|flight| flight.work.abort());
    }

    fn is_empty(&self) -> bool {
        lock(&self.table).open.is_empty()
    }

    /// Waits until none is left. Safe to cancel.
    pub(super) async fn land(&self) {
        loop {
            let landed = self.landed.notified();
            if self.is_empty() {
                return;
            }
            landed.await;
        }
    }
}

impl Drop for Landing {
    fn drop(&mut self) {
        let mut table = lock(&self.0.table);
        table.bytes -= table.open.remove(&self.1).map_or(0, |flight| flight.bytes);
        if table.open.is_empty() {
            self.0.landed.notify_waiters();
        }
    }
}
