//! Whom a server's logs, progress and requests go to: a request of the client's, or its session.

use std::sync::{Arc, Mutex};

use mecha::env::inert;
use mecha::mcp::Object;
use mecha::registry::Ask;
use mecha::tool::async_trait;
use mecha_state::lock;
use scopeguard::defer;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::inputs::PendingInputs;
use super::outbox::{Outbox, Priority};
use super::peer::Client;
use crate::protocol::capabilities::{self, ELICIT, RelayError};
use crate::protocol::{Era, LogLevel, Outcome, RequestMeta, errors, json, jsonrpc};

pub(crate) const LOG: &str = "notifications/message";
pub(crate) const PROGRESS: &str = "notifications/progress";
pub(crate) const PROGRESS_TOKEN: &str = "progressToken";

tokio::task_local! {
    /// The registry asks the interlock's question on the call's own task, without naming the call.
    pub(crate) static CURRENT: Arc<Caller>;
}

pub(crate) struct Caller {
    pub(crate) client: Arc<Client>,
    pub(crate) era: Era,
    /// `Some` for a stateless request whose result may be `input_required`.
    pub(crate) inputs: Option<PendingInputs>,
    /// The capabilities for whose lack a server's request was last refused.
    pub(crate) missing: Mutex<Option<Value>>,
    attempt: Mutex<Attempt>,
}

/// What each retry of a stateless request replaces. A request in a session has only one.
#[derive(Default)]
struct Attempt {
    /// `None` while no request waits for the reply.
    outbox: Option<Arc<Outbox>>,
    progress_token: Option<Box<RawValue>>,
    meta: RequestMeta,
}

impl Caller {
    /// In the session era it stands for the session itself, until a request is attached.
    pub(crate) fn new(client: Arc<Client>, era: Era, takes_input: bool) -> Arc<Self> {
        let (inputs, (missing, attempt)) =
            (takes_input.then(PendingInputs::new), Default::default());
        Arc::new(Self { client, era, inputs, missing, attempt })
    }

    /// Takes a request or its retry. What precedes the reply goes to `outbox`.
    pub(crate) fn attach(&self, outbox: Arc<Outbox>, meta: RequestMeta, params: &Object) {
        let token = params.object("_meta").and_then(|mut meta| meta.remove(PROGRESS_TOKEN));
        let progress_token = token.filter(|token| token.get() != "null");
        *lock(&self.attempt) = Attempt { outbox: Some(outbox), progress_token, meta };
    }

    pub(crate) fn detach(&self) {
        let mut attempt = lock(&self.attempt);
        (attempt.outbox, attempt.progress_token) = (None, None);
    }

    pub(crate) fn is_attached(&self) -> bool {
        lock(&self.attempt).outbox.is_some()
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.era == Era::Stateless
    }

    /// The relayed capabilities that hold for this request.
    pub(crate) fn capabilities(&self) -> Object {
        match self.era {
            Era::Stateless => lock(&self.attempt).meta.capabilities.clone(),
            Era::Session => self.client.capabilities().unwrap_or_default(),
        }
    }

    /// All that the client has said of itself for this request, if that is kept.
    pub(crate) fn handshake(&self) -> Option<Object> {
        match self.era {
            Era::Stateless => lock(&self.attempt).meta.handshake.clone(),
            Era::Session => self.client.handshake(),
        }
    }

    pub(crate) fn wants_progress(&self) -> bool {
        lock(&self.attempt).progress_token.is_some()
    }

    /// Passes a server's progress on, under the client's own token.
    pub(crate) fn relay_progress(&self, mut params: Object) {
        let Some(token) = lock(&self.attempt).progress_token.clone() else { return };
        params.set(PROGRESS_TOKEN, &token);
        self.notify(Priority::Low, PROGRESS, Some(&params.to_raw()));
    }

    /// Passes a server's log on, under a logger that starts with the `server`'s name if that is given.
    pub(crate) fn relay_log(&self, server: Option<&str>, mut params: Object) {
        if let Some(server) = server {
            let logger = params.text("logger").map(|logger| format!("{server}/{logger}"));
            params.set("logger", logger.as_deref().unwrap_or(server));
        }
        self.log(Priority::Low, &params);
    }

