//! Telling the user: one event for each connection, and one log line for each refused target.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use crate::refusal::Refusal;
use crate::target::Target;

/// A server picks the targets, so it must not be able to fill memory or the log with them.
const MAX_LOGGED: usize = 1024;

/// A connection that a server made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// A lowercase name or an address as in a URL. Empty if the server named no valid host.
    pub host: String,
    /// The port, or 0 with an empty host.
    pub port: u16,
    /// Whether it was let through, whether or not the host then answered.
    pub allowed: bool,
}

pub(crate) struct Reporter {
    server: String,
    observer: Box<dyn Fn(Connection) + Send + Sync>,
    logged: Mutex<HashSet<Target>>,
}

impl Reporter {
    pub(crate) fn new(server: &str, observer: Box<dyn Fn(Connection) + Send + Sync>) -> Self {
        Self { server: server.to_owned(), observer, logged: Mutex::default() }
    }

    pub(crate) fn begin(&self) -> Report<'_> {
        Report { reporter: self, target: None, allowed: false }
    }

    pub(crate) fn log(&self, refusal: &Refusal) {
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.len() < MAX_LOGGED && logged.insert(refusal.target.clone()) {
            let server = &self.server;
            tracing::warn!("server {server:?} was refused a connection: {refusal}");
            if logged.len() == MAX_LOGGED {
                tracing::warn!("further refusals of server {server:?} are not logged");
            }
        }
    }
}

/// One connection's event. It is sent on drop, so exactly once however the connection ends.
pub(crate) struct Report<'a> {
    reporter: &'a Reporter,
    pub(crate) target: Option<Target>,
    allowed: bool,
}

impl Report<'_> {
    pub(crate) fn send(mut self, allowed: bool) {
        self.allowed = allowed;
    }
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        let named = self.target.as_ref().map(|target| (target.host.to_string(), target.port));
        let (host, port) = named.unwrap_or_default();
        (self.reporter.observer)(Connection { host, port, allowed: self.allowed });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::refusal::Cause;

    #[test]
    fn the_targets_that_are_remembered_are_bounded() {
        let reporter = Reporter::new("s", Box::new(drop));
        for port in 1..2000 {
            let target = Target::parse("a.test", port).unwrap();
            reporter.log(&Refusal { target, cause: Cause::Host });
        }
        assert_eq!(reporter.logged.lock().unwrap().len(), MAX_LOGGED);
    }
}
