//! Where the replies to one body go: to the session's stream or an exchange, and together for a batch.

use std::sync::{Arc, Mutex};

use mecha::mcp::RpcError;
use mecha_state::lock;
use serde_json::value::RawValue;

use crate::client::{Outbox, Outgoing};
use crate::protocol::{Answer, Era, Result, errors, jsonrpc};

/// While this many bytes wait to be read, a result is replaced by a short error.
const MAX_UNREAD_BYTES: usize = 128 << 20;

/// An exchange ends, and a batch is sent, when the last of its requests drops this.
pub(super) struct Replies {
    pub(super) outbox: Arc<Outbox>,
    /// The outbox is this body's own.
    pub(super) is_exchange: bool,
    /// A batch's array so far, without its closing bracket.
    pub(super) batch: Mutex<Option<String>>,
    /// The transport's reservation for the body, whose requests may outlast its connection.
    pub(super) held: Arc<dyn Send + Sync>,
}

impl Replies {
    pub(super) fn new(
        outbox: Arc<Outbox>,
        is_exchange: bool,
        held: impl Send + Sync + 'static,
    ) -> Self {
        Self { outbox, is_exchange, batch: Mutex::default(), held: Arc::new(held) }
    }

    pub(super) fn answer(&self, era: Era, id: &RawValue, method: &str, outcome: Result<Answer>) {
        let unread = self.outbox.bytes() + lock(&self.batch).as_ref().map_or(0, String::len);
        match outcome {
            _ if unread >= MAX_UNREAD_BYTES => {
                let why = format!(
                    "the reply was dropped, because {} MiB of others wait to be read. The request \
                     may have had its effect.",
                    MAX_UNREAD_BYTES >> 20
                );
                self.fail(id, &errors::internal(&why), false);
            }
            Ok(answer) => self.send(era.reply(id, method, answer), None, false),
            Err(error) => self.fail(id, &era.error(error), false),
        }
    }

    pub(super) fn fail(&self, id: &RawValue, error: &RpcError, is_bad_request: bool) {
        self.send(jsonrpc::error_reply(id, error), errors::code(error), is_bad_request);
    }

    fn send(&self, text: String, error_code: Option<i64>, is_bad_request: bool) {
        if let Some(array) = &mut *lock(&self.batch) {
            return array.extend([if array.is_empty() { "[" } else { "," }, &text]);
        }
        let is_last = self.is_exchange;
        self.outbox.send(Outgoing {
            text,
            is_last,
            error_code,
            is_bad_request,
            ..Default::default()
        });
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        let batch = lock(&self.batch).take();
        if let Some(array) = batch.filter(|array| !array.is_empty()) {
            self.send(array + "]", None, false);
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
    outbox.push(Default::default(), "x".repeat(MAX_UNREAD_BYTES));
    let replies = Replies::new(outbox.clone(), false, ());
    replies.answer(Era::Session, RawValue::NULL, "", Ok(Answer::empty()));
    let next = || outbox.next().now_or_never().flatten().unwrap().text;
    next();
    assert!(next().contains("the reply was dropped"));
    replies.answer(Era::Session, RawValue::NULL, "", Ok(Answer::empty()));
    assert!(next().ends_with(r#""result":{}}"#));
}
