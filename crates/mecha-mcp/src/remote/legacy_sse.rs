//! HTTP+SSE: one event stream from the server, which names the URL that takes our messages.

use mecha_proto::{Frame, RequestId};
use reqwest::header::HeaderMap;
use url::Url;

use super::message::{self, INITIALIZE, Outgoing};
use super::pending::{HttpEvent, RequestKey, ResponseEnd, When};
use super::response::BufferedResponse;
use super::session::Session;
use super::transport::{Delivery, HttpState};
use crate::McpErrorKind;
use crate::error::{Failure, HttpError};

#[derive(Default)]
pub(super) struct LegacySse {
    /// Where messages go, once the server has said.
    target: Option<Url>,
    /// The first message, until then.
    waiting: Option<Outgoing>,
    /// How the server refused Streamable HTTP, which is the error if it lacks this too.
    refusal: Option<BufferedResponse>,
    /// The `initialize` whose reply opens the session.
    opening: Option<RequestId>,
    /// It has a revision, which each POST names, and no id.
    session: Session,
    started: bool,
}

impl LegacySse {
    pub(super) fn after(refusal: BufferedResponse) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.waiting.is_none()
    }

    pub(super) fn started(&mut self) {
        self.started = true;
    }

    pub(super) fn send(&mut self, http: &mut HttpState, message: Outgoing) {
        let Some(target) = &self.target else {
            self.waiting = Some(message);
            let request = http.origin().get(HeaderMap::new());
            return http.requests.get(RequestKey::Listen, request, When::Now);
        };
        if let Some(id) = message.cancels() {
            http.requests.abort(RequestKey::Request(id));
        }
        if message.method == INITIALIZE {
            self.opening = message.id;
        }
        let mut request = http.origin().post(self.session.headers(), message.text);
        *request.url_mut() = target.clone();
        http.requests.post(message.id, &message.method, request);
    }

    pub(super) fn handle(
        &mut self,
        http: &mut HttpState,
        key: RequestKey,
        event: HttpEvent,
    ) -> Result<(), Failure> {
        match (key, event) {
            (RequestKey::Listen, HttpEvent::Endpoint(data)) if self.target.is_none() => {
                self.target = Some(announced(http, &data)?);
                if let Some(first) = self.waiting.take() {
                    self.send(http, first);
                }
            }
            (_, HttpEvent::Message(text)) => {
                // The POST of a request that has its reply is not waited for.
                if let Some(id) = self.replied(&text) {
                    http.requests.release(RequestKey::Request(id));
                }
                http.deliveries.push_back(Delivery::message(text));
            }
            (RequestKey::OneWay(_) | RequestKey::Initialized, HttpEvent::TooLong) => {}
            (_, HttpEvent::TooLong) => http.deliveries.push_back(Delivery::Frame(Frame::TooLong)),
            (_, HttpEvent::Opened { .. } | HttpEvent::Endpoint(_)) => {}
            (RequestKey::Listen, HttpEvent::Ended(end)) => return self.stream_ended(http, end),
            (RequestKey::Request(id), HttpEvent::Ended(end)) => match end {
                ResponseEnd::Stream(..) => {}
                ResponseEnd::Buffered(answer) if answer.status.is_success() => {
                    let is_rpc = message::is_rpc(&answer.body);
                    let reply = answer.rejection(id).or(is_rpc.then_some(answer.body));
                    reply.as_deref().and_then(|reply| self.replied(reply));
                    http.deliveries.extend(reply.map(Delivery::message));
                }
                end => {
                    http.deliveries.push_back(Delivery::instead_of_reply(id, end, http.origin()))
                }
            },
            (_, HttpEvent::Ended(end)) => http.one_way_ended(end),
        }
        Ok(())
    }

    /// The request that `text` is the reply to. That of `initialize` opens the session.
    fn replied(&mut self, text: &[u8]) -> Option<RequestId> {
        let reply = message::parse(text)?;
        let id = message::replies_to(&reply)?;
        if self.opening.take_if(|opening| *opening == id).is_some() {
            self.session.open(&reply);
        }
        Some(id)
    }

    /// The session lasts as long as its stream.
    fn stream_ended(&mut self, http: &mut HttpState, end: ResponseEnd) -> Result<(), Failure> {
        let Some(id) = self.waiting.take().and_then(|first| first.id) else {
            let why = "its event stream ended";
            return Err(match self.started {
                true => Failure::Closed(why),
                false => Failure::Http(HttpError::unreachable(why)),
            });
        };
        let end = match (end, self.refusal.take()) {
            // A request for credentials is a more useful error than the first refusal.
            (ResponseEnd::Failed(failure), _) => ResponseEnd::Failed(failure),
            (_, Some(refusal)) => ResponseEnd::Buffered(refusal),
            (ResponseEnd::Stream(_, None), None) => ResponseEnd::Failed(HttpError::unreachable(
                "its event stream announced no endpoint",
            )),
            (end, None) => end,
        };
        http.deliveries.push_back(Delivery::instead_of_reply(id, end, http.origin()));
        Ok(())
    }
}

fn announced(http: &HttpState, data: &[u8]) -> Result<Url, Failure> {
    let origin = http.origin();
    let url = origin.within_origin(&origin.endpoint.url, data.trim_ascii()).map_err(|place| {
        let message = format!("it announced an endpoint at {place}");
        Failure::Http(HttpError::new(McpErrorKind::Malformed, message))
    })?;
    // The session's id is in there, by no fixed name.
    url.query_pairs().for_each(|(_, value)| origin.formatter.add_secret(&value));
    url.path()
        .split('/')
        .filter(|part| part.len() >= 16)
        .for_each(|part| origin.formatter.add_secret(part));
    Ok(url)
}
