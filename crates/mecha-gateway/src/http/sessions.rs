//! The sessions that are open, by id, and when they end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::StatusCode;
use mecha_auth::{Authenticator, Identity};
use mecha_proto::random_token;
use mecha_state::lock;
use scopeguard::ScopeGuard;
use tokio::sync::watch;
use tokio::time::Instant;

use super::people::{Person, PersonalSession};
use super::quota::{Permit, Quota};
use super::response::Rejection;
use crate::session::Session;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Streamable,
    /// HTTP+SSE.
    Sse,
}

pub(super) struct SessionTable {
    /// A session frees its permit as it leaves the table, even if it is still in use.
    table: Mutex<HashMap<String, (Arc<Entry>, Permit)>>,
    pub(super) quota: Arc<Quota>,
}

pub(super) struct Entry {
    pub(super) id: String,
    pub(super) session: Arc<Session>,
    /// The same session, with the token that it follows.
    pub(super) personal: PersonalSession,
    pub(super) person: Arc<Person>,
    pub(super) transport: Transport,
    /// Changes when a new standalone stream replaces the last.
    pub(super) stream: watch::Sender<()>,
    last_used: Mutex<Instant>,
}

/// A session in use, which does not expire meanwhile.
pub(super) type InUse = ScopeGuard<Arc<Entry>, fn(Arc<Entry>)>;

fn in_use(entry: Arc<Entry>) -> InUse {
    InUse::with_strategy(entry, |entry| {
        *lock(&entry.last_used) = Instant::now();
        entry.person.touch();
    })
}

impl SessionTable {
    pub(super) fn new(limit: usize) -> Self {
        Self { table: Mutex::default(), quota: Quota::new(limit) }
    }

    /// A new session under an id of 128 random bits.
    pub(super) fn open(
        &self,
        auth: &Authenticator,
        person: &Arc<Person>,
        transport: Transport,
        session: impl FnOnce() -> PersonalSession,
    ) -> Result<InUse, Rejection> {
        let unavailable = |why: &str| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why);
        let id = random_token().map_err(|_| unavailable("no id could be made"))?;
        let permit = self.quota.take(&person.identity, auth.population(), "sessions").map_err(|limit| {
            unavailable(&format!(
                "too many sessions are open: {limit}. End one with DELETE, or wait for one to expire."
            ))
        })?;
        let personal = session();
        let entry = Arc::new(Entry {
            id: id.clone(),
            session: personal.session.clone(),
            personal,
            person: person.clone(),
            transport,
            stream: watch::Sender::default(),
            last_used: Mutex::new(Instant::now()),
        });
        lock(&self.table).insert(id, (entry.clone(), permit));
        Ok(in_use(entry))
    }

    /// Another person's session looks like none.
    pub(super) fn get(
        &self,
        id: &str,
        owner: &Identity,
        transport: Transport,
    ) -> Result<InUse, Rejection> {
        let table = lock(&self.table);
        let entry = table
            .get(id)
            .filter(|(it, permit)| permit.holder == owner.key && it.transport == transport);
        entry.map(|(it, _)| in_use(it.clone())).ok_or_else(|| {
            let why = "this session has ended, or has expired (session_timeout); start a new one";
            Rejection::new(StatusCode::NOT_FOUND, why)
        })
    }

    pub(super) fn end(&self, id: &str) {
        let entry = lock(&self.table).remove(id);
        if let Some((entry, _)) = entry {
            entry.session.close();
        }
    }

    /// Ends those that nobody has used for `timeout`. A request whose connection is gone does not
    /// count: its reply cannot be fetched, and a question in it would stay open forever.
    pub(super) fn expire(&self, timeout: Duration) {
        let has_expired = |_: &String, (entry, _): &mut (Arc<Entry>, Permit)| {
            let mut last_used = lock(&entry.last_used);
            if Arc::strong_count(entry) > 1 {
                *last_used = Instant::now();
            }
            last_used.elapsed() >= timeout
        };
        let expired: Vec<_> = lock(&self.table).extract_if(has_expired).collect();
        expired.iter().for_each(|(_, (entry, _))| entry.session.close());
    }

    pub(super) fn all(&self) -> Vec<Arc<Entry>> {
        lock(&self.table).values().map(|(entry, _)| entry.clone()).collect()
    }
}

impl Entry {
    pub(super) fn has_no_stream(&self) -> bool {
        self.transport == Transport::Streamable && self.stream.receiver_count() == 0
    }
}
