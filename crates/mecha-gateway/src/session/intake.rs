//! Reading one body, and starting its requests in the era that each is of.

use std::sync::Arc;

use futures_util::future::AbortHandle;
use mecha::mcp::{Object, RpcError};
use serde_json::value::RawValue;

use super::Inner;
use super::replies::Replies;
use crate::caller::Caller;
use crate::era::Era;
use crate::features::Answer;
use crate::refusal;
use crate::stateless::{self, Terms};
use crate::wire::{self, Message};

/// The one revision that has batches.
const WITH_BATCHES: &str = "2025-03-26";

pub(super) struct Intake<'a> {
    session: &'a Inner,
    replies: Arc<Replies>,
    /// The body has only a credential in common with others, so it cannot answer or cancel those.
    is_apart: bool,
    pub(super) owes_reply: bool,
    pub(super) launched: Option<AbortHandle>,
}

struct Request<'a> {
    id: &'a RawValue,
    method: String,
    params: Object,
    bytes: usize,
}

impl<'a> Intake<'a> {
    pub(super) fn new(session: &'a Inner, replies: Arc<Replies>, is_apart: bool) -> Self {
        Self { session, replies, is_apart, owes_reply: false, launched: None }
    }

    pub(super) fn too_long(&mut self) {
        let limit = self.session.features.limits.message_bytes;
        let why = format!("a message passed the limit of {limit} bytes (message_bytes)");
        self.refuse(RawValue::NULL, &refusal::invalid_request(&why));
    }

    pub(super) fn body(&mut self, body: &[u8]) {
        let taken = match str::from_utf8(body.trim_ascii()) {
            Ok(text) if text.starts_with('[') => self.batch(text),
            Ok(text) => return self.message(text),
            Err(_) => Err(refusal::not_json()),
        };
        taken.unwrap_or_else(|error| self.refuse(RawValue::NULL, &error));
    }

    fn batch(&mut self, text: &str) -> Result<(), RpcError> {
        let most = self.session.flights.most();
        let revision = self.session.features.client.revision();
        let why = match wire::elements(text, most) {
            Err(error) if !error.is_data() => return Err(refusal::not_json()),
            _ if self.is_apart || revision.is_none_or(|it| it.as_str() != WITH_BATCHES) => {
                format!("only revision {WITH_BATCHES} has batches; send the messages one by one")
            }
            Ok(batch) if !batch.is_empty() => {
                self.replies.begin_batch();
                batch.into_iter().for_each(|message| self.message(message.get()));
                return Ok(());
            }
            _ => format!("a batch holds 1 to {most} messages"),
        };
        Err(refusal::invalid_request(&why))
    }

    fn message(&mut self, text: &str) {
        let features = &self.session.features;
        // Some clients never send `notifications/initialized`, so any message stands for it.
        if features.client.offer().is_some() {
            features.client.open();
        }
        match Message::parse(text) {
            Message::Request { id, method, params } => {
                match params.map_or(Some(Object::default()), Object::parse) {
                    Some(params) if has_unreadable_meta(&params) => {
                        self.refuse(id, &refusal::not_an_object("_meta"))
                    }
                    Some(params) => self.request(Request { id, method, params, bytes: text.len() }),
                    None => self.refuse(id, &refusal::not_an_object("params")),
                }
            }
            Message::Invalid(id, error) => self.refuse(id, &error),
            _ if self.is_apart => {}
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let params = params.and_then(Object::parse).unwrap_or_default();
                params.get("requestId").inspect(|id| self.session.flights.cancel(id));
            }
            Message::Notification { method, params } => features.notified(&method, params),
            Message::Reply { id: Some(id), outcome } => features.client.answered(id, outcome),
            Message::Reply { id: None, .. } => {}
        }
    }

    fn request(&mut self, request: Request<'_>) {
        self.owes_reply = true;
        let (id, has_session) = (request.id, self.session.features.client.offer().is_some());
        let invalid = refusal::invalid_request;
        match request.method.as_str() {
            _ if self.is_apart => self.stateless(request),
            "initialize" => self.initialize(request),
            "server/discover" => self.stateless(request),
            _ if Terms::are_claimed(&request.params, has_session) => self.stateless(request),
            "ping" => self.replies.answer((Era::Session, id, ""), Ok(Answer::of(wire::empty()))),
            _ if has_session => self.in_session(request),
            _ if self.session.features.has_joined() => self.stateless(request),
            // A server that started now could not be told what the client offers.
            _ => self.refuse(id, &invalid("send 'initialize' first, or a revision in '_meta'")),
        }
    }

    fn initialize(&mut self, Request { id, method, params, bytes }: Request<'_>) {
        let (features, replies) = (self.session.features.clone(), self.replies.clone());
        if !features.introduce(&params) {
            return self
                .refuse(id, &refusal::invalid_request("this session is already initialized"));
        }
        let (greeting, own_id) = (self.session.greeting.clone().try_lock_owned(), id.to_owned());
        self.launch(id, bytes, async move {
            let answer = Answer::of(features.initialize().await);
            replies.answer((Era::Session, &own_id, &method), Ok(answer));
            drop(greeting);
        });
    }

    fn in_session(&mut self, Request { id, method, params, bytes }: Request<'_>) {
        let (features, replies) = (self.session.features.clone(), self.replies.clone());
        let caller = Caller::in_session(features.client.clone(), replies.outbox.clone(), &params);
        let own_id = id.to_owned();
        let work = async move {
            let answer = features.answer(&method, params).await;
            replies.answer((Era::Session, &own_id, &method), answer);
        };
        self.launch(id, bytes, Arc::new(caller).scope(work));
    }

    fn stateless(&mut self, Request { id, method, mut params, bytes }: Request<'_>) {
        if self.replies.is_batch() {
            let why = "a stateless request cannot be part of a batch";
            return self.refuse(id, &refusal::invalid_request(why));
        }
        let terms = match Terms::take(&mut params) {
            Ok(terms) => terms,
            Err(error) => return self.refuse(id, &error),
        };
        // It came with a session's headers, which nobody has held against it.
        if self.replies.is_exchange() && !self.is_apart {
            let why = "the header mcp-protocol-version is missing or does not match the body";
            return self.refuse(id, &RpcError::new(refusal::HEADER_MISMATCH, why));
        }
        let (features, replies) = (self.session.features.clone(), self.replies.clone());
        features.join();
        let own_id = id.to_owned();
        self.launch(id, bytes, async move {
            let (request, outbox) = ((&*own_id, &*method, params), replies.outbox.clone());
            let answer = stateless::answer(&features, request, terms, outbox).await;
            replies.answer((Era::Stateless, &own_id, &method), answer);
        });
    }

    fn launch(
        &mut self,
        id: &RawValue,
        bytes: usize,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        match self.session.flights.launch(id, bytes, work) {
            Ok(work) => self.launched = Some(work),
            Err(error) => self.replies.answer((Era::Session, id, ""), Err(error)),
        }
    }

    fn refuse(&mut self, id: &RawValue, error: &RpcError) {
        self.owes_reply = true;
        self.replies.refuse(id, error);
    }
}

/// Such a request would go on without its `_meta`, and its sender would never know.
fn has_unreadable_meta(params: &Object) -> bool {
    params.get("_meta").is_some_and(|it| it.get().starts_with('{') && Object::parse(it).is_none())
}
