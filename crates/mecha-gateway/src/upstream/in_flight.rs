//! Which session has a request in flight at which server.
//!
//! A server of an older revision does not say which request its own request or log belongs to. So
//! it goes to a session only where no other could be meant.

use std::collections::BTreeMap;
use std::collections::btree_map::Range;
use std::ops::Bound::{self, Included, Unbounded};
use std::ops::RangeBounds;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha::mcp::RpcError;
use mecha::registry::Tenant;
use mecha_state::lock;
use tokio::time::Instant;

use crate::client::Caller;
use crate::protocol::errors;

/// How long a cancelled request still counts, since its server may not know yet.
pub(crate) const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// A session's credential and serial number. The sessions of one credential sort together.
pub(crate) type SessionKey = (Option<Tenant>, u64);
/// A request's session and serial number.
pub(super) type RequestKey = (SessionKey, u64);

/// The sessions that share an instance of a server. No others hear from it.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    All,
    Tenant(Tenant),
    Session(SessionKey),
}

impl Scope {
    pub(crate) fn keys(self) -> (Bound<SessionKey>, Bound<SessionKey>) {
        match self {
            Self::All => (Unbounded, Unbounded),
            Self::Tenant(it) => (Included((Some(it), 0)), Included((Some(it), u64::MAX))),
            Self::Session(key) => (Included(key), Included(key)),
        }
    }
}

/// Why a server's message goes to no session.
pub(crate) enum NoRoute {
    Idle,
    Ambiguous,
    NoOwner,
}

impl From<NoRoute> for RpcError {
    fn from(why: NoRoute) -> Self {
        errors::internal(match why {
            NoRoute::Idle => "no client has a request in flight at this server, so none is asked",
            NoRoute::NoOwner => "no client has this task, so none is asked",
            NoRoute::Ambiguous => {
                "it is ambiguous which client this request is for, since several have requests in \
                 flight at this server. Try again; `share = false` gives each session its own."
            }
        })
    }
}

#[derive(Default)]
pub(crate) struct InFlightTable {
    /// By the server's label.
    servers: Mutex<BTreeMap<String, AtServer>>,
    /// There will be one client only, as on stdio.
    pub(crate) has_one_client: AtomicBool,
}

#[derive(Default)]
struct AtServer {
    requests: BTreeMap<RequestKey, Arc<Caller>>,
    /// The id of each task that mecha runs for one of those.
    tasks: BTreeMap<RequestKey, String>,
    /// When each session last cancelled a request, or let one time out.
    cancelled: BTreeMap<SessionKey, Instant>,
}

impl InFlightTable {
    pub(crate) fn has_one_client(&self) -> bool {
        self.has_one_client.load(Ordering::Relaxed)
    }

    pub(super) fn insert(&self, server: &str, key: RequestKey, caller: Arc<Caller>) {
        lock(&self.servers).entry(server.to_owned()).or_default().requests.insert(key, caller);
    }

    pub(super) fn insert_task(&self, server: &str, key: RequestKey, id: &str) {
        lock(&self.servers).entry(server.to_owned()).or_default().tasks.insert(key, id.to_owned());
    }

    /// The session in `scope`, and its request, for which mecha runs the task with this id.
    pub(crate) fn find_task(
        &self,
        server: &str,
        scope: Scope,
        id: &str,
    ) -> Result<(SessionKey, Option<Arc<Caller>>), NoRoute> {
        let servers = lock(&self.servers);
        let at = servers.get(server).ok_or(NoRoute::NoOwner)?;
        let found = at.tasks.iter().find(|(key, own)| *own == id && scope.keys().contains(&key.0));
        found.map(|(key, _)| (key.0, at.requests.get(key).cloned())).ok_or(NoRoute::NoOwner)
    }

    pub(super) fn remove(&self, server: &str, key: RequestKey, is_cancelled: bool) {
        let mut servers = lock(&self.servers);
        let Some(at) = servers.get_mut(server) else { return };
        at.requests.remove(&key);
        at.tasks.remove(&key);
        if is_cancelled {
            at.cancelled.retain(|_, when| when.elapsed() < CANCEL_GRACE);
            at.cancelled.insert(key.0, Instant::now());
        }
    }

    /// The one session in `scope` with requests at `server`, and the request that a message most
    /// likely belongs to. Where none has any, it is `fallback`.
    pub(crate) fn find(
        &self,
        server: &str,
        scope: Scope,
        fallback: Option<SessionKey>,
    ) -> Result<(SessionKey, Option<Arc<Caller>>), NoRoute> {
        let (servers, idle, (from, to)) = (lock(&self.servers), AtServer::default(), scope.keys());
        let at = servers.get(server).unwrap_or(&idle);
        let requests = at.requests.range((from.map(|it| (it, 0)), to.map(|it| (it, u64::MAX))));
        let session = match first_and_last(requests.clone()) {
            Some(((first, _), (last, _))) if first == last => first,
            Some(_) => return Err(NoRoute::Ambiguous),
            None => fallback.ok_or(NoRoute::Idle)?,
        };
        let mut cancelled = at.cancelled.range((from, to));
        if cancelled.any(|(other, when)| *other != session && when.elapsed() < CANCEL_GRACE) {
            return Err(NoRoute::Ambiguous);
        }
        // The newest, and a suspended one only if all are: it is waiting for an answer already.
        let callers = requests.rev().map(|(_, caller)| caller);
        let is_any_attached = callers.clone().any(|caller| caller.is_attached());
        let mut likely = callers.filter(|caller| !is_any_attached || caller.is_attached());
        match (likely.next(), likely.next()) {
            // Stateless requests with one credential need not be of one client.
            (Some(it), Some(_)) if it.is_stateless() && !self.has_one_client() => {
                Err(NoRoute::Ambiguous)
            }
            (newest, _) => Ok((session, newest.cloned())),
        }
    }
}

pub(crate) fn first_and_last<K: Copy, V>(mut range: Range<'_, K, V>) -> Option<(K, K)> {
    let (first, _) = range.next()?;
    Some((*first, range.next_back().map_or(*first, |(last, _)| *last)))
}
