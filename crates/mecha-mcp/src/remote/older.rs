//! HTTP+SSE: one event stream from the server, which names the URL that takes our messages.

use std::time::Duration;

use mecha_proto::RequestId;
use reqwest::header::HeaderMap;
use url::Url;

use super::answer::Answer;
use super::carrier::{Desk, Due};
use super::errands::{Ending, Errand, News};
use super::message::{self, INITIALIZE, INITIALIZED, Outgoing};
use super::session::Session;
use crate::McpErrorKind;
use crate::error::{Failure, HttpFailure};

#[derive(Default)]
pub(super) struct Older {
    /// Where messages go, once the server has said.
    target: Option<Url>,
    /// The first message, until then.
    waiting: Option<Outgoing>,
    /// How the server refused Streamable HTTP, which is the error if it lacks this too.
    refusal: Option<Answer>,
    /// The `initialize` whose reply opens the session.
    opening: Option<RequestId>,
    /// It has a revision, which each POST names, and no id.
    session: Session,
    started: bool,
}

impl Older {
    pub(super) fn after(refusal: Answer) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.waiting.is_none()
    }

    pub(super) fn started(&mut self) {
        self.started = true;
    }

    pub(super) fn send(&mut self, desk: &mut Desk, message: Outgoing) {
        let Some(target) = &self.target else {
            self.waiting = Some(message);
            let request = desk.link().get(HeaderMap::new());
            return desk.errands.start(Errand::Listen, request, Duration::ZERO);
        };
        if let Some(id) = message.cancels() {
            desk.errands.abort(Errand::Request(id));
        }
        if message.method == INITIALIZE {
            self.opening = message.id;
        }
        let mut request = desk.link().post(self.session.headers(), message.text);
        *request.url_mut() = target.clone();
        match message.id {
            Some(id) => desk.errands.start(Errand::Request(id), request, Duration::ZERO),
            None if message.method == INITIALIZED => {
                desk.errands.start(Errand::Initialized, request, Duration::ZERO)
            }
            None => desk.errands.notify(request),
        }
    }

    pub(super) fn hear(
        &mut self,
        desk: &mut Desk,
        errand: Errand,
        news: News,
    ) -> Result<(), Failure> {
        match (errand, news) {
            (Errand::Listen, News::Endpoint(data)) if self.target.is_none() => {
                self.target = Some(announced(desk, &data)?);
                self.waiting.take().into_iter().for_each(|first| self.send(desk, first));
            }
            (_, News::Message(text)) => {
                // The POST of a request that has its reply is not waited for.
                if let Some(id) = self.replied(&text) {
                    desk.errands.release(Errand::Request(id));
                }
                desk.due.push_back(Due::Message(text));
            }
            (Errand::Notice(_) | Errand::Initialized, News::TooLong) => {}
            (_, News::TooLong) => desk.due.push_back(Due::TooLong),
            (_, News::Opened { .. } | News::Endpoint(_)) => {}
            (Errand::Listen, News::Ended(ending)) => return self.stream_ended(desk, ending),
            (Errand::Request(id), News::Ended(ending)) => match ending {
                Ending::Stream(..) => {}
                Ending::Answer(answer) if answer.status.is_success() => {
                    let is_rpc = message::is_rpc(&answer.body);
                    let reply = answer.rejection(id).or(is_rpc.then_some(answer.body));
                    reply.as_deref().and_then(|reply| self.replied(reply));
                    desk.due.extend(reply.map(Due::Message));
                }
                ending => desk.due.push_back(Due::instead_of_reply(id, ending, desk.link())),
            },
            (_, News::Ended(ending)) => desk.notice_ended(ending),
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
    fn stream_ended(&mut self, desk: &mut Desk, ending: Ending) -> Result<(), Failure> {
        let Some(id) = self.waiting.take().and_then(|first| first.id) else {
            let why = "its event stream ended";
            return Err(match self.started {
                true => Failure::Closed(why),
                false => Failure::Http(HttpFailure::unreachable(why)),
            });
        };
        let ending = match (ending, self.refusal.take()) {
            // A wish for credentials tells more than the first refusal.
            (Ending::Failed(failure), _) => Ending::Failed(failure),
            (_, Some(refusal)) => Ending::Answer(refusal),
            (Ending::Stream(_, None), None) => {
                Ending::Failed(HttpFailure::unreachable("its event stream announced no endpoint"))
            }
            (ending, None) => ending,
        };
        desk.due.push_back(Due::instead_of_reply(id, ending, desk.link()));
        Ok(())
    }
}

fn announced(desk: &Desk, data: &[u8]) -> Result<Url, Failure> {
    let link = desk.link();
    let url = link.within_origin(&link.endpoint.url, data.trim_ascii()).map_err(|place| {
        let words = format!("it announced an endpoint at {place}");
        Failure::Http(HttpFailure::new(McpErrorKind::Malformed, words))
    })?;
    // The session's id is in there, by no fixed name.
    url.query_pairs().for_each(|(_, value)| link.narrator.learn(&value));
    url.path()
        .split('/')
        .filter(|part| part.len() >= 16)
        .for_each(|part| link.narrator.learn(part));
    Ok(url)
}
