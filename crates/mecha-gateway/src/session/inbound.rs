//! Reading one body, and dispatching each of its requests in its own era.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::AbortHandle;
use mecha::mcp::{Object, RpcError};
use mecha_proto::{Frame, elements};
use mecha_state::lock;
use serde_json::value::RawValue;

use super::Session;
use super::replies::Replies;
use crate::client::{Caller, Outbox};
use crate::protocol::errors::{self, invalid_request};
use crate::protocol::{Answer, Era, Message, RequestMeta, Result, jsonrpc};

/// The one revision that has batches.
const WITH_BATCHES: &str = "2025-03-26";

/// What comes back for one posted body: the messages that belong to its request, then the reply.
pub(crate) struct Exchange {
    /// It closes without a reply if the request is cancelled.
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) era: Era,
    cancel_on_drop: Option<AbortHandle>,
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.outbox.abandon();
        if let Some(request) = &self.cancel_on_drop {
            request.abort();
        }
    }
}

impl Session {
    /// Takes a message or batch, whose replies come from [`next`](Self::next). Wait for
    /// [`ready`](Self::ready) before another. `held` lives as long as its requests do.
    pub(crate) fn receive(&self, frame: Frame<'_>, held: impl Send + Sync + 'static) {
        let replies = Replies::new(self.client.outbox.clone(), false, held);
        let mut inbound = Inbound::new(self, replies, Era::Session);
        match frame {
            Frame::Line(line) if line.trim_ascii().is_empty() => {}
            Frame::Line(line) => inbound.body(&line),
            // Its id may come last, so it is answered when it has ended.
            Frame::TooLong => {}
            Frame::Dropped(message) => {
                let limit = self.dispatcher.servers.limits.message_bytes;
                let why = format!("a message passed the limit of {limit} bytes (message_bytes)");
                let error = invalid_request(&why);
                inbound.reject(message.request().unwrap_or(RawValue::NULL), &error);
                if let Some(id) = message.reply_to() {
                    self.client.receive_reply(id, Err(error));
                }
            }
        }
    }

    /// Takes a body whose HTTP headers are of this `era`. `None` if it needs no reply. Dropping the
    /// exchange cancels only a stateless request. `held` lives as long as its requests do.
    pub(crate) fn post(
        &self,
        era: Era,
        body: &[u8],
        held: impl Send + Sync + 'static,
    ) -> Option<Exchange> {
        let outbox = Arc::default();
        self.exchanges.push(&outbox);
        let mut inbound = Inbound::new(self, Replies::new(outbox.clone(), true, held), era);
        inbound.body(body);
        let cancel_on_drop = inbound.spawned.filter(|_| era == Era::Stateless);
        inbound.needs_reply.then_some(Exchange { outbox, era, cancel_on_drop })
    }
}

struct Inbound<'a> {
    session: &'a Session,
    replies: Arc<Replies>,
    /// The body shares only a credential with other requests, so it cannot answer or cancel them.
    is_stateless: bool,
    needs_reply: bool,
    spawned: Option<AbortHandle>,
}

impl<'a> Inbound<'a> {
    fn new(session: &'a Session, replies: Replies, era: Era) -> Self {
        let (replies, is_stateless) = (Arc::new(replies), era == Era::Stateless);
        Self { session, replies, is_stateless, needs_reply: false, spawned: None }
    }

    fn body(&mut self, body: &[u8]) {
        let taken = match str::from_utf8(body.trim_ascii()) {
            Ok(text) if text.starts_with('[') => self.batch(text),
            Ok(text) => return self.message(text),
            Err(_) => Err(errors::parse_error()),
        };
        taken.unwrap_or_else(|error| self.reject(RawValue::NULL, &error));
    }

    fn batch(&mut self, text: &str) -> Result<()> {
        let (max, revision) = (self.session.requests.max, self.session.client.revision());
        let array = serde_json::from_str(text).map_err(|_| errors::parse_error())?;
        let why = match elements(array, max) {
            _ if self.is_stateless || revision.is_none_or(|it| it.as_str() != WITH_BATCHES) => {
                format!("only revision {WITH_BATCHES} has batches; send the messages one by one")
            }
            Some(batch) if !batch.is_empty() => {
                *lock(&self.replies.batch) = Some(String::new());
                batch.into_iter().for_each(|message| self.message(message.get()));
                return Ok(());
            }
            _ => format!("a batch holds 1 to {max} messages"),
        };
        Err(invalid_request(&why))
    }

