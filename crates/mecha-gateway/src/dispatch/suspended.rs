//! Calls that wait for a stateless client's retry. Each credential has its own.
//!
//! When the interlock or an older server has a question, the call is suspended and its client gets
//! an `input_required` result. The retry resumes the same call; nothing is sent twice.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use mecha::mcp::Object;
use mecha_state::lock;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use crate::client::Caller;
use crate::protocol::{Answer, Result, errors, input_required, json, jsonrpc};

const RETRY_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const MAX_CALLS: usize = 256;
/// For the calls' parameters, and the results that wait for a retry.
const MAX_BYTES: usize = 256 << 20;
const OVER_BUDGET: &str = "the reply was dropped, because suspended calls hold too much. The \
                           request may have had its effect.";

/// What a retry has to repeat.
pub(super) struct RequestIdentity {
    method: String,
    members: [Option<Box<RawValue>>; 3],
    /// The size of all its parameters, which the call holds.
    bytes: usize,
}

impl RequestIdentity {
    pub(super) fn new(method: &str, params: &Object) -> Self {
        let member = |name| params.get(name).filter(|it| !matches!(it.get(), "null" | "{}"));
        let members = ["name", "uri", "arguments"].map(|name| member(name).map(ToOwned::to_owned));
        Self { method: method.to_owned(), members, bytes: json::size(params) }
    }

    /// A client may write the same value in another way. The server always gets the first.
    fn is_repeated_by(&self, retry: &Self) -> bool {
        let tree = |raw: &RawValue| serde_json::from_str::<Value>(raw.get()).ok();
        let same = |pair: (&Option<Box<RawValue>>, &Option<Box<RawValue>>)| match pair {
            (Some(a), Some(b)) => a.get() == b.get() || tree(a).is_some_and(|a| Some(a) == tree(b)),
            (a, b) => a.is_none() && b.is_none(),
        };
        self.method == retry.method && self.members.iter().zip(&retry.members).all(same)
    }
}

/// A stateless request that is running. Dropping it cancels it.
pub(super) struct Call {
    pub(super) caller: Arc<Caller>,
    work: BoxFuture<'static, Result<Answer>>,
    has_own_task: bool,
}

impl Call {
    pub(super) fn new(
        caller: Arc<Caller>,
        work: impl Future<Output = Result<Answer>> + Send + 'static,
    ) -> Self {
        Self { caller, work: Box::pin(work), has_own_task: false }
    }

    /// Lets it run while nobody waits for it, so that its end frees its slot at the server. A
    /// result that comes meanwhile counts against `budget`.
    fn detach(&mut self, budget: &Arc<Semaphore>) {
        self.caller.detach();
        if !std::mem::replace(&mut self.has_own_task, true) {
            let (mut task, caller, budget) = (JoinSet::new(), self.caller.clone(), budget.clone());
            let work = std::mem::replace(&mut self.work, Box::pin(std::future::pending()));
            task.spawn(async move {
                let outcome = work.await;
                let bytes = outcome.as_ref().map_or_else(|it| it.0.get(), |it| it.json.get()).len();
                match reserve(&budget, bytes) {
                    None if !caller.is_attached() => (Err(errors::internal(OVER_BUDGET)), None),
                    reserved => (outcome, reserved),
                }
            });
            self.work = Box::pin(async move {
                let ended = task.join_next().await.and_then(Result::ok).map(|(it, _reserved)| it);
                ended.unwrap_or_else(|| Err(errors::internal("the request was cancelled")))
            });
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.caller.detach();
        if let Some(inputs) = &self.caller.inputs {
            inputs.close();
        }
    }
}

fn reserve(budget: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
    budget.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
}

pub(super) struct SuspendedCalls<C> {
    /// `None` once it is closed.
    by_id: Arc<Mutex<Option<Table<C>>>>,
    budget: Arc<Semaphore>,
}

type Table<C> = HashMap<String, Suspended<C>>;

struct Suspended<C> {
    call: C,
    identity: RequestIdentity,
    _reserved: OwnedSemaphorePermit,
    _expiry: JoinSet<()>,
}

impl<C> Default for SuspendedCalls<C> {
    fn default() -> Self {
        let by_id = Arc::new(Mutex::new(Some(HashMap::new())));
        Self { by_id, budget: Arc::new(Semaphore::new(MAX_BYTES)) }
    }
}

impl SuspendedCalls<Call> {
    /// Runs a call to its end, or suspends it as soon as it needs input.
    pub(super) async fn run(&self, identity: RequestIdentity, mut call: Call) -> Result<Answer> {
        let Some(inputs) = &call.caller.inputs else { return (&mut call.work).await };
        let requests = tokio::select! {
            biased;
            answer = &mut call.work => return answer,
            requests = inputs.requests() => requests,
        };
        call.detach(&self.budget);
        Ok(input_required::suspended(&self.suspend(identity, call)?, &requests))
    }
}

impl<C: Send + 'static> SuspendedCalls<C> {
    /// Gives the call's id, which cannot be guessed.
    fn suspend(&self, identity: RequestIdentity, call: C) -> Result<String> {
        let refuse = |why: &str| {
            errors::internal(&format!(
                "the request needs input, and {why}. It was cancelled, and may have had part of \
                 its effect."
            ))
        };
        let (id, mut all) = (jsonrpc::random_id()?, lock(&self.by_id));
        let all = all.as_mut().ok_or_else(|| refuse("the gateway is stopping"))?;
        let reserved = reserve(&self.budget, identity.bytes).filter(|_| all.len() < MAX_CALLS);
        let Some(reserved) = reserved else {
            let mib = MAX_BYTES >> 20;
            return Err(refuse(&format!(
                "the limit of {MAX_CALLS} such, or {mib} MiB, is reached"
            )));
        };
        let (mut expiry, table, key) = (JoinSet::new(), Arc::downgrade(&self.by_id), id.clone());
        expiry.spawn(async move {
            tokio::time::sleep(RETRY_TIMEOUT).await;
            let _expired = table.upgrade().and_then(|all| lock(&all).as_mut()?.remove(&key));
        });
        all.insert(id.clone(), Suspended { call, identity, _reserved: reserved, _expiry: expiry });
        Ok(id)
    }

