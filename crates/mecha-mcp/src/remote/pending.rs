//! The HTTP requests under way. Each is a task that reports what it reads, and decides nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mecha_proto::RequestId;
use mecha_proto::sse::{Item, Parser};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Request, Response};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet, coop};
use tokio::time::{sleep, timeout};

use super::origin::OriginClient;
use super::response::BufferedResponse;
use super::retry_after::Retries;
use crate::error::HttpError;

/// Beyond this many unread events, the tasks stop reading.
const MAX_BACKLOG: usize = 16;

/// How long a stream is read on after its reply, so that its connection can be used again.
const LINGER: Duration = Duration::from_secs(1);

/// One-way messages are notifications, and answers to the server's requests. This many may be under
/// way, each for this long.
const MAX_ONE_WAY: usize = 64;
const ONE_WAY_TIMEOUT: Duration = Duration::from_secs(15);

/// Their responses should be empty, and a server can have all of them opened by asking.
const MAX_ONE_WAY_RESPONSE_BYTES: usize = 64 << 10;

/// What an HTTP request is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum RequestKey {
    /// A request's POST, or the GET that resumes it.
    Request(RequestId),
    /// The POST of `notifications/initialized`.
    Initialized,
    /// The POST of another notification, or of an answer.
    OneWay(u64),
    /// The GET for the server's own messages.
    Listen,
}

pub(super) enum HttpEvent {
    /// The status is a success, and this is the value of `Mcp-Session-Id`.
    Opened {
        session: Option<HeaderValue>,
        is_stream: bool,
    },
    Message(Vec<u8>),
    /// The data of an `endpoint` event.
    Endpoint(Vec<u8>),
    /// An event or a body is over the limit.
    TooLong,
    Ended(ResponseEnd),
}

pub(super) enum ResponseEnd {
    /// An event stream is over. The error is `None` if the server closed it.
    Stream(Cursor, Option<HttpError>),
    Buffered(BufferedResponse),
    Failed(HttpError),
}

impl ResponseEnd {
    /// How long the server asked us to wait before the next request.
    pub(super) fn retry_after(&self) -> Duration {
        match self {
            Self::Buffered(answer) => answer.retry_after.unwrap_or_default(),
            Self::Stream(..) | Self::Failed(_) => Duration::ZERO,
        }
    }
}

/// Where to resume a stream, and when.
#[derive(Default)]
pub(super) struct Cursor {
    pub(super) id: Option<String>,
    pub(super) retry: Option<Duration>,
}

/// When a request is sent.
#[derive(Clone, Copy)]
pub(super) enum When {
    Now,
    After(Duration),
    /// And no sooner than this.
    AfterNewLogin(Duration),
}

struct Running {
    serial: u64,
    task: AbortHandle,
    /// The task ends a moment after this is dropped.
    _wanted: oneshot::Sender<()>,
}

/// Dropping this ends every task, and so closes their connections.
pub(super) struct PendingRequests {
    pub(super) origin: Arc<OriginClient>,
    running: HashMap<RequestKey, Running>,
    one_way: usize,
    serial: u64,
    tasks: JoinSet<()>,
    reports: mpsc::Sender<(RequestKey, u64, HttpEvent)>,
    events: mpsc::Receiver<(RequestKey, u64, HttpEvent)>,
}

impl PendingRequests {
    pub(super) fn new(origin: OriginClient) -> Self {
        let (reports, events) = mpsc::channel(MAX_BACKLOG);
        let (origin, running, tasks) = (Arc::new(origin), HashMap::new(), JoinSet::new());
        Self { origin, running, one_way: 0, serial: 0, tasks, reports, events }
    }

    /// Sends the GET that opens or resumes a stream.
    pub(super) fn get(&mut self, key: RequestKey, request: Request, when: When) {
        self.start(key, request, when, true);
    }

    /// Sends `request` in place of any other with this key.
    fn start(&mut self, key: RequestKey, request: Request, when: When, is_idempotent: bool) {
        while self.tasks.try_join_next().is_some() {}
        self.abort(key);
        self.serial += 1;
        let (origin, serial, reports) = (self.origin.clone(), self.serial, self.reports.clone());
        let (_wanted, unwanted) = oneshot::channel();
        let task = self.tasks.spawn(async move {
            tokio::select! {
                () = RequestTask { origin, key, serial, reports, is_idempotent }.run(request, when) => {}
                () = async { drop(unwanted.await); sleep(LINGER).await } => {}
            }
        });
        self.one_way += usize::from(is_one_way(key));
        self.running.insert(key, Running { serial, task, _wanted });
    }

    /// Sends the POST of a message with this method, and this id if it is a request.
    pub(super) fn post(&mut self, id: Option<RequestId>, method: &str, request: Request) {
        let key = match id {
            Some(id) => RequestKey::Request(id),
            None if method == super::message::INITIALIZED => RequestKey::Initialized,
            None => RequestKey::OneWay(self.serial),
        };
        self.start(key, request, When::Now, super::message::is_idempotent(method));
    }

    /// Closes the request's connection now.
    pub(super) fn abort(&mut self, key: RequestKey) {
        self.remove(key).inspect(|running| running.task.abort());
    }

