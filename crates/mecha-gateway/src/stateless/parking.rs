//! Calls that wait for a stateless client to come back with answers. Each credential has its own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha::mcp::{Object, RpcError};
use mecha_proto::RequestId;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::state;
use crate::{lock, refusal};

const EXPIRY: Duration = Duration::from_secs(10 * 60);
const MOST: usize = 256;
const MOST_BYTES: usize = 256 << 20;

/// What a retry has to repeat.
pub(super) struct Asked {
    method: String,
    members: [Option<Box<RawValue>>; 3],
    /// The size of all its parameters, which the call holds.
    bytes: usize,
}

impl Asked {
    pub(super) fn new(method: &str, params: &Object) -> Self {
        let member = |name| params.get(name).filter(|it| !matches!(it.get(), "null" | "{}"));
        let members = ["name", "uri", "arguments"].map(|name| member(name).map(ToOwned::to_owned));
        let bytes = params.iter().map(|(name, value)| name.len() + value.get().len()).sum();
        Self { method: method.to_owned(), members, bytes }
    }

    /// A client may write the same value in another way. What goes on is always the first.
    fn is_repeated_by(&self, retry: &Self) -> bool {
        let tree = |raw: &RawValue| serde_json::from_str::<Value>(raw.get()).ok();
        let same = |pair: (&Option<Box<RawValue>>, &Option<Box<RawValue>>)| match pair {
            (Some(a), Some(b)) => a.get() == b.get() || tree(a).is_some_and(|a| Some(a) == tree(b)),
            (a, b) => a.is_none() && b.is_none(),
        };
        self.method == retry.method && self.members.iter().zip(&retry.members).all(same)
    }
}

/// The bytes that parked calls may hold: their parameters, and the results that wait for a retry.
#[derive(Clone)]
pub(super) struct Room(Arc<Semaphore>);

impl Room {
    pub(super) fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes)))
    }

    /// They are free again when this is dropped.
    pub(super) fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.0.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }
}

/// A call that expires is dropped.
pub(crate) struct Parking<Call> {
    calls: Arc<Mutex<Option<ByTicket<Call>>>>,
    pub(super) room: Room,
}

type ByTicket<Call> = HashMap<String, Parked<Call>>;

struct Parked<Call> {
    call: Call,
    asked: Asked,
    _room: OwnedSemaphorePermit,
    _expiry: JoinSet<()>,
}

impl<Call> Default for Parking<Call> {
    fn default() -> Self {
        Self { calls: Arc::new(Mutex::new(Some(HashMap::new()))), room: Room::new(MOST_BYTES) }
    }
}

impl<Call: Send + 'static> Parking<Call> {
    /// Gives the ticket, which cannot be guessed.
    pub(super) fn park(&self, asked: Asked, call: Call) -> Result<String, RpcError> {
        let refuse = |why: &str| {
            refusal::internal(&format!(
                "the request needs input, and {why}. It was cancelled, and may have had part of \
                 its effect."
            ))
        };
        let ticket = RequestId::random().map_err(|_| refusal::no_id())?.to_string();
        let mut all = lock(&self.calls);
        let all = all.as_mut().ok_or_else(|| refuse("the gateway is stopping"))?;
        let Some(room) = self.room.take(asked.bytes).filter(|_| all.len() < MOST) else {
            let mib = MOST_BYTES >> 20;
            return Err(refuse(&format!("the limit of {MOST} such, or {mib} MiB, is reached")));
        };
        let (mut expiry, parking, own) =
            (JoinSet::new(), Arc::downgrade(&self.calls), ticket.clone());
        expiry.spawn(async move {
            tokio::time::sleep(EXPIRY).await;
            let _expired = parking.upgrade().and_then(|all| lock(&all).as_mut()?.remove(&own));
        });
        all.insert(ticket.clone(), Parked { call, asked, _room: room, _expiry: expiry });
        Ok(ticket)
    }

    /// Gives the call and its first request, once, and only to a retry of the same request.
    pub(super) fn resume(&self, ticket: &str, retry: &Asked) -> Result<(Asked, Call), RpcError> {
        let mut all = lock(&self.calls);
        let fits = |parked: &Parked<Call>| parked.asked.is_repeated_by(retry);
        let all = all.as_mut().filter(|all| all.get(ticket).is_some_and(fits));
        all.and_then(|all| all.remove(ticket))
            .map(|it| (it.asked, it.call))
            .ok_or_else(state::unknown)
    }

    /// Drops every call, and takes no more.
    pub(crate) fn close(&self) {
        let _dropped_without_the_lock = lock(&self.calls).take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(params: &str) -> Asked {
        Asked::new("tools/call", &serde_json::from_str(params).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_nobody_comes_back_for_is_dropped() {
        let (parking, call) = (Parking::default(), Arc::new(()));
        let [early, late] = [(); 2].map(|()| parking.park(asked("{}"), call.clone()).unwrap());
        tokio::time::sleep(EXPIRY / 2).await;
        assert!(parking.resume(&early, &asked("{}")).is_ok());
        tokio::time::sleep(EXPIRY).await;
        assert_eq!(Arc::strong_count(&call), 1);
        assert!(parking.resume(&late, &asked("{}")).is_err());
    }

    #[tokio::test]
    async fn there_is_room_again_once_a_call_is_resumed() {
        let parking = Parking::default();
        let tickets: Vec<_> = (0..MOST).map(|_| parking.park(asked("{}"), ()).unwrap()).collect();
        assert!(parking.park(asked("{}"), ()).unwrap_err().0.get().contains("limit of 256"));
        parking.resume(&tickets[0], &asked("{}")).unwrap();
        parking.park(asked("{}"), ()).unwrap();
    }

    #[tokio::test]
    async fn every_parameter_takes_room_until_the_call_is_resumed() {
        let parking = Parking { room: Room::new(100), ..Parking::default() };
        let padded = || asked(&format!(r#"{{"_meta":{{"padding":"{:50}"}}}}"#, ""));
        let ticket = parking.park(padded(), ()).unwrap();
        assert!(parking.park(padded(), ()).is_err());
        let (first, ()) = parking.resume(&ticket, &asked("{}")).unwrap();
        assert_eq!(first.bytes, padded().bytes);
        parking.park(padded(), ()).unwrap();
    }

    #[test]
    fn a_retry_may_spell_its_arguments_anew_but_not_change_them() {
        let first = asked(r#"{"name":"t","arguments":{"a":1,"b":"x"}}"#);
        assert!(first.is_repeated_by(&asked(r#"{"arguments":{"b":"\u0078", "a":1},"name":"t"}"#)));
        assert!(!first.is_repeated_by(&asked(r#"{"name":"t","arguments":{"a":2,"b":"x"}}"#)));
        assert!(!first.is_repeated_by(&asked(r#"{"name":"t"}"#)));
    }
}
