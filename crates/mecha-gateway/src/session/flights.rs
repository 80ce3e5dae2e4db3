//! The client's requests that are not answered yet.

use std::collections::HashMap;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mecha::config::Limits;
use mecha::mcp::RpcError;
use serde_json::value::RawValue;
use tokio::task::{self, AbortHandle, JoinError, JoinSet};

use crate::{refusal, wire};

/// How many requests may wait, beyond those that one server takes at once.
const WAITING: usize = 4_096;
/// No further request is taken while those in flight hold this many bytes.
const MOST_BYTES: usize = 256 << 20;

pub(super) struct Flights {
    tasks: JoinSet<()>,
    /// By task, since some clients give every request the same id.
    open: HashMap<task::Id, Flight>,
    bytes: usize,
    most: usize,
}

struct Flight {
    id: String,
    bytes: usize,
    task: AbortHandle,
}

impl Flights {
    pub(super) fn new(limits: &Limits) -> Self {
        let most = limits.in_flight.saturating_add(WAITING);
        Self { tasks: JoinSet::new(), open: HashMap::new(), bytes: 0, most }
    }

    pub(super) fn most(&self) -> usize {
        self.most
    }

    /// Starts `work`, or refuses it. To stop reading would also shut out the cancellations and
    /// answers that let the others end.
    pub(super) fn launch(
        &mut self,
        id: &RawValue,
        bytes: usize,
        mut work: BoxFuture<'static, ()>,
    ) -> Result<(), RpcError> {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.forget(ended);
        }
        if self.open.len() >= self.most || self.bytes >= MOST_BYTES {
            return Err(refusal::internal(&format!(
                "too many requests are in flight: the limit is {} (in_flight, and {WAITING} that \
                 wait), or {} MiB. Nothing was sent. Try again when some have been answered.",
                self.most,
                MOST_BYTES >> 20
            )));
        }
        // The first step is taken here, so that the interlock sees calls in the order they came.
        if task::unconstrained(&mut work).now_or_never().is_none() {
            let task = self.tasks.spawn(work);
            self.bytes += bytes;
            self.open.insert(task.id(), Flight { id: wire::id_key(id), bytes, task });
        }
        Ok(())
    }

    /// Drops the request, which cancels it upstream. It gets no reply.
    pub(super) fn cancel(&self, id: &RawValue) {
        let id = wire::id_key(id);
        self.open.values().filter(|flight| flight.id == id).for_each(|flight| flight.task.abort());
    }

    /// Waits until none is left. Safe to cancel.
    pub(super) async fn land(&mut self) {
        while let Some(ended) = self.tasks.join_next_with_id().await {
            self.forget(ended);
        }
    }

    fn forget(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        let task = ended.map_or_else(|error| error.id(), |(task, ())| task);
        self.bytes -= self.open.remove(&task).map_or(0, |flight| flight.bytes);
    }
}
