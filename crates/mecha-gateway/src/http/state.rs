//! What every connection shares.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use mecha_auth::{Authenticator, Identity};
use mecha_state::lock;
use scopeguard::ScopeGuard;
use tokio::sync::watch;
use tokio::time::timeout;

use super::budget::Budget;
use super::config::HttpConfig;
use super::connections::Connections;
use super::people::{People, Person};
use super::response::Rejection;
use super::sessions::{InUse, SessionTable, Transport};
use crate::gateway::Gateway;
use crate::session::Session;

/// How often sessions are checked for expiry, and the budget for an overrun.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long an HTTP+SSE session waits for a refreshed token, since its stream cannot be opened again.
const SSE_GRACE: Duration = Duration::from_secs(60);

/// Ends the session with this id.
type EndOnDrop = ScopeGuard<(Arc<State>, String), fn((Arc<State>, String))>;

pub(super) struct State {
    pub(super) gateway: Gateway,
    pub(super) config: HttpConfig,
    pub(super) budget: Arc<Budget>,
    pub(super) connections: Arc<Connections>,
    pub(super) sessions: SessionTable,
    pub(super) auth: Arc<Authenticator>,
    people: People,
    /// A stop was asked for. `stopping` follows after `drain_delay`.
    pub(super) leaving: AtomicBool,
    pub(super) stopping: watch::Sender<bool>,
}

impl State {
    /// `config` has been checked. If its tokens were wrong after all, nobody would be let in.
    pub(super) fn new(gateway: Gateway, config: HttpConfig) -> Self {
        let table = config.access.table().unwrap_or_else(|_| Some(Default::default()));
        Self {
            budget: Budget::new(config.limits.buffered_bytes),
            connections: Connections::new(config.limits.connections),
            sessions: SessionTable::new(config.limits.sessions),
            auth: Arc::new(Authenticator::new(table)),
            people: People::new(config.limits.sessions),
            leaving: AtomicBool::new(false),
            stopping: watch::Sender::new(false),
            gateway,
            config,
        }
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::Relaxed)
    }

    pub(super) fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub(super) async fn stopped(&self) {
        drop(self.stopping.subscribe().wait_for(|is_stopping| *is_stopping).await);
    }

    /// A new session, and a guard that ends it.
    pub(super) fn open_session(
        self: &Arc<Self>,
        who: &Arc<Identity>,
        transport: Transport,
    ) -> Result<(InUse, EndOnDrop), Rejection> {
        let person = self.person(who)?;
        let session = || person.new_session(&self.gateway, &self.auth, who);
        let opened = self.sessions.open(&self.auth, &person, transport, session).map(|entry| {
            let id = (self.clone(), entry.id.clone());
            (entry, EndOnDrop::with_strategy(id, |(state, id)| state.sessions.end(&id)))
        });
        // Checked after it is in the table, so that the drain cannot miss it.
        if self.is_stopping() { Err(Rejection::stopping()) } else { opened }
    }

    /// The session with this id, under the permissions of the token that `who` has shown.
    pub(super) fn session(
        &self,
        id: &str,
        who: &Arc<Identity>,
        transport: Transport,
    ) -> Result<InUse, Rejection> {
        self.sessions
            .get(id, who, transport)
            .inspect(|it| it.personal.follow(&self.auth, Some(who)))
    }

    pub(super) fn person(&self, who: &Arc<Identity>) -> Result<Arc<Person>, Rejection> {
        self.people.get(&self.gateway, who)
    }

    /// Those with an id, and those of stateless requests.
    pub(super) fn all_sessions(&self) -> Vec<Arc<Session>> {
        let sessions = self.sessions.all().into_iter().map(|entry| entry.session.clone());
        let people = self.people.all().into_iter();
        sessions.chain(people.flat_map(|it| it.stateless_sessions())).collect()
    }

    /// Holds what is open to the table of callers, which may have changed since last time.
    fn review(&self, is_replaced: bool) {
        let (auth, registry) = (&*self.auth, &self.gateway.registry);
        let is_gone = |who: &Identity| !auth.knows(who);
        for entry in self.sessions.all() {
            let is_sse = entry.transport == Transport::Sse;
            if is_sse && !auth.is_valid(&entry.personal.last_identity(), SSE_GRACE) {
                // A listener, or a question to the client, would keep it busy forever.
                entry.session.dispatcher.disconnect();
            }
            // Its one stream carries the replies too, so it waits for those.
            let has_lapsed = is_sse
                && entry.session.client.disconnected().now_or_never().is_some()
                && entry.session.is_idle();
            if has_lapsed || is_gone(&entry.person.identity) {
                self.sessions.end(&entry.id);
            } else {
                entry.personal.follow(auth, None);
            }
        }
        self.people.release(registry, is_gone, self.config.limits.session_timeout);
        for person in self.people.all() {
            for stateless in lock(&person.stateless).iter() {
                stateless.follow(auth, None);
            }
            if let Some(tenant) = person.tenant.filter(|_| is_replaced) {
                registry.stop_forbidden(tenant, &auth.permissions(&person.identity));
            }
        }
    }

    /// The bytes that are reserved in the budget, and those that still wait in queues.
    pub(super) fn buffered(&self) -> usize {
        self.budget.held() + self.all_sessions().iter().map(|it| it.backlog()).sum::<usize>()
    }

    pub(super) async fn sweep(&self) -> Infallible {
        let (limits, mut was_over) = (&self.config.limits, false);
        let mut generation = self.auth.generation();
        loop {
            let interval = SWEEP_INTERVAL.min(limits.session_timeout);
            let is_replaced = timeout(interval, self.auth.replaced(generation)).await.is_ok();
            if is_replaced {
                generation = self.auth.generation();
            }
            self.sessions.expire(limits.session_timeout);
            self.review(is_replaced);
            // Twice in a row, since one check may catch a message that is about to be read.
            let is_over = self.buffered() > limits.buffered_bytes;
            if std::mem::replace(&mut was_over, is_over) && is_over {
                // A queue grows only if its reader is behind, or it has none.
                self.budget.overrun.notify_waiters();
                for entry in self.sessions.all().iter().filter(|entry| entry.has_no_stream()) {
                    while entry.session.next().now_or_never().flatten().is_some() {}
                }
            }
        }
    }
}
