//! The HTTP requests under way. Each is a task that reports what it reads, and decides nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mecha_proto::RequestId;
use mecha_proto::sse::{Item, Parser};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Request, Response};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::answer::Answer;
use super::link::Link;
use crate::error::HttpFailure;

/// Beyond this much unread news, the tasks stop reading.
const BACKLOG: usize = 16;

/// How long a stream is read on after its reply, so that its connection can be used again.
const LINGER: Duration = Duration::from_secs(1);

/// How many notifications and answers may be under way, and for how long each.
const MOST_NOTICES: usize = 64;
const NOTICE_TIME: Duration = Duration::from_secs(15);

/// Their responses should be empty, and a server can have all of them opened by asking.
const NOTICE_RESPONSE_BYTES: usize = 64 << 10;

/// What an HTTP request is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Errand {
    /// A request's POST, or the GET that resumes it.
    Request(RequestId),
    /// The POST of `notifications/initialized`.
    Initialized,
    /// The POST of another notification, or of an answer.
    Notice(u64),
    /// The GET for whatever the server has to say.
    Listen,
}

pub(super) enum News {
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
    Ended(Ending),
}

pub(super) enum Ending {
    /// An event stream is over, and this broke it unless the server closed it.
    Stream(Cursor, Option<HttpFailure>),
    Answer(Answer),
    Failed(HttpFailure),
}

/// Where to take a stream up again, and when.
#[derive(Default)]
pub(super) struct Cursor {
    pub(super) id: Option<String>,
    pub(super) retry: Option<Duration>,
}

struct Running {
    serial: u64,
    task: AbortHandle,
    /// The task ends a moment after this is dropped.
    _wanted: oneshot::Sender<()>,
}

/// Dropping this ends every task, and so closes their connections.
pub(super) struct Errands {
    pub(super) link: Arc<Link>,
    running: HashMap<Errand, Running>,
    notices: usize,
    serial: u64,
    tasks: JoinSet<()>,
    reports: mpsc::Sender<(Errand, u64, News)>,
    news: mpsc::Receiver<(Errand, u64, News)>,
}

impl Errands {
    pub(super) fn new(link: Link) -> Self {
        let (reports, news) = mpsc::channel(BACKLOG);
        let (link, running, tasks) = (Arc::new(link), HashMap::new(), JoinSet::new());
        Self { link, running, notices: 0, serial: 0, tasks, reports, news }
    }

    /// Sends `request` after `delay`, in place of any other for this errand.
    pub(super) fn start(&mut self, errand: Errand, request: Request, delay: Duration) {
        while self.tasks.try_join_next().is_some() {}
        self.abort(errand);
        self.serial += 1;
        let (link, serial, reports) = (self.link.clone(), self.serial, self.reports.clone());
        let (_wanted, unwanted) = oneshot::channel();
        let task = self.tasks.spawn(async move {
            tokio::select! {
                () = Runner { link, errand, serial, reports }.run(request, delay) => {}
                () = async { drop(unwanted.await); sleep(LINGER).await } => {}
            }
        });
        self.notices += usize::from(is_notice(errand));
        self.running.insert(errand, Running { serial, task, _wanted });
    }

    /// Sends a notification or an answer.
    pub(super) fn notify(&mut self, request: Request) {
        self.start(Errand::Notice(self.serial), request, Duration::ZERO);
    }

    /// Closes the errand's connection now.
    pub(super) fn abort(&mut self, errand: Errand) {
        self.remove(errand).inspect(|running| running.task.abort());
    }

    /// Lets the errand run out, and says whether it was under way.
    pub(super) fn release(&mut self, errand: Errand) -> bool {
        self.remove(errand).is_some()
    }

    pub(super) fn is_running(&self, errand: Errand) -> bool {
        self.running.contains_key(&errand)
    }

    pub(super) fn has_room(&self) -> bool {
        self.notices < MOST_NOTICES
    }

