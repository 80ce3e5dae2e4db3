//! Requests to a stateless client, which can only be put to it in an `input_required` result.

use std::sync::Mutex;

use mecha::mcp::Object;
use mecha_proto::RequestId;
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};

use crate::wire::Outcome;
use crate::{lock, refusal};

/// The open questions of one call.
pub(crate) struct Questions {
    /// `None` once the call is over.
    open: Mutex<Option<Vec<Question>>>,
    asked: Notify,
}

struct Question {
    /// No server sees it or can guess it.
    key: String,
    request: Object,
    answer: oneshot::Sender<Box<RawValue>>,
}

impl Default for Questions {
    fn default() -> Self {
        Self { open: Mutex::new(Some(Vec::new())), asked: Notify::new() }
    }
}

impl Questions {
    /// Waits for the retry that brings the answer. Dropping the future withdraws the question.
    pub(crate) async fn ask(&self, method: &str, mut params: Object) -> Outcome {
        let key = RequestId::random().map_err(|_| refusal::no_id())?.to_string();
        params.remove("elicitationId");
        let (mut request, (answer, answered)) = (Object::default(), oneshot::channel());
        request.set("method", method);
        request.set("params", &params);
        let unanswered = || refusal::internal("the client did not answer");
        {
            let mut open = lock(&self.open);
            let open = open.as_mut().ok_or_else(unanswered)?;
            open.retain(|question| !question.answer.is_closed());
            open.push(Question { key, request, answer });
        }
        self.asked.notify_one();
        answered.await.map_err(|_| unanswered())
    }

    /// Waits until there are any, and gives them as `inputRequests`.
    pub(super) async fn pending(&self) -> Object {
        loop {
            let mut requests = Object::default();
            for question in lock(&self.open).iter().flatten().filter(|it| !it.answer.is_closed()) {
                requests.set(&question.key, &question.request);
            }
            if requests.iter().next().is_some() {
                return requests;
            }
            self.asked.notified().await;
        }
    }

    /// Takes `inputResponses`. A question without a fitting one stays open, and is put again.
    pub(super) fn answer(&self, responses: &Object) {
        let answer_to = |key: &str| responses.get(key).filter(|it| it.get().starts_with('{'));
        let mut open = lock(&self.open);
        let Some(open) = open.as_mut() else { return };
        for question in open.extract_if(.., |question| answer_to(&question.key).is_some()) {
            let _withdrawn = answer_to(&question.key).map(|it| question.answer.send(it.to_owned()));
        }
    }

    /// Fails every question, now and later.
    pub(super) fn close(&self) {
        *lock(&self.open) = None;
    }
}
