//! Telling the user why a request fails, once for each cause.

use std::collections::HashSet;
use std::sync::Mutex;

use mecha_state::lock;

/// A server chooses the names in them.
const MAX_WARNINGS: usize = 32;

pub(crate) struct Warnings {
    server: String,
    given: Mutex<HashSet<String>>,
}

impl Warnings {
    pub(crate) fn new(server: &str) -> Self {
        Self { server: server.to_owned(), given: Mutex::default() }
    }

    pub(crate) fn give(&self, warning: &str) {
        let mut given = lock(&self.given);
        if given.len() < MAX_WARNINGS && given.insert(warning.to_owned()) {
            tracing::warn!("server {:?}: {}", self.server, mecha_env::inert_line(warning));
        }
    }
}
