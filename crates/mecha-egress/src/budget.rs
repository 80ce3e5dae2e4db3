//! Sharing this process's descriptors between servers.
//!
//! Connections may use half of the limit, so that servers can still be started. One server gets at
//! most two thirds of what the others have left, so there is always some for the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};
use tokio::sync::Notify;

/// What a share may hold whatever the others do.
const GUARANTEED: u64 = 8;

static USED_BY_ALL: AtomicU64 = AtomicU64::new(0);
static FREED: Notify = Notify::const_new();

/// One server's descriptors for one purpose.
pub(crate) struct Share {
    used: Arc<AtomicU64>,
    max: u64,
}

/// Descriptors that count until this is dropped.
pub(crate) struct Taken {
    used: Arc<AtomicU64>,
    count: u64,
}

impl Share {
    pub(crate) fn new(max: u64) -> Self {
        Self { used: Arc::default(), max }
    }

    pub(crate) fn has_room(&self) -> bool {
        let own = self.used.load(Relaxed);
        let limit = || getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        own < GUARANTEED || (own < self.max && fits(own, USED_BY_ALL.load(Relaxed), limit()))
    }

    pub(crate) async fn wait_for_room(&self) {
        loop {
            let freed = FREED.notified();
            if self.has_room() {
                return;
            }
            freed.await;
        }
    }

    pub(crate) fn take(&self, count: u64) -> Taken {
        self.used.fetch_add(count, Relaxed);
        USED_BY_ALL.fetch_add(count, Relaxed);
        Taken { used: Arc::clone(&self.used), count }
    }
}

fn fits(own: u64, used_by_all: u64, limit: u64) -> bool {
    own / 2 < (limit / 2).saturating_sub(used_by_all)
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.used.fetch_sub(self.count, Relaxed);
        USED_BY_ALL.fetch_sub(self.count, Relaxed);
        FREED.notify_waiters();
    }
}
