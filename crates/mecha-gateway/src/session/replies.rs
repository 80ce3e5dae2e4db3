//! Where the replies to one body go: to the session's stream or an exchange, and together for a batch.

use std::sync::{Arc, Mutex};

use mecha::mcp::RpcError;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use super::exchange::Outgoing;
use crate::era::Era;
use crate::features::Answer;
use crate::outbox::{FULL_BYTES, Need, Outbox};
use crate::{lock, refusal, wire};

/// An exchange ends, and a batch is sent, when the last of its requests lets go of this.
pub(super) struct Replies {
    /// Takes what comes before the replies.
    pub(super) outbox: Arc<Outbox>,
    /// An exchange's way for its last message. Without one, that goes to the outbox too.
    last: Mutex<Option<oneshot::Sender<Outgoing>>>,
    is_exchange: bool,
    /// A batch's array so far, without its end.
    array: Mutex<Option<String>>,
    /// What the transport has set aside for the body, whose requests may outlast its connection.
    _held: Box<dyn Send + Sync>,
}

impl Replies {
    pub(super) fn new(
        outbox: Arc<Outbox>,
        last: Option<oneshot::Sender<Outgoing>>,
        held: impl Send + Sync + 'static,
    ) -> Arc<Self> {
        let (is_exchange, last, array) = (last.is_some(), Mutex::new(last), Mutex::default());
        Arc::new(Self { outbox, last, is_exchange, array, _held: Box::new(held) })
    }

    pub(super) fn is_exchange(&self) -> bool {
        self.is_exchange
    }

    pub(super) fn begin_batch(&self) {
        *lock(&self.array) = Some(String::new());
    }

    pub(super) fn is_batch(&self) -> bool {
        lock(&self.array).is_some()
    }

    pub(super) fn answer(
        &self,
        (era, id, method): (Era, &RawValue, &str),
        outcome: Result<Answer, RpcError>,
    ) {
        let waiting = self.outbox.bytes() + lock(&self.array).as_ref().map_or(0, String::len);
        match outcome {
            _ if waiting >= FULL_BYTES => {
                let why = format!(
                    "the reply was dropped, because {} MiB of others wait to be read. The request \
                     may have had its effect.",
                    FULL_BYTES >> 20
                );
                self.fail(id, &refusal::internal(&why), false);
            }
            Ok(answer) => self.send(Outgoing::reply(era.reply(id, method, answer))),
            Err(error) => self.fail(id, &era.error(error), false),
        }
    }

    /// Refuses a message that is not what the protocol asks for.
    pub(super) fn refuse(&self, id: &RawValue, error: &RpcError) {
        self.fail(id, error, true);
    }

    fn fail(&self, id: &RawValue, error: &RpcError, malformed: bool) {
        let reply = Outgoing::reply(wire::reply(id, Err(error)));
        self.send(Outgoing { code: refusal::code(error), malformed, ..reply });
    }

    fn send(&self, reply: Outgoing) {
        if let Some(array) = &mut *lock(&self.array) {
            let separator = if array.is_empty() { "[" } else { "," };
            return array.extend([separator, &reply.text]);
        }
        match lock(&self.last).take() {
            Some(last) => {
                self.outbox.count(reply.text.len());
                let _nobody_reads = last.send(reply);
            }
            None => self.outbox.push(Need::Essential, reply.text),
        }
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        let array = lock(&self.array).take();
        if let Some(array) = array.filter(|array| !array.is_empty()) {
            self.send(Outgoing::reply(array + "]"));
        }
        if self.is_exchange {
            self.outbox.close();
        }
    }
}

#[cfg(test)]
#[test]
fn a_result_gives_way_to_an_error_when_the_outbox_is_full() {
    use futures_util::FutureExt;

    let outbox = Arc::new(Outbox::default());
    outbox.push(Need::Essential, "x".repeat(FULL_BYTES));
    let (replies, request) =
        (Replies::new(outbox.clone(), None, ()), (Era::Session, RawValue::NULL, ""));
    replies.answer(request, Ok(Answer::of(wire::empty())));
    let next = || outbox.next().now_or_never().flatten().unwrap();
    next();
    assert!(next().contains("the reply was dropped"));
    replies.answer(request, Ok(Answer::of(wire::empty())));
    assert!(next().ends_with(r#""result":{}}"#));
}
