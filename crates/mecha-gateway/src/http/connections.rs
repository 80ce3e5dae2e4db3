//! How many connections are open, and which is evicted for a new one.
//!
//! A connection is anonymous until it sends a token. Anonymous ones use whatever slots are free, and
//! when there is none the oldest of them is closed. So they can never keep a new client out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use hyper::StatusCode;
use mecha_auth::{Authenticator, Identity};
use mecha_state::lock;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Notify;

use super::quota::{Permit, Quota};
use super::response::Rejection;
use crate::sync::next_serial;

/// How many slots are always left for anonymous connections.
const ANONYMOUS_SLOTS: usize = 64;

pub(super) struct Connections {
    /// For those that have sent a token.
    pub(super) quota: Arc<Quota>,
    /// How to evict each of the others, oldest first.
    anonymous: Mutex<BTreeMap<u64, Arc<Notify>>>,
}

/// One connection's slot, which is free again when this is dropped.
pub(super) struct Slot {
    connections: Arc<Connections>,
    serial: u64,
    eviction: Arc<Notify>,
    /// That of the last credential that it has sent.
    permit: Mutex<Option<Permit>>,
}

impl Connections {
    /// A quarter of the process's descriptors stay free, so that servers can still be started.
    pub(super) fn new(wanted: usize) -> Arc<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.and_then(|it| it.try_into().ok());
        let room = (descriptors.unwrap_or(usize::MAX) / 4 * 3).saturating_sub(ANONYMOUS_SLOTS);
        let quota = Quota::new(wanted.min(room).max(1));
        Arc::new(Self { quota, anonymous: Mutex::default() })
    }

    pub(super) fn accept(self: &Arc<Self>) -> Slot {
        let mut anonymous = lock(&self.anonymous);
        if self.quota.used() + anonymous.len() >= self.quota.limit() + ANONYMOUS_SLOTS
            && let Some((_, oldest)) = anonymous.pop_first()
        {
            oldest.notify_one();
        }
        let (serial, eviction) = (next_serial(), Arc::new(Notify::new()));
        anonymous.insert(serial, eviction.clone());
        Slot { connections: self.clone(), serial, eviction, permit: Mutex::default() }
    }
}

impl Slot {
    /// The connection has sent a token, and can no longer be evicted. A proxy's may send several in
    /// turn, and counts for the last.
    pub(super) fn authenticate(
        &self,
        who: &Identity,
        auth: &Authenticator,
    ) -> Result<(), Rejection> {
        let mut held = lock(&self.permit);
        if held.as_ref().is_some_and(|permit| permit.holder == who.key) {
            return Ok(());
        }
        let refuse = |limit: &str| {
            let why = format!("too many connections are open: {limit}");
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, &why).closing()
        };
        let (quota, mut anonymous) = (&self.connections.quota, lock(&self.connections.anonymous));
        // Its last permit is freed first. If it then gets none, it is anonymous again.
        if held.take().is_some() {
            anonymous.insert(self.serial, self.eviction.clone());
        }
        let name = "connections, or what `ulimit -n` leaves room for";
        let permit = quota.take(who, auth.population(), name).map_err(|limit| refuse(&limit))?;
        anonymous.remove(&self.serial).ok_or_else(|| refuse("this one was evicted"))?;
        *held = Some(permit);
        Ok(())
    }

    pub(super) fn is_authenticated(&self) -> bool {
        lock(&self.permit).is_some()
    }

    pub(super) async fn evicted(&self) {
        self.eviction.notified().await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.connections.anonymous).remove(&self.serial);
    }
}
