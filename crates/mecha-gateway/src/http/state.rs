//! What every connection shares.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use mecha::registry::Tenant;
use scopeguard::ScopeGuard;
use tokio::sync::watch;

use super::budget::Budget;
use super::config::{Access, HttpConfig};
use super::connections::Connections;
use super::response::Rejection;
use super::sessions::{InUse, SessionTable, Transport};
use super::token::{Credential, Token};
use crate::gateway::Gateway;
use crate::session::Session;
use crate::upstream::in_flight::Scope;

/// How often sessions are checked for expiry, and the budget for an overrun.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Ends the session with this id.
type EndOnDrop = ScopeGuard<(Arc<State>, String), fn((Arc<State>, String))>;

pub(super) struct State {
    pub(super) gateway: Gateway,
    pub(super) config: HttpConfig,
    pub(super) budget: Arc<Budget>,
    pub(super) connections: Arc<Connections>,
    pub(super) sessions: SessionTable,
    /// By credential: whose instances and private homes it uses. `None` is the registry's own.
    pub(super) tenants: Vec<Option<Tenant>>,
    /// By credential: the session, and so the interlock, that all its stateless requests share.
    stateless: Vec<OnceLock<Arc<Session>>>,
    pub(super) stopping: watch::Sender<bool>,
}

impl State {
    pub(super) fn new(gateway: Gateway, config: HttpConfig) -> Self {
        let host = |tenant| gateway.router.host(Scope::Tenant(tenant));
        let tenant = |token: &Token| Some(gateway.registry.add_tenant(token.home_scope(), host));
        let tenants: Vec<_> = match &config.access {
            Access::Open => vec![None],
            Access::Tokens(all) if matches!(&all[..], [only] if only.name().is_none()) => {
                vec![None]
            }
            Access::Tokens(all) => all.iter().map(tenant).collect(),
        };
        Self {
            budget: Budget::new(config.limits.buffered_bytes),
            connections: Connections::new(config.limits.connections, tenants.len()),
            sessions: SessionTable::new(config.limits.sessions, tenants.len()),
            stateless: vec![OnceLock::new(); tenants.len()],
            stopping: watch::Sender::new(false),
            tenants,
            gateway,
            config,
        }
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
        who: Credential,
        transport: Transport,
    ) -> Result<(InUse, EndOnDrop), Rejection> {
        let session = || Session::new(&self.gateway, self.tenants[who.0]);
        let opened = self.sessions.open(who, transport, session).map(|entry| {
            let id = (self.clone(), entry.id.clone());
            (entry, EndOnDrop::with_strategy(id, |(state, id)| state.sessions.end(&id)))
        });
        // Checked after it is in the table, so that the drain cannot miss it.
        if self.is_stopping() { Err(Rejection::stopping()) } else { opened }
    }

    pub(super) fn stateless_session(&self, who: Credential) -> &Session {
        self.stateless[who.0].get_or_init(|| Session::new(&self.gateway, self.tenants[who.0]))
    }

    /// Those with an id, and those of stateless requests.
    pub(super) fn all_sessions(&self) -> Vec<Arc<Session>> {
        let sessions = self.sessions.all().into_iter().map(|entry| entry.session.clone());
        sessions.chain(self.stateless.iter().filter_map(|it| it.get().cloned())).collect()
    }

    /// The bytes that are reserved in the budget, and those that still wait in queues.
    pub(super) fn buffered(&self) -> usize {
        self.budget.held() + self.all_sessions().iter().map(|it| it.backlog()).sum::<usize>()
    }

    pub(super) async fn sweep(&self) -> Infallible {
        let (limits, mut was_over) = (&self.config.limits, false);
        loop {
            tokio::time::sleep(SWEEP_INTERVAL.min(limits.session_timeout)).await;
            self.sessions.expire(limits.session_timeout);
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
