//! Locking state that threads share.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`, even after a panic. So no update may leave its value half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
