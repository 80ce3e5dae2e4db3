//! What the gateway keeps for each person: made at their first request, and released when their
//! credential is removed or, for people of OIDC, when they have been idle.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::StatusCode;
use mecha::registry::{Registry, Tenant};
use mecha_auth::{Authenticator, Identity};
use mecha_state::lock;
use tokio::time::Instant;

use super::response::Rejection;
use crate::gateway::Gateway;
use crate::session::Session;
use crate::upstream::in_flight::Scope;

pub(super) struct People {
    /// By [`Identity::key`].
    table: Mutex<HashMap<Arc<str>, Arc<Person>>>,
    /// How many there may be before a further person of OIDC is refused.
    limit: usize,
}

/// Nobody counts as idle while a clone of theirs is held.
pub(super) struct Person {
    /// By the first token that they showed.
    pub(super) identity: Arc<Identity>,
    /// Whose instances and private homes they use. `None` is the registry's own.
    pub(super) tenant: Option<Tenant>,
    /// The session, and so the interlock, that all their stateless requests share. There are more
    /// only if tokens with different permissions have had requests in flight at once.
    pub(super) stateless: Mutex<Vec<PersonalSession>>,
    last_used: Mutex<Instant>,
}

/// A session whose permissions follow the last token that it was shown, and the table in force.
pub(super) struct PersonalSession {
    pub(super) session: Arc<Session>,
    /// With the generation of the table that its permissions are from.
    last: Mutex<(Arc<Identity>, u64)>,
}

impl People {
    pub(super) fn new(limit: usize) -> Self {
        Self { table: Mutex::default(), limit }
    }

    pub(super) fn get(
        &self,
        gateway: &Gateway,
        who: &Arc<Identity>,
    ) -> Result<Arc<Person>, Rejection> {
        let mut table = lock(&self.table);
        if let Some(person) = table.get(&who.key) {
            person.touch();
            return Ok(person.clone());
        }
        if who.is_of_oidc() && table.len() >= self.limit {
            let why = format!("too many people are active: the limit is {} (sessions)", self.limit);
            return Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, &why));
        }
        let host = |tenant| gateway.router.host(Scope::Tenant(tenant));
        let add =
            || gateway.registry.add_named_tenant(who.name.as_deref(), who.key.to_string(), host);
        let person = Arc::new(Person {
            identity: who.clone(),
            tenant: (!who.key.is_empty()).then(add),
            stateless: Mutex::default(),
            last_used: Mutex::new(Instant::now()),
        });
        table.insert(who.key.clone(), person.clone());
        Ok(person)
    }

    pub(super) fn all(&self) -> Vec<Arc<Person>> {
        lock(&self.table).values().cloned().collect()
    }

    /// Closes the servers of those who are gone, or have been idle for `timeout`. Their homes stay.
    pub(super) fn release(
        &self,
        registry: &Registry,
        is_gone: impl Fn(&Identity) -> bool,
        timeout: Duration,
    ) {
        let is_over = |_: &Arc<str>, person: &mut Arc<Person>| {
            let is_idle =
                Arc::strong_count(person) == 1 && lock(&person.last_used).elapsed() >= timeout;
            (is_idle && person.identity.is_of_oidc()) || is_gone(&person.identity)
        };
        let released: Vec<_> = lock(&self.table).extract_if(is_over).collect();
        for (_, person) in released {
            for stateless in lock(&person.stateless).iter() {
                stateless.session.close();
            }
            if let Some(tenant) = person.tenant {
                registry.remove_tenant(tenant);
            }
        }
    }
}

impl Person {
    pub(super) fn touch(&self) {
        *lock(&self.last_used) = Instant::now();
    }

    /// The session for a stateless request. No other token changes its permissions while the
    /// result is held, or while it has a request in flight.
    pub(super) fn stateless_session(
        &self,
        gateway: &Gateway,
        auth: &Authenticator,
        who: &Arc<Identity>,
    ) -> Arc<Session> {
        let mut all = lock(&self.stateless);
        let is_alike = |it: &PersonalSession| {
            let last = it.last_identity();
            Arc::ptr_eq(&last, who) || auth.permissions(&last) == auth.permissions(who)
        };
        let is_free =
            |it: &PersonalSession| Arc::strong_count(&it.session) == 1 && it.session.is_idle();
        let found = all.iter().position(is_alike).or_else(|| all.iter().position(is_free));
        let index = found.unwrap_or(all.len());
        if found.is_none() {
            all.push(self.new_session(gateway, auth, who));
        }
        all[index].follow(auth, Some(who));
        all[index].session.clone()
    }

    pub(super) fn stateless_sessions(&self) -> Vec<Arc<Session>> {
        lock(&self.stateless).iter().map(|it| it.session.clone()).collect()
    }

    pub(super) fn new_session(
        &self,
        gateway: &Gateway,
        auth: &Authenticator,
        who: &Arc<Identity>,
    ) -> PersonalSession {
        let last = Mutex::new((who.clone(), auth.generation()));
        let permissions = auth.permissions(who);
        PersonalSession { session: Session::new(gateway, self.tenant, permissions), last }
    }
}

impl PersonalSession {
    /// Brings its permissions up to date, for the token that was just `shown` or else the last one.
    pub(super) fn follow(&self, auth: &Authenticator, shown: Option<&Arc<Identity>>) {
        let (mut last, generation) = (lock(&self.last), auth.generation());
        let who = shown.unwrap_or(&last.0).clone();
        if !Arc::ptr_eq(&who, &last.0) || generation != last.1 {
            self.session.dispatcher.restrict(auth.permissions(&who));
            *last = (who, generation);
        }
    }

    pub(super) fn last_identity(&self) -> Arc<Identity> {
        lock(&self.last).0.clone()
    }
}
