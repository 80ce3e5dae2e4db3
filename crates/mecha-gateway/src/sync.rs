//! Small pieces for state that tasks share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use mecha_state::lock;

/// A number that is higher than every earlier one, for use as a key.
pub(crate) fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A list that does not keep its items alive.
pub(crate) struct WeakList<T>(Mutex<Vec<Weak<T>>>);

impl<T> Default for WeakList<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> WeakList<T> {
    pub(crate) fn push(&self, item: &Arc<T>) {
        let mut items = lock(&self.0);
        if items.len() == items.capacity() {
            items.retain(|item| item.strong_count() > 0);
        }
        items.push(Arc::downgrade(item));
    }

    pub(crate) fn alive(&self) -> Vec<Arc<T>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }
}
