//! Telling the user: one event for each connection, and one log line for each refused target.

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use mecha_state::lock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::refusal::Refusal;
use crate::target::{Host, Target};

/// A server picks the targets, so it must not be able to fill memory or the log with them.
const MAX_TARGETS: usize = 1024;
/// How long a refused look-up waits for the connection that tells its port. A server that checks
/// addresses itself makes none.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection that a server made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// A lowercase name or an address as in a URL. Empty if the server named no valid host.
    pub host: String,
    /// The port. It is 0 with an empty host, and for a refused name that was only looked up.
    pub port: u16,
    /// Whether it was let through, whether or not the host then answered.
    pub allowed: bool,
}

/// Hears of a server's refusals.
pub trait RefusalHandler: Send + Sync {
    /// A look-up comes at once, and again as `is_final` if no connection follows. It must not block.
    fn refused(&self, refusal: &Refusal, is_final: bool);

    /// Whether [`ask`](Self::ask) could ever allow a host.
    fn may_ask(&self) -> bool;

    /// A connection to a host that is not allowed is held meanwhile.
    fn ask<'a>(&'a self, refusal: &'a Refusal) -> Answer<'a>;
}

/// The entries that the user adds to the allowlist, if any.
pub type Answer<'a> = Pin<Box<dyn Future<Output = Option<Vec<String>>> + Send + 'a>>;

pub(crate) type Observer = Box<dyn Fn(Connection) + Send + Sync>;

pub(crate) struct Reporter {
    server: String,
    observer: Observer,
    pub(crate) handler: OnceLock<Box<dyn RefusalHandler>>,
    logged: Mutex<HashSet<Target>>,
    /// Refused look-ups that no connection has followed yet, each with the time to report it.
    lookups: Mutex<VecDeque<(Instant, Refusal)>>,
    new_lookup: Notify,
}

impl Reporter {
    pub(crate) fn new(server: &str, observer: Observer) -> Self {
        let (handler, logged, lookups, new_lookup) = Default::default();
        Self { server: server.to_owned(), observer, handler, logged, lookups, new_lookup }
    }

    /// For a connection that was let through.
    pub(crate) fn begin(&self, target: Target) -> Report<'_> {
        Report { reporter: self, unsent: Mutex::new(Some(target)) }
    }

    /// For a connection to the proxy that named no valid host.
    pub(crate) fn malformed(&self) {
        (self.observer)(Connection { host: String::new(), port: 0, allowed: false });
    }

    /// Drops the report of a look-up of `host`, since the connection to it says more.
    pub(crate) fn connecting(&self, host: &Host) {
        lock(&self.lookups).retain(|(_, lookup)| lookup.target.host != *host);
    }

    pub(crate) fn refused(&self, refusal: &Refusal) {
        let Target { host, port } = &refusal.target;
        self.connecting(host);
        self.emit(&refusal.target, false);
        if let Some(handler) = self.handler.get() {
            handler.refused(refusal, true);
        }
        if *port != 0 || lock(&self.logged).iter().all(|earlier| earlier.host != *host) {
            self.log(&refusal.target, format_args!("was refused a connection: {refusal}"));
        }
    }

    /// For a server that sees only a reset.
    pub(crate) fn unreachable(&self, target: &Target, error: &io::Error) {
        self.log(target, format_args!("could not reach {target}, which is allowed: {error}"));
    }

    fn log(&self, target: &Target, what: fmt::Arguments<'_>) {
        let mut logged = lock(&self.logged);
        if logged.len() < MAX_TARGETS && logged.insert(target.clone()) {
            let server = &self.server;
            tracing::warn!("server {server:?} {what}");
            if logged.len() == MAX_TARGETS {
                tracing::warn!("further refusals of server {server:?} are not logged");
            }
        }
    }

    /// Reports a refused look-up, unless a connection to that host follows.
    pub(crate) fn refused_lookup(&self, refusal: Refusal) {
        if let Some(handler) = self.handler.get() {
            handler.refused(&refusal, false);
        }
        let mut lookups = lock(&self.lookups);
        if lookups.len() == MAX_TARGETS {
            drop(lookups);
            self.refused(&refusal);
        } else if lookups.iter().all(|(_, earlier)| earlier.target.host != refusal.target.host) {
            lookups.push_back((Instant::now() + CONNECTION_TIMEOUT, refusal));
            self.new_lookup.notify_one();
        }
    }

    /// Reports each refused look-up when its time has come.
    pub(crate) async fn report_lookups(&self) -> Infallible {
        loop {
            let next = lock(&self.lookups).front().map(|(due, _)| *due);
            match next {
                Some(due) => sleep_until(due).await,
                None => self.new_lookup.notified().await,
            }
            self.report_lookups_due(Instant::now());
        }
    }

    /// Reports the refused look-ups that are left, once the server has ended.
    pub(crate) fn finish(&self) {
        self.report_lookups_due(Instant::now() + CONNECTION_TIMEOUT);
    }

    fn report_lookups_due(&self, by: Instant) {
        let next = || lock(&self.lookups).pop_front_if(|(due, _)| *due <= by);
        while let Some((_, refusal)) = next() {
            self.refused(&refusal);
        }
    }

    fn emit(&self, Target { host, port }: &Target, allowed: bool) {
        (self.observer)(Connection { host: host.to_string(), port: *port, allowed });
    }
}

/// The event of a connection that was let through. It waits for the first bytes, which may name
/// another host, and is sent on drop at the latest.
pub(crate) struct Report<'a> {
    reporter: &'a Reporter,
    unsent: Mutex<Option<Target>>,
}

impl Report<'_> {
    /// Sends it, for the host that was `named` if there is one.
    pub(crate) fn send(&self, named: Option<&Target>) {
        let unsent = lock(&self.unsent).take();
        if let Some(target) = unsent {
            self.reporter.emit(named.unwrap_or(&target), true);
        }
    }

    pub(crate) fn refuse(&self, refusal: &Refusal) {
        *lock(&self.unsent) = None;
        self.reporter.refused(refusal);
    }
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.send(None);
    }
}

#[cfg(test)]
#[test]
fn the_targets_that_are_remembered_are_bounded() {
    let reporter = Reporter::new("s", Box::new(drop));
    for number in 0..3 * MAX_TARGETS {
        let target = Target::parse(&format!("n{number}.test"), 1).unwrap();
        reporter.refused_lookup(Refusal { target, cause: crate::refusal::Cause::Host });
    }
    assert_eq!([lock(&reporter.logged).len(), lock(&reporter.lookups).len()], [MAX_TARGETS; 2]);
}
