//! The memory that all clients together may make the gateway hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::Notify;

/// A message this small is never refused, so that cancellations, replies and errors get through
/// when nothing else does. The limit on connections bounds them.
const EXEMPT_BYTES: usize = 16 << 10;

pub(super) struct Budget {
    max: usize,
    held: AtomicUsize,
    /// Closes the connections whose clients are behind with their reading.
    pub(super) overrun: Notify,
}

/// Bytes that count against the budget until this is dropped.
pub(super) struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(super) fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { max, held: AtomicUsize::new(0), overrun: Notify::new() })
    }

    pub(super) fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }

    pub(super) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// The reason to give for a refusal.
    pub(super) fn exceeded(&self) -> String {
        format!("the gateway would hold more than {} bytes for clients (buffered_bytes)", self.max)
    }
}

impl Reservation {
    /// Raises it to `bytes`, if there is room.
    #[must_use]
    pub(super) fn grow_to(&mut self, bytes: usize) -> bool {
        if bytes <= EXEMPT_BYTES.max(self.bytes) {
            return true;
        }
        let Budget { max, held, .. } = &*self.budget;
        let raise = |held: usize| held.checked_add(bytes - self.bytes).filter(|sum| sum <= max);
        let fits = held.fetch_update(Relaxed, Relaxed, raise).is_ok();
        if fits {
            self.bytes = bytes;
        }
        fits
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.bytes, Relaxed);
    }
}