    /// Stops tracking the request, which may still finish. Returns whether it was under way.
    pub(super) fn release(&mut self, key: RequestKey) -> bool {
        self.remove(key).is_some()
    }

    pub(super) fn is_running(&self, key: RequestKey) -> bool {
        self.running.contains_key(&key)
    }

    pub(super) fn has_room(&self) -> bool {
        self.one_way < MAX_ONE_WAY
    }

    pub(super) fn has_one_way(&self) -> bool {
        self.one_way > 0
    }

    /// The next event. From a request that is no longer tracked, only messages come. Safe to cancel.
    pub(super) async fn next(&mut self) -> (RequestKey, HttpEvent) {
        while let Some((key, serial, event)) = self.events.recv().await {
            let current = self.running.get(&key).is_some_and(|own| own.serial == serial);
            if current && matches!(event, HttpEvent::Ended(_)) {
                self.remove(key);
            }
            if current || matches!(event, HttpEvent::Message(_)) {
                return (key, event);
            }
        }
        std::future::pending().await
    }

    fn remove(&mut self, key: RequestKey) -> Option<Running> {
        self.running.remove(&key).inspect(|_| self.one_way -= usize::from(is_one_way(key)))
    }
}

fn is_one_way(key: RequestKey) -> bool {
    matches!(key, RequestKey::OneWay(_) | RequestKey::Initialized)
}

struct RequestTask {
    origin: Arc<OriginClient>,
    key: RequestKey,
    serial: u64,
    reports: mpsc::Sender<(RequestKey, u64, HttpEvent)>,
    is_idempotent: bool,
}

impl RequestTask {
    async fn run(self, request: Request, when: When) {
        match when {
            When::Now => {}
            When::After(delay) => sleep(delay).await,
            When::AfterNewLogin(delay) => {
                sleep(delay).await;
                self.origin.new_login().await;
            }
        }
        let end = match is_one_way(self.key) {
            true => timeout(ONE_WAY_TIMEOUT, self.exchange(request)).await.unwrap_or_else(|_| {
                Err(HttpError::unreachable(format!("timed out after {ONE_WAY_TIMEOUT:?}")))
            }),
            false => self.exchange(request).await,
        };
        self.report(HttpEvent::Ended(end.unwrap_or_else(ResponseEnd::Failed))).await;
    }

    async fn send(&self, mut request: Request) -> Result<Response, HttpError> {
        let mut retries = Retries::new(self.origin.timeout, self.is_idempotent);
        loop {
            let response = self.origin.fetch(&mut request).await?;
            if let Some(response) = retries.wait_or_return(response).await {
                return Ok(response);
            }
        }
    }

    async fn exchange(&self, request: Request) -> Result<ResponseEnd, HttpError> {
        let (response, limits) = (self.send(request).await?, &self.origin.limits);
        let (status, is_stream) = (response.status(), is_event_stream(&response));
        if !status.is_success() {
            return Ok(ResponseEnd::Buffered(BufferedResponse::read_error(response, limits).await));
        }
        let session = response.headers().get("mcp-session-id").cloned();
        self.report(HttpEvent::Opened { session, is_stream }).await;
        if is_stream {
            return Ok(self.read_events(response).await);
        }
        let head = BufferedResponse::without_body(&response);
        let answer = BufferedResponse::read(response, self.limit()).await;
        let answer = answer.map_err(|error| self.origin.connection_error(&error))?;
        if answer.is_none() {
            self.report(HttpEvent::TooLong).await;
        }
        Ok(ResponseEnd::Buffered(answer.unwrap_or(head)))
    }

    async fn read_events(&self, mut response: Response) -> ResponseEnd {
        let (mut parser, mut found) = (Parser::new(self.limit()), Vec::new());
        let broken = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => parser.push(&chunk, |item| found.extend(to_event(item))),
                Ok(None) => break None,
                Err(error) => break Some(self.origin.connection_error(&error)),
            }
            for event in found.drain(..) {
                self.report(event).await;
            }
            // One compressed read can inflate to many chunks, with no wait between them.
            coop::consume_budget().await;
        };
        ResponseEnd::Stream(
            Cursor { id: parser.last_id().map(Into::into), retry: parser.retry() },
            broken,
        )
    }

    fn limit(&self) -> usize {
        let limit = self.origin.limits.message_bytes;
        if is_one_way(self.key) { limit.min(MAX_ONE_WAY_RESPONSE_BYTES) } else { limit }
    }

    async fn report(&self, event: HttpEvent) {
        let _closed = self.reports.send((self.key, self.serial, event)).await;
    }
}

fn to_event(item: Item<'_>) -> Option<HttpEvent> {
    match item {
        Item::TooLong => Some(HttpEvent::TooLong),
        Item::Event { data, .. } if data.trim_ascii().is_empty() => None,
        Item::Event { name: "message", data } => Some(HttpEvent::Message(data.to_vec())),
        Item::Event { name: "endpoint", data } => Some(HttpEvent::Endpoint(data.to_vec())),
        Item::Event { .. } => None,
    }
}

fn is_event_stream(response: &Response) -> bool {
    let value = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = value.and_then(|value| value.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case("text/event-stream"))
}
