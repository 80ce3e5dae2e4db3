//! One client's session, apart from any transport: messages come in, and the outbox fills.

mod flights;
mod replies;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mecha::mcp::Object;
use mecha_proto::Frame;
use serde_json::value::RawValue;
use tokio::task::JoinSet;

use self::flights::Flights;
use self::replies::Replies;
use crate::client::Client;
use crate::features::Features;
use crate::wire::{self, Message};
use crate::{Gateway, refusal};

/// Dropping it cancels every request in flight.
pub(crate) struct Session {
    features: Arc<Features>,
    flights: Flights,
    /// The answer to `initialize`, which goes out before anything else is read.
    greeting: Option<BoxFuture<'static, ()>>,
    _watching_for_changes: JoinSet<()>,
}

impl Session {
    pub(crate) fn new(gateway: &Gateway, client: Arc<Client>) -> Self {
        let features = Arc::new(Features::new(gateway, client));
        gateway.relay.attach(&features);
        let mut watching = JoinSet::new();
        watching.spawn(features.clone().announce(gateway.registry.changes()));
        let flights = Flights::new(&gateway.limits);
        Self { features, flights, greeting: None, _watching_for_changes: watching }
    }

    /// Takes one message or batch. Wait for [`ready`](Self::ready) before the next.
    pub(crate) fn receive(&mut self, frame: Frame<'_>) {
        let alone = Replies::alone(&self.features.client);
        let refuse = |error| alone.send(RawValue::NULL, Err(&error));
        let Frame::Line(line) = frame else {
            let limit = self.features.limits.message_bytes;
            let why = format!("a message passed the limit of {limit} bytes (message_bytes)");
            return refuse(refusal::invalid_request(&why));
        };
        let Ok(text) = str::from_utf8(line.trim_ascii()) else {
            return refuse(refusal::not_json());
        };
        if text.is_empty() {
            return;
        }
        if !text.starts_with('[') {
            return self.take(text, &alone);
        }
        let most = self.flights.most();
        match wire::elements(text, most) {
            Ok(batch) if !batch.is_empty() => {
                let together = Replies::together(&self.features.client);
                batch.into_iter().for_each(|message| self.take(message.get(), &together));
            }
            Err(error) if !error.is_data() => refuse(refusal::not_json()),
            _ => refuse(refusal::invalid_request(&format!("a batch holds 1 to {most} messages"))),
        }
    }

    /// Waits until it can take another message.
    pub(crate) async fn ready(&mut self) {
        if let Some(greeting) = &mut self.greeting {
            greeting.await;
            self.greeting = None;
        }
        self.features.client.outbox.room().await;
    }

    /// The client sends no more: waits until its requests are answered. Safe to cancel.
    pub(crate) async fn finish(&mut self) {
        self.features.client.hang_up();
        self.flights.land().await;
    }

    fn take(&mut self, text: &str, replies: &Replies) {
        let client = &self.features.client;
        // Some clients never send `notifications/initialized`, so any message stands for it.
        if client.offer().is_some() {
            client.open();
        }
        match Message::parse(text) {
            Message::Request { id, method, params } => {
                match params.map_or(Some(Object::default()), Object::parse) {
                    Some(params) => self.request(id, method, params, text.len(), replies),
                    None => {
                        let error = refusal::invalid_params("'params' must be an object");
                        replies.send(id, Err(&error));
                    }
                }
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let params = params.and_then(Object::parse).unwrap_or_default();
                params.get("requestId").inspect(|id| self.flights.cancel(id));
            }
            Message::Notification { method, params } => self.features.notified(&method, params),
            Message::Reply { id: Some(id), outcome } => client.answered(id, outcome),
            Message::Reply { id: None, .. } => {}
            Message::Invalid(id, error) => replies.send(id, Err(&error)),
        }
    }

    fn request(
        &mut self,
        id: &RawValue,
        method: String,
        params: Object,
        size: usize,
        to: &Replies,
    ) {
        let refuse = |why| to.send(id, Err(&refusal::invalid_request(why)));
        let (features, own_id, replies) = (self.features.clone(), id.to_owned(), to.clone());
        match method.as_str() {
            "ping" => to.send(id, Ok(&wire::empty())),
            "initialize" if to.is_batch() => refuse("'initialize' cannot be part of a batch"),
            "initialize" if features.client.offer().is_some() => {
                refuse("this session is already initialized");
            }
            "initialize" => {
                self.greeting = Some(Box::pin(async move {
                    replies.send(&own_id, Ok(&features.initialize(&params).await));
                }));
            }
            _ => {
                let work = async move {
                    let answer = features.answer(&method, params).await;
                    replies.send(&own_id, answer.as_deref());
                };
                if let Err(error) = self.flights.launch(id, size, Box::pin(work)) {
                    to.send(id, Err(&error));
                }
            }
        }
    }
}
