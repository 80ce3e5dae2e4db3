//! The transport to a remote server, which connects the pending HTTP requests to Streamable HTTP or
//! HTTP+SSE.

use std::collections::VecDeque;
use std::time::Duration;

use mecha_config::{McpServerConfig, Transport as Configured};
use mecha_proto::{Frame, RequestId};
use tokio::time::timeout;

use super::legacy_sse::LegacySse;
use super::message::Outgoing;
use super::origin::OriginClient;
use super::pending::{HttpEvent, PendingRequests, RequestKey, ResponseEnd};
use super::response::BufferedResponse;
use super::streamable::Streamable;
use crate::error::{Failure, HttpError, HttpErrorKind};
use crate::transport::{Incoming, Transport, until};

/// At a close, how long the last notifications may take, and then the DELETE.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// What waits to be delivered.
pub(super) type Delivery = Incoming<'static>;

impl Delivery {
    pub(super) fn message(text: Vec<u8>) -> Self {
        Self::Frame(Frame::Line(text.into()))
    }

    /// The result of a request whose HTTP response did not hold its reply.
    pub(super) fn instead_of_reply(id: RequestId, end: ResponseEnd, origin: &OriginClient) -> Self {
        let failure = match end {
            ResponseEnd::Buffered(answer) => match answer.rejection(id) {
                Some(reply) => return Self::message(reply),
                None => answer.failure(origin),
            },
            ResponseEnd::Failed(failure) | ResponseEnd::Stream(_, Some(failure)) => failure,
            ResponseEnd::Stream(_, None) => HttpError {
                kind: HttpErrorKind::Unanswered,
                message: "it closed the response before the reply".into(),
                status: Some(200),
                rpc: None,
                retry_after: None,
            },
        };
        Self::Lost(id, Failure::Http(failure))
    }
}

/// The state that Streamable HTTP and HTTP+SSE share.
pub(super) struct HttpState {
    pub(super) requests: PendingRequests,
    pub(super) deliveries: VecDeque<Delivery>,
}

impl HttpState {
    pub(super) fn origin(&self) -> &OriginClient {
        &self.requests.origin
    }

    /// Acts as if the server had announced a change of tools, so that they are checked again.
    pub(super) fn invalidate_tools(&mut self) {
        let notification = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;
        self.deliveries.push_back(Delivery::message(notification.into()));
    }

    /// Nobody waits for a one-way message, so its failure is only logged.
    pub(super) fn one_way_ended(&self, end: ResponseEnd) {
        let failure = match end {
            ResponseEnd::Buffered(answer) if !answer.status.is_success() => {
                answer.failure(self.origin())
            }
            ResponseEnd::Failed(failure) => failure,
            ResponseEnd::Buffered(_) | ResponseEnd::Stream(..) => return,
        };
        let server = &self.origin().formatter;
        tracing::debug!("{server} did not accept a one-way message: {}", failure.message);
    }
}

/// Why a protocol cannot go on.
pub(super) enum Stop {
    Over(Failure),
    /// This `initialize` was refused in the way of a server that has only HTTP+SSE.
    TryLegacySse(Box<(Outgoing, BufferedResponse)>),
}

enum Mode {
    Streamable(Box<Streamable>),
    LegacySse(Box<LegacySse>),
}

pub(super) struct HttpTransport {
    http: HttpState,
    mode: Mode,
    /// A message was taken, and `drive` has yet to return so that the next is offered.
    took: bool,
}

impl HttpTransport {
    pub(super) fn new(origin: OriginClient, server: &McpServerConfig) -> Self {
        let mode = match origin.endpoint.transport {
            Configured::Sse => Mode::LegacySse(Box::default()),
            choice => Mode::Streamable(Streamable::new(choice == Configured::Auto, server).into()),
        };
        Self {
            http: HttpState { requests: PendingRequests::new(origin), deliveries: VecDeque::new() },
            mode,
            took: false,
        }
    }

    async fn handle(&mut self) -> Result<(), Failure> {
        let http = &mut self.http;
        let outcome = match &mut self.mode {
            Mode::LegacySse(legacy) => {
                let (key, event) = http.requests.next().await;
                return legacy.handle(http, key, event);
            }
            Mode::Streamable(streamable) => {
                let deadline = streamable.deadline();
                tokio::select! {
                    (key, event) = http.requests.next() => streamable.handle(http, key, event),
                    () = until(deadline) => streamable.expire(),
                }
            }
        };
        match outcome {
            Ok(()) => {}
            Err(Stop::Over(failure)) => return Err(failure),
            Err(Stop::TryLegacySse(refused)) => {
                let (initialize, refusal) = *refused;
                let mut legacy = LegacySse::after(refusal);
                legacy.send(http, initialize);
                self.mode = Mode::LegacySse(legacy.into());
            }
        }
        Ok(())
    }
}

impl Transport for HttpTransport {
    fn is_request_per_message(&self) -> bool {
        matches!(self.mode, Mode::Streamable(_))
    }

    fn is_ready(&self) -> bool {
        let HttpState { requests, deliveries } = &self.http;
        let is_open = match &self.mode {
            Mode::Streamable(streamable) => streamable.is_ready(),
            Mode::LegacySse(legacy) => legacy.is_ready(),
        };
        // A waiting delivery may withdraw the next message, and nothing may overtake `initialized`.
        let is_settled = deliveries.is_empty() && !requests.is_running(RequestKey::Initialized);
        is_open && is_settled && requests.has_room() && !self.took
    }

    fn send(&mut self, message: String) -> bool {
        self.took = true;
        match &mut self.mode {
            Mode::Streamable(streamable) => streamable.send(&mut self.http, Outgoing::new(message)),
            Mode::LegacySse(legacy) => legacy.send(&mut self.http, Outgoing::new(message)),
        }
        false
    }

    async fn drive(&mut self, mut deliver: impl FnMut(Incoming<'_>) + Send) -> Result<(), Failure> {
        if !std::mem::take(&mut self.took) && self.http.deliveries.is_empty() {
            self.handle().await?;
        }
        // One at a time, so that callers see a new epoch before the failures that it causes.
        if let Some(incoming) = self.http.deliveries.pop_front() {
            deliver(incoming);
        }
        Ok(())
    }

    fn started(&mut self) {
        if let Mode::LegacySse(legacy) = &mut self.mode {
            legacy.started();
        }
    }

    async fn abort(self) -> String {
        self.close().await;
        String::new()
    }

    async fn close(mut self) {
        let requests = &mut self.http.requests;
        let flush = async {
            while requests.has_one_way() {
                let _ignored: (RequestKey, HttpEvent) = requests.next().await;
            }
        };
        let _timed_out = timeout(CLOSE_TIMEOUT, flush).await;
        let origin = self.http.requests.origin.clone();
        drop(self.http);
        if let Mode::Streamable(streamable) = self.mode
            && let Some(mut delete) = streamable.delete_request(&origin)
        {
            let _it_may_refuse = timeout(CLOSE_TIMEOUT, origin.fetch(&mut delete)).await;
        }
    }
}
