//! The memory that all clients together may make the gateway hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::Notify;

/// A message this small is never refused, so that cancellations, answers and errors get through
/// when nothing else does. The limit on connections bounds them.
const SMALL: usize = 16 << 10;

pub(super) struct Budget {
    most: usize,
    held: AtomicUsize,
    /// Tells the connections that are behind with their reading to give way.
    pub(super) overrun: Notify,
}

/// Bytes that count against the budget until this is dropped.
pub(super) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(super) fn new(most: usize) -> Arc<Self> {
        Arc::new(Self { most, held: AtomicUsize::new(0), overrun: Notify::new() })
    }

    pub(super) fn open(self: &Arc<Self>) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }

    pub(super) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// The words for a refusal.
    pub(super) fn exceeded(&self) -> String {
        format!("the gateway would hold more than {} bytes for clients (buffered_bytes)", self.most)
    }
}

impl Charge {
    /// Raises it to `bytes`, if there is room.
    #[must_use]
    pub(super) fn cover(&mut self, bytes: usize) -> bool {
        if bytes <= SMALL.max(self.bytes) {
            return true;
        }
        let Budget { most, held, .. } = &*self.budget;
        let raise = |held: usize| held.checked_add(bytes - self.bytes).filter(|sum| sum <= most);
        let fits = held.fetch_update(Relaxed, Relaxed, raise).is_ok();
        if fits {
            self.bytes = bytes;
        }
        fits
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.bytes, Relaxed);
    }
}
