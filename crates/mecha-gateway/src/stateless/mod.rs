//! Requests of the stateless revision, which bring their own terms and are never asked anything.
//!
//! When the interlock or an older server has a question, the call is parked and its client gets an
//! `input_required` result. The retry takes the same call up again; nothing is sent twice.

mod parking;
mod questions;
mod state;
mod terms;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mecha::mcp::{Object, RpcError};
use serde_json::value::RawValue;
use tokio::task::JoinSet;

pub(crate) use self::parking::Parking;
use self::parking::{Asked, Room};
pub(crate) use self::questions::Questions;
pub(crate) use self::state::relayed;
pub(crate) use self::terms::{Terms, revisions};
use crate::caller::Caller;
use crate::features::{Answer, Features};
use crate::outbox::Outbox;
use crate::refusal;

/// The methods whose result may be `input_required`.
const WITH_INPUT: [&str; 3] = ["tools/call", "prompts/get", "resources/read"];
/// The methods that only a session has.
const REMOVED: [&str; 3] = ["logging/setLevel", "resources/subscribe", "resources/unsubscribe"];
const NO_ROOM: &str = "the reply was dropped, because parked calls hold too much. The request may \
                       have had its effect.";

/// A request under way. Dropping it cancels it.
pub(crate) struct Call {
    caller: Arc<Caller>,
    work: BoxFuture<'static, Result<Answer, RpcError>>,
    has_own_task: bool,
}

impl Call {
    fn new(features: &Arc<Features>, caller: Arc<Caller>, method: &str, params: Object) -> Self {
        let (features, method) = (features.clone(), method.to_owned());
        let work = caller.clone().scope(async move { features.answer(&method, params).await });
        Self { caller, work: Box::pin(work), has_own_task: false }
    }

    /// Lets it go on while nobody waits for it, so that its end frees its place at the server.
    /// A result that comes meanwhile needs `room`.
    fn detach(&mut self, room: &Room) {
        self.caller.detach();
        if !std::mem::replace(&mut self.has_own_task, true) {
            let (mut task, caller, room) = (JoinSet::new(), self.caller.clone(), room.clone());
            let work = std::mem::replace(&mut self.work, Box::pin(std::future::pending()));
            task.spawn(async move {
                let outcome = work.await;
                let bytes = outcome.as_ref().map_or_else(|it| it.0.get(), |it| it.get()).len();
                match room.take(bytes) {
                    None if caller.is_parked() => (Err(refusal::internal(NO_ROOM)), None),
                    taken => (outcome, taken),
                }
            });
            self.work = Box::pin(async move {
                let ended = task.join_next().await.and_then(Result::ok).map(|(it, _room)| it);
                ended.unwrap_or_else(|| Err(refusal::internal("the request was cancelled")))
            });
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.caller.detach();
        self.caller.questions().inspect(|questions| questions.close());
    }
}

/// Answers a stateless request. What belongs to it before its reply goes to `outbox`.
pub(crate) async fn answer(
    features: &Arc<Features>,
    (id, method, mut params): (&RawValue, &str, Object),
    terms: Terms,
    outbox: Arc<Outbox>,
) -> Result<Answer, RpcError> {
    match method {
        "server/discover" => return Ok(Answer::of(Box::pin(features.clone().discover()).await)),
        "subscriptions/listen" => {
            return Box::pin(features.listen(id, &params, outbox)).await.map(Answer::of);
        }
        _ if REMOVED.contains(&method) => return Err(RpcError::method_not_found()),
        _ if terms.level.is_some() => Box::pin(features.ask_for_logs()).await,
        _ => {}
    }
    let takes_input = WITH_INPUT.contains(&method);
    let asked = Asked::new(method, &params);
    let (asked, mut call) =
        match takes_input.then(|| state::take_ticket(&mut params)).transpose()? {
            Some(Some(ticket)) => {
                let (first, call) = features.parking.resume(&ticket, &asked)?;
                call.caller.attach(outbox, &terms, &params);
                let responses = params.object("inputResponses").unwrap_or_default();
                call.caller.questions().inspect(|questions| questions.answer(&responses));
                (first, call)
            }
            _ => {
                let caller = Arc::new(Caller::stateless(features.client.clone(), takes_input));
                caller.attach(outbox, &terms, &params);
                (asked, Call::new(features, caller, method, params))
            }
        };
    let Some(questions) = call.caller.questions() else { return (&mut call.work).await };
    let requests = tokio::select! {
        biased;
        answer = &mut call.work => return answer,
        requests = questions.pending() => requests,
    };
    call.detach(&features.parking.room);
    let ticket = features.parking.park(asked, call)?;
    Ok(Answer::Question(state::parked(&ticket, &requests).into()))
}

#[cfg(test)]
#[tokio::test]
async fn a_result_that_waits_for_its_retry_takes_room() {
    let room = Room::new(100);
    let finished = async || {
        let caller = Arc::new(Caller::stateless(Arc::default(), true));
        let (done, is_done) = tokio::sync::oneshot::channel();
        let work = Box::pin(async move {
            done.send(()).unwrap();
            Ok(Answer::of(crate::wire::raw(&"x".repeat(60))))
        });
        let mut call = Call { caller, work, has_own_task: false };
        call.detach(&room);
        is_done.await.unwrap();
        call
    };
    let (mut kept, mut dropped) = (finished().await, finished().await);
    assert!((&mut dropped.work).await.is_err_and(|error| error.0.get().contains("was dropped")));
    assert!((&mut kept.work).await.is_ok());
    assert!((&mut finished().await.work).await.is_ok());
}