    pub(super) fn has_notices(&self) -> bool {
        self.notices > 0
    }

    /// The next news. Of an errand that was given up, only messages come. Safe to cancel.
    pub(super) async fn next(&mut self) -> (Errand, News) {
        while let Some((errand, serial, news)) = self.news.recv().await {
            let current = self.running.get(&errand).is_some_and(|own| own.serial == serial);
            if current && matches!(news, News::Ended(_)) {
                self.remove(errand);
            }
            if current || matches!(news, News::Message(_)) {
                return (errand, news);
            }
        }
        std::future::pending().await
    }

    fn remove(&mut self, errand: Errand) -> Option<Running> {
        self.running.remove(&errand).inspect(|_| self.notices -= usize::from(is_notice(errand)))
    }
}

fn is_notice(errand: Errand) -> bool {
    matches!(errand, Errand::Notice(_) | Errand::Initialized)
}

struct Runner {
    link: Arc<Link>,
    errand: Errand,
    serial: u64,
    reports: mpsc::Sender<(Errand, u64, News)>,
}

impl Runner {
    async fn run(self, request: Request, delay: Duration) {
        if !delay.is_zero() {
            sleep(delay).await;
        }
        let ending = match is_notice(self.errand) {
            true => timeout(NOTICE_TIME, self.exchange(request)).await.unwrap_or_else(|_| {
                Err(HttpFailure::unreachable(format!("timed out after {NOTICE_TIME:?}")))
            }),
            false => self.exchange(request).await,
        };
        self.report(News::Ended(ending.unwrap_or_else(Ending::Failed))).await;
    }

    async fn exchange(&self, request: Request) -> Result<Ending, HttpFailure> {
        let (response, limits) = (self.link.fetch(request).await?, &self.link.limits);
        let (status, is_stream) = (response.status(), is_event_stream(&response));
        if !status.is_success() {
            return Ok(Ending::Answer(Answer::read_refusal(response, limits).await));
        }
        let session = response.headers().get("mcp-session-id").cloned();
        self.report(News::Opened { session, is_stream }).await;
        if is_stream {
            return Ok(self.read_events(response).await);
        }
        let answer = Answer::read(response, self.limit()).await;
        let answer = answer.map_err(|error| self.link.broke(&error))?;
        if answer.is_none() {
            self.report(News::TooLong).await;
        }
        Ok(Ending::Answer(answer.unwrap_or(Answer { status, body: Vec::new() })))
    }

    async fn read_events(&self, mut response: Response) -> Ending {
        let (mut parser, mut found) = (Parser::new(self.limit()), Vec::new());
        let broken = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => parser.push(&chunk, |item| found.extend(news(item))),
                Ok(None) => break None,
                Err(error) => break Some(self.link.broke(&error)),
            }
            for news in found.drain(..) {
                self.report(news).await;
            }
        };
        Ending::Stream(
            Cursor { id: parser.last_id().map(Into::into), retry: parser.retry() },
            broken,
        )
    }

    fn limit(&self) -> usize {
        let limit = self.link.limits.message_bytes;
        if is_notice(self.errand) { limit.min(NOTICE_RESPONSE_BYTES) } else { limit }
    }

    async fn report(&self, news: News) {
        let _closed = self.reports.send((self.errand, self.serial, news)).await;
    }
}

fn news(item: Item<'_>) -> Option<News> {
    match item {
        Item::TooLong => Some(News::TooLong),
        Item::Event { data, .. } if data.trim_ascii().is_empty() => None,
        Item::Event { name: "message", data } => Some(News::Message(data.to_vec())),
        Item::Event { name: "endpoint", data } => Some(News::Endpoint(data.to_vec())),
        Item::Event { .. } => None,
    }
}

fn is_event_stream(response: &Response) -> bool {
    let value = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = value.and_then(|value| value.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case("text/event-stream"))
}
