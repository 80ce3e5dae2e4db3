//! The client's requests that are not answered yet.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, abortable};
use mecha::config::Limits;
use mecha_state::lock;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use crate::protocol::{Result, errors, json};
use crate::sync::next_serial;

/// How many requests may wait, beyond those that one server takes at once.
const MAX_WAITING: usize = 4_096;
/// No further request is taken while the pending ones hold this many bytes.
const MAX_BYTES: usize = 256 << 20;

pub(super) struct PendingRequests {
    pub(super) max: usize,
    table: Mutex<Table>,
    emptied: Notify,
}

#[derive(Default)]
struct Table {
    /// Each one's id and task, by serial number, since some clients give every request the same id.
    open: BTreeMap<u64, (String, AbortHandle)>,
    bytes: usize,
    is_closed: bool,
}

impl PendingRequests {
    pub(super) fn new(limits: &Limits) -> Arc<Self> {
        let max = limits.in_flight.saturating_add(MAX_WAITING);
        Arc::new(Self { max, table: Mutex::default(), emptied: Notify::new() })
    }

    /// Starts `work`, or refuses it. To stop reading instead would also block the cancellations and
    /// replies that let the others end.
    pub(super) fn spawn(
        self: &Arc<Self>,
        id: &RawValue,
        bytes: usize,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Result<AbortHandle> {
        let (work, handle) = abortable(work);
        let serial = self.insert(id, bytes, handle.clone())?;
        let entry = scopeguard::guard(self.clone(), move |all| all.remove(serial, bytes));
        let mut work = Box::pin(work.map(move |_| drop(entry)));
        // It is polled once here, so that the interlock sees calls in the order they came.
        if tokio::task::unconstrained(&mut work).now_or_never().is_none() {
            tokio::spawn(work);
        }
        Ok(handle)
    }

    fn insert(&self, id: &RawValue, bytes: usize, work: AbortHandle) -> Result<u64> {
        let (mut table, serial) = (lock(&self.table), next_serial());
        if table.is_closed {
            return Err(errors::internal("the session has ended. Nothing was sent."));
        }
        if table.open.len() >= self.max || table.bytes >= MAX_BYTES {
            let (max, mib) = (self.max, MAX_BYTES >> 20);
            return Err(errors::internal(&format!(
                "too many requests are in flight: the limit is {max} (in_flight, and {MAX_WAITING} \
                 that wait), or {mib} MiB. Nothing was sent. Try again when some have been answered."
            )));
        }
        table.bytes += bytes;
        table.open.insert(serial, (canonical(id), work));
        Ok(serial)
    }

    fn remove(&self, serial: u64, bytes: usize) {
        let mut table = lock(&self.table);
        table.bytes -= bytes;
        table.open.remove(&serial);
        if table.open.is_empty() {
            self.emptied.notify_waiters();
        }
    }

    /// Drops the request, which cancels it upstream. It gets no reply.
    pub(super) fn cancel(&self, id: &RawValue) {
        let (id, table) = (canonical(id), lock(&self.table));
        table.open.values().filter(|(own, _)| *own == id).for_each(|(_, work)| work.abort());
    }

    /// Cancels all, and takes no more.
    pub(super) fn close(&self) {
        let mut table = lock(&self.table);
        table.is_closed = true;
        table.open.values().for_each(|(_, work)| work.abort());
    }

    /// Waits until none is left. Safe to cancel.
    pub(super) async fn drained(&self) {
        loop {
            let emptied = self.emptied.notified();
            if lock(&self.table).open.is_empty() {
                return;
            }
            emptied.await;
        }
    }
}

/// One spelling for an id, however its characters were escaped.
fn canonical(id: &RawValue) -> String {
    json::string(id).map_or_else(|| id.get().to_owned(), |text| format!("\"{text}"))
}
