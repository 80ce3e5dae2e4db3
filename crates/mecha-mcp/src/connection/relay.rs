//! A server's own requests and notifications, on their way to the host.

use std::collections::HashMap;
use std::sync::Arc;

use mecha_proto::{Object, RpcError};
use serde_json::value::RawValue;
use tokio::task::{AbortHandle, JoinSet};

use crate::Host;

/// A server that asks more at once gets an error.
const MAX_OPEN: usize = 64;

/// A request's id, and its answer.
pub(super) type Answer = (Box<RawValue>, Result<Box<RawValue>, RpcError>);

pub(crate) struct Relay {
    pub(super) server: String,
    host: Option<Arc<dyn Host>>,
    answers: JoinSet<Answer>,
    open: HashMap<String, AbortHandle>,
}

impl Relay {
    pub(crate) fn new(server: &str, host: Option<Arc<dyn Host>>) -> Self {
        Self { server: server.to_owned(), host, answers: JoinSet::new(), open: HashMap::new() }
    }

    pub(super) fn host(&self) -> Option<&Arc<dyn Host>> {
        self.host.as_ref()
    }

    /// Passes a request to the host, or returns the error that refuses it.
    pub(super) fn request(
        &mut self,
        id: Box<RawValue>,
        method: String,
        params: Option<Box<RawValue>>,
    ) -> Option<Answer> {
        self.open.retain(|_, task| !task.is_finished());
        let Some(host) = self.host.clone() else {
            return Some((id, Err(RpcError::method_not_found())));
        };
        if self.open.len() >= MAX_OPEN || self.open.contains_key(id.get()) {
            return Some((
                id,
                Err(RpcError::new(-32600, "too many requests are open, or this id is in use")),
            ));
        }
        let (key, server) = (id.get().to_owned(), self.server.clone());
        let task = self
            .answers
            .spawn(async move { (id, host.request(&server, &method, params.as_deref()).await) });
        self.open.insert(key, task);
        None
    }

    pub(super) fn notification(&mut self, method: &str, params: Option<&RawValue>) {
        if method == "notifications/cancelled" {
            let params = params.and_then(Object::parse).unwrap_or_default();
            if let Some(task) = params.get("requestId").and_then(|id| self.open.remove(id.get())) {
                task.abort();
            }
        } else if let Some(host) = &self.host
            && (method != "notifications/tools/list_changed" || host.handshake().is_some())
        {
            host.notification(&self.server, method, params);
        }
    }

    /// The host's next answer. Safe to cancel.
    pub(super) async fn answer(&mut self) -> Answer {
        loop {
            match self.answers.join_next().await {
                Some(Ok(answer)) => return answer,
                Some(Err(_cancelled)) => {}
                None => std::future::pending().await,
            }
        }
    }
}