    fn message(&mut self, text: &str) {
        let Session { client, dispatcher, requests, .. } = self.session;
        // Some clients never send `notifications/initialized`, so any message stands for it.
        client.open();
        match Message::parse(text) {
            Message::Request { id, method, params } => {
                self.needs_reply = true;
                let started = self.request(id, method, params, text.len());
                started.unwrap_or_else(|error| self.reject(id, &error));
            }
            Message::Invalid(id, error) => self.reject(id, &error),
            _ if self.is_stateless => {}
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let params = params.and_then(Object::parse).unwrap_or_default();
                if let Some(id) = params.get("requestId") {
                    requests.cancel(id);
                }
            }
            Message::Notification { method, params } => {
                if !dispatcher.notification(&method, params) {
                    self.unknown_notification(method, params, text.len());
                }
            }
            Message::Reply { id: Some(id), outcome } => client.receive_reply(id, outcome),
            Message::Reply { id: None, .. } => {}
        }
    }

    /// It may wait for the server or the interlock, so it is kept and bounded as a request is.
    fn unknown_notification(&self, method: String, params: Option<&RawValue>, bytes: usize) {
        let Session { dispatcher, requests, is_registered, .. } = self.session;
        if dispatcher.servers.is_transparent && is_registered.load(Ordering::Relaxed) {
            let (dispatcher, params) = (dispatcher.clone(), params.map(RawValue::to_owned));
            let held = self.replies.held.clone();
            let work = async move {
                dispatcher.pass_on_notification(&method, params.as_deref()).await;
                drop(held);
            };
            let _dropped_over_the_limit = requests.spawn(RawValue::NULL, bytes, work);
        }
    }

    /// Starts a request, or gives the error to reject it with.
    fn request(
        &mut self,
        id: &RawValue,
        method: String,
        params: Option<&RawValue>,
        bytes: usize,
    ) -> Result<()> {
        let (mut params, session) = (jsonrpc::params(params)?, self.session);
        // It would be forwarded without its `_meta`, and its sender would never know.
        let is_unreadable =
            |it: &RawValue| it.get().starts_with('{') && Object::parse(it).is_none();
        if params.get("_meta").is_some_and(is_unreadable) {
            return Err(errors::not_an_object("_meta"));
        }
        let era = self.era(&method, &params)?;
        let (dispatcher, replies, own_id) =
            (session.dispatcher.clone(), self.replies.clone(), id.to_owned());
        let spawned = match (era, method.as_str()) {
            // A ping starts no server.
            (Era::Session, "ping")
                if !dispatcher.servers.is_only_running() || session.client.revision().is_none() =>
            {
                replies.answer(era, id, &method, Ok(Answer::empty()));
                return Ok(());
            }
            (Era::Session, "initialize") => {
                if !session.client.initialize(params, dispatcher.servers.is_exclusive()) {
                    return Err(invalid_request("this session is already initialized"));
                }
                let follows_stateless = !session.register();
                let initializing = session.initializing.clone().try_lock_owned();
                session.requests.spawn(id, bytes, async move {
                    let answer = dispatcher.initialize(follows_stateless).await;
                    replies.answer(era, &own_id, &method, answer);
                    drop(initializing);
                })
            }
            (Era::Session, _) => {
                let caller = Caller::new(session.client.clone(), era, false);
                caller.attach(replies.outbox.clone(), RequestMeta::default(), &params);
                session.requests.spawn(id, bytes, async move {
                    let answer = dispatcher.request(caller, &method, params).await;
                    let answer = answer.map(|it| it.given_by(dispatcher.servers.only_info()));
                    replies.answer(era, &own_id, &method, answer);
                })
            }
            (Era::Stateless, _) => {
                let (meta, outbox) = (self.stateless_meta(&mut params)?, replies.outbox.clone());
                if session.register() {
                    dispatcher.introduce(&meta);
                }
                session.requests.spawn(id, bytes, async move {
                    let answer =
                        dispatcher.stateless_request(&own_id, &method, params, meta, outbox).await;
                    let answer = answer.map(|it| it.given_by(dispatcher.servers.only_info()));
                    replies.answer(era, &own_id, &method, answer);
                })
            }
        };
        match spawned {
            Ok(request) => self.spawned = Some(request),
            Err(error) => self.replies.answer(Era::Session, id, "", Err(error)),
        }
        Ok(())
    }

    fn era(&self, method: &str, params: &Object) -> Result<Era> {
        let is_initialized = self.session.client.revision().is_some();
        match method {
            _ if self.is_stateless => Ok(Era::Stateless),
            "initialize" => Ok(Era::Session),
            "server/discover" => Ok(Era::Stateless),
            _ if RequestMeta::is_present(params, is_initialized) => Ok(Era::Stateless),
            _ if is_initialized || method == "ping" => Ok(Era::Session),
            _ if self.session.is_registered.load(Ordering::Relaxed) => Ok(Era::Stateless),
            // A server that started now could not be told the client's capabilities.
            _ => Err(invalid_request("send 'initialize' first, or a revision in '_meta'")),
        }
    }

    fn stateless_meta(&self, params: &mut Object) -> Result<RequestMeta> {
        if lock(&self.replies.batch).is_some() {
            return Err(invalid_request("a stateless request cannot be part of a batch"));
        }
        let meta = RequestMeta::take(params)?;
        // It came with a session's headers, which have not been compared with it.
        if self.replies.is_exchange && !self.is_stateless {
            let why = "the header mcp-protocol-version is missing or does not match the body";
            return Err(RpcError::new(errors::HEADER_MISMATCH, why));
        }
        Ok(meta)
    }

    /// Rejects a message that is not what the protocol asks for.
    fn reject(&mut self, id: &RawValue, error: &RpcError) {
        self.needs_reply = true;
        self.replies.fail(id, error, true);
    }
}