    /// Gives the call and its first request, once, and only to a retry of the same request.
    pub(super) fn resume(&self, id: &str, retry: &RequestIdentity) -> Result<(RequestIdentity, C)> {
        let mut all = lock(&self.by_id);
        let is_same = |it: &Suspended<C>| it.identity.is_repeated_by(retry);
        let found = all.as_mut().filter(|all| all.get(id).is_some_and(is_same));
        let found = found.and_then(|all| all.remove(id));
        found.map(|it| (it.identity, it.call)).ok_or_else(input_required::unknown_state)
    }

    /// Drops every call, and takes no more.
    pub(super) fn close(&self) {
        let _dropped_without_the_lock = lock(&self.by_id).take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(params: &str) -> RequestIdentity {
        RequestIdentity::new("tools/call", &serde_json::from_str(params).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_nobody_comes_back_for_is_dropped() {
        let (calls, call) = (SuspendedCalls::default(), Arc::new(()));
        let [early, late] = [(); 2].map(|()| calls.suspend(request("{}"), call.clone()).unwrap());
        tokio::time::sleep(RETRY_TIMEOUT / 2).await;
        assert!(calls.resume(&early, &request("{}")).is_ok());
        tokio::time::sleep(RETRY_TIMEOUT).await;
        assert_eq!(Arc::strong_count(&call), 1);
        assert!(calls.resume(&late, &request("{}")).is_err());
    }

    #[tokio::test]
    async fn there_is_room_again_once_a_call_is_resumed() {
        let calls = SuspendedCalls::default();
        let ids: Vec<_> =
            (0..MAX_CALLS).map(|_| calls.suspend(request("{}"), ()).unwrap()).collect();
        assert!(calls.suspend(request("{}"), ()).unwrap_err().0.get().contains("limit of 256"));
        calls.resume(&ids[0], &request("{}")).unwrap();
        calls.suspend(request("{}"), ()).unwrap();
    }

    #[tokio::test]
    async fn every_parameter_takes_room_until_the_call_is_resumed() {
        let calls =
            SuspendedCalls { budget: Arc::new(Semaphore::new(100)), ..SuspendedCalls::default() };
        let padded = || request(&format!(r#"{{"_meta":{{"padding":"{:50}"}}}}"#, ""));
        let id = calls.suspend(padded(), ()).unwrap();
        assert!(calls.suspend(padded(), ()).is_err());
        let (first, ()) = calls.resume(&id, &request("{}")).unwrap();
        assert_eq!(first.bytes, padded().bytes);
        calls.suspend(padded(), ()).unwrap();
    }

    #[test]
    fn a_retry_may_spell_its_arguments_anew_but_not_change_them() {
        let first = request(r#"{"name":"t","arguments":{"a":1,"b":"x"}}"#);
        assert!(
            first.is_repeated_by(&request(r#"{"arguments":{"b":"\u0078", "a":1},"name":"t"}"#))
        );
        assert!(!first.is_repeated_by(&request(r#"{"name":"t","arguments":{"a":2,"b":"x"}}"#)));
        assert!(!first.is_repeated_by(&request(r#"{"name":"t"}"#)));
    }

    #[tokio::test]
    async fn a_result_that_waits_for_its_retry_takes_room() {
        let budget = Arc::new(Semaphore::new(100));
        let finished = async || {
            let caller = Caller::new(Arc::default(), crate::protocol::Era::Stateless, true);
            let (done, is_done) = tokio::sync::oneshot::channel();
            let work = Box::pin(async move {
                done.send(()).unwrap();
                Ok(Answer::complete(json::raw(&"x".repeat(60))))
            });
            let mut call = Call { caller, work, has_own_task: false };
            call.detach(&budget);
            is_done.await.unwrap();
            call
        };
        let (mut kept, mut dropped) = (finished().await, finished().await);
        assert!(
            (&mut dropped.work).await.is_err_and(|error| error.0.get().contains("was dropped"))
        );
        assert!((&mut kept.work).await.is_ok());
        assert!((&mut finished().await.work).await.is_ok());
    }
}
