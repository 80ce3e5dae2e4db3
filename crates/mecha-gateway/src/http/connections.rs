//! How many connections are open, and which gives way to a new one.
//!
//! A connection is a stranger until it shows a token. Strangers use whatever room is free, and when
//! there is none the oldest of them is closed. So they can never keep a newcomer out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use hyper::StatusCode;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Notify;

use super::rejection::Rejection;
use crate::lock;

/// The room that is always left for strangers.
const SPARE: usize = 64;

pub(super) struct Connections {
    most: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    arrivals: u64,
    known: usize,
    strangers: BTreeMap<u64, Arc<Notify>>,
}

/// One connection's place, which is free again when this is dropped.
pub(super) struct Seat {
    connections: Arc<Connections>,
    arrival: u64,
    eviction: Arc<Notify>,
    is_known: OnceLock<()>,
}

impl Connections {
    /// A quarter of the process's descriptors stay free, so that servers can still be started.
    pub(super) fn new(wanted: usize) -> Arc<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.and_then(|it| it.try_into().ok());
        let room = (descriptors.unwrap_or(usize::MAX) / 4 * 3).saturating_sub(SPARE);
        Arc::new(Self { most: wanted.min(room.max(1)), table: Mutex::default() })
    }

    pub(super) fn seat(self: &Arc<Self>) -> Seat {
        let mut table = lock(&self.table);
        if table.known + table.strangers.len() >= self.most + SPARE {
            table.strangers.pop_first().inspect(|(_, oldest)| oldest.notify_one());
        }
        table.arrivals += 1;
        let (arrival, eviction) = (table.arrivals, Arc::new(Notify::new()));
        table.strangers.insert(arrival, eviction.clone());
        Seat { connections: self.clone(), arrival, eviction, is_known: Default::default() }
    }

    /// How many have shown a token, and how many may.
    pub(super) fn usage(&self) -> (usize, usize) {
        (lock(&self.table).known, self.most)
    }
}

impl Seat {
    /// The connection has shown a token, and gives way no more.
    pub(super) fn keep(&self) -> Result<(), Rejection> {
        if self.is_known() {
            return Ok(());
        }
        let Connections { most, table } = &*self.connections;
        let mut table = lock(table);
        if table.known >= *most || table.strangers.remove(&self.arrival).is_none() {
            let why = format!(
                "too many connections are open: the limit is {most} (connections, or what \
                 `ulimit -n` leaves room for)"
            );
            return Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, &why).closing());
        }
        table.known += 1;
        self.is_known.get_or_init(|| ());
        Ok(())
    }

    pub(super) fn is_known(&self) -> bool {
        self.is_known.get().is_some()
    }

    /// Resolves when the connection must give way.
    pub(super) async fn evicted(&self) {
        self.eviction.notified().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut table = lock(&self.connections.table);
        table.known -= usize::from(self.is_known());
        table.strangers.remove(&self.arrival);
    }
}
