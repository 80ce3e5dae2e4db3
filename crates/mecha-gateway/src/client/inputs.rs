//! Requests to a stateless client, which can only be sent in an `input_required` result.

use std::sync::Mutex;

use mecha::mcp::Object;
use mecha_state::lock;
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};

use crate::protocol::{Outcome, errors, jsonrpc};

/// The inputs that one call waits for.
pub(crate) struct PendingInputs {
    /// `None` once the call is over.
    open: Mutex<Option<Vec<Input>>>,
    added: Notify,
}

struct Input {
    /// No server sees it or can guess it.
    key: String,
    request: Object,
    response: oneshot::Sender<Box<RawValue>>,
}

impl PendingInputs {
    pub(super) fn new() -> Self {
        Self { open: Mutex::new(Some(Vec::new())), added: Notify::new() }
    }

    /// Waits for the retry that brings the response. Dropping the future withdraws the request.
    pub(super) async fn request(&self, method: &str, mut params: Object) -> Outcome {
        let key = jsonrpc::random_id()?;
        params.remove("elicitationId");
        let (mut request, (response, receiver)) = (Object::default(), oneshot::channel());
        request.set("method", method);
        request.set("params", &params);
        let unanswered = || errors::internal("the client did not answer");
        {
            let mut open = lock(&self.open);
            let open = open.as_mut().ok_or_else(unanswered)?;
            open.retain(|input| !input.response.is_closed());
            open.push(Input { key, request, response });
        }
        self.added.notify_one();
        receiver.await.map_err(|_| unanswered())
    }

    /// Waits until there are any, and gives them as `inputRequests`.
    pub(crate) async fn requests(&self) -> Object {
        loop {
            let mut requests = Object::default();
            for input in lock(&self.open).iter().flatten().filter(|it| !it.response.is_closed()) {
                requests.set(&input.key, &input.request);
            }
            if requests.iter().next().is_some() {
                return requests;
            }
            self.added.notified().await;
        }
    }

    /// Takes `inputResponses`. An input without a valid one stays open, and is asked for again.
    pub(crate) fn respond(&self, responses: &Object) {
        let response_to = |key: &str| responses.get(key).filter(|it| it.get().starts_with('{'));
        let mut open = lock(&self.open);
        let Some(open) = open.as_mut() else { return };
        for input in open.extract_if(.., |input| response_to(&input.key).is_some()) {
            let _withdrawn = response_to(&input.key).map(|it| input.response.send(it.to_owned()));
        }
    }

    /// Fails every request, now and later.
    pub(crate) fn close(&self) {
        *lock(&self.open) = None;
    }
}
