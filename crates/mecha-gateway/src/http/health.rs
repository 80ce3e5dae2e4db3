//! What a program and its gateway tell each other while that serves.

use std::fmt;
use std::sync::{Arc, Mutex};

use mecha_state::lock;

type Count = Box<dyn Fn() -> usize + Send>;

/// Sets what `/readyz` says, and counts the sessions. Keep a clone of the one in
/// [`HttpConfig`](crate::HttpConfig). It begins as ready.
#[derive(Clone, Default)]
pub struct Health {
    problem: Arc<Mutex<Option<String>>>,
    sessions: Arc<Mutex<Option<Count>>>,
}

impl Health {
    /// Says why the gateway is not ready, or with `None` that it is. Anyone can read the reason,
    /// with no token. Requests are served either way.
    pub fn set_problem(&self, problem: Option<String>) {
        *lock(&self.problem) = problem;
    }

    /// Why the gateway is not ready, as it was last set.
    pub fn problem(&self) -> Option<String> {
        lock(&self.problem).clone()
    }

    /// How many sessions are open.
    pub fn sessions(&self) -> usize {
        lock(&self.sessions).as_ref().map_or(0, |count| count())
    }

    pub(super) fn count_sessions_by(&self, count: Count) {
        *lock(&self.sessions) = Some(count);
    }
}

impl fmt::Debug for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Health").field("problem", &self.problem()).finish_non_exhaustive()
    }
}