    pub(crate) fn log_error(&self, message: &str) {
        let params = json!({"level": "error", "logger": "mecha", "data": message});
        self.log(Priority::Change, &json::object(&params));
    }

    fn log(&self, priority: Priority, params: &Object) {
        let threshold = match self.era {
            Era::Stateless => lock(&self.attempt).meta.log_level,
            Era::Session => lock(&self.client.log_level).or(Some(LogLevel::DEBUG)),
        };
        let level = LogLevel::parse(params.text("level")).ok();
        if level.zip(threshold).is_some_and(|(level, threshold)| level >= threshold) {
            self.notify(priority, LOG, Some(&params.to_raw()));
        }
    }

    pub(crate) fn notify(&self, priority: Priority, method: &str, params: Option<&RawValue>) {
        let outbox = lock(&self.attempt).outbox.clone();
        match outbox {
            Some(outbox) => outbox.push(priority, jsonrpc::notification(method, params)),
            None if self.is_stateless() => {}
            None => self.client.notify(priority, method, params),
        }
    }

    /// Checks a server's request and sends it to the client, which never sees the server's own id
    /// or progress token. One that `has_handshake` has had the client's own, and may ask anything.
    pub(crate) async fn relay_request(
        &self,
        server: &str,
        method: &str,
        params: Option<&RawValue>,
        has_handshake: bool,
    ) -> Result<Box<RawValue>, RelayError> {
        let offered = (!has_handshake || self.is_stateless()).then(|| self.capabilities());
        let has_params = params.is_some();
        let mut params = capabilities::check_request(offered.as_ref(), server, method, params)?;
        if method == ELICIT && capabilities::is_by_url(&params) && !self.is_stateless() {
            match params.text("elicitationId") {
                Some(id) => self.client.remember_elicitation(server, id),
                // A stateless server gives none, and a client in a session requires one.
                None => params.set("elicitationId", &jsonrpc::random_id()?),
            }
        }
        let (tokens, ours) = (&self.client.progress_tokens, jsonrpc::random_id()?);
        let mut meta = params.object("_meta").unwrap_or_default();
        if let Some(theirs) = meta.remove(PROGRESS_TOKEN) {
            meta.set(PROGRESS_TOKEN, &ours);
            params.set("_meta", &meta);
            lock(tokens).insert(ours.clone(), (server.to_owned(), theirs));
        }
        defer! { lock(tokens).remove(&ours); }
        Ok(self.request(method, has_params.then_some(params)).await?)
    }

    /// A question of mecha's own, and the reply if the user accepts it. Only the client's reply to
    /// our own id or key counts.
    pub(crate) async fn ask(&self, mark: &str, question: &str, mut form: Value) -> Option<Object> {
        capabilities::supports_forms(&self.capabilities()).then_some(())?;
        form["type"] = "object".into();
        let message = format!("[{mark}] {}", inert(question));
        let params = json::object(&json!({"message": message, "requestedSchema": form}));
        let reply = Object::parse(&self.request(ELICIT, Some(params)).await.ok()?)?;
        (reply.text("action")? == "accept").then_some(reply)
    }

    /// Sends the client a request, in the way of its era. Dropping the future cancels it.
    async fn request(&self, method: &str, params: Option<Object>) -> Outcome {
        let via = lock(&self.attempt).outbox.clone();
        match (self.era, &self.inputs) {
            (Era::Session, _) => {
                let params = params.map(|params| params.to_raw());
                self.client.request(via.as_deref(), method, params.as_deref()).await
            }
            (_, Some(inputs)) => inputs.request(method, params.unwrap_or_default()).await,
            _ => Err(errors::internal("the client cannot be asked in this kind of request")),
        }
    }
}

/// The interlock's question.
#[async_trait]
impl Ask for Caller {
    async fn approve(&self, question: &str) -> bool {
        let current = CURRENT.try_with(Arc::clone).ok();
        let caller = current.as_deref().unwrap_or(self);
        caller.ask("mecha interlock", question, json!({"properties": {}})).await.is_some()
    }
}
