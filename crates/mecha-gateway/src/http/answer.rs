//! The response to one POST: plain JSON when nothing precedes the reply, else a stream.

use futures_util::stream::{self, StreamExt};
use hyper::StatusCode;

use super::Site;
use super::request::Accept;
use super::response::{self, Response};
use crate::session::{Exchange, Outgoing, Session};
use crate::{refusal, wire};

pub(super) struct Answer<'a> {
    pub(super) site: &'a Site,
    pub(super) session: &'a Session,
    pub(super) accept: Accept,
    /// The status of a reply that nothing precedes.
    pub(super) status: fn(&Outgoing) -> StatusCode,
}

impl Answer<'_> {
    /// `None` if the exchange ends with nothing said. `held` lives as long as the exchange does.
    pub(super) async fn give(
        self,
        mut exchange: Exchange,
        held: impl Send + 'static,
    ) -> Option<Response> {
        let mut first = exchange.next().await?;
        while self.accept == Accept::Json && !first.last {
            self.decline(&first.text);
            first = exchange.next().await?;
        }
        let (status, budget) = ((self.status)(&first), self.site.budget.clone());
        if first.last && (self.accept != Accept::Events || status != StatusCode::OK) {
            return Some(response::json(status, response::document(first.text, &budget)));
        }
        let rest = stream::unfold((exchange, held), |(mut exchange, held)| async move {
            Some((exchange.next().await?, (exchange, held)))
        });
        let events = stream::iter([first]).chain(rest);
        let events = events.map(move |message| response::event(message.text, &budget));
        Some(response::events(events, self.site.limits.keep_alive))
    }

    /// Answers for a client that cannot be asked, so that the server does not wait for it.
    fn decline(&self, message: &str) {
        if let wire::Message::Request { id, .. } = wire::Message::parse(message) {
            let error =
                refusal::internal("the client takes no event stream, so it cannot be asked");
            self.session.post(wire::reply(id, Err(&error)).as_bytes(), ());
        }
    }
}
