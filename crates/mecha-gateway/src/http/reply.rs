//! The response to one POST: plain JSON when nothing precedes the reply, else a stream.

use futures_util::stream::{self, StreamExt};
use hyper::StatusCode;

use super::request::Accept;
use super::response::{self, Response};
use super::state::State;
use crate::client::Outgoing;
use crate::protocol::errors::{
    self, HEADER_MISMATCH, INVALID_REQUEST, METHOD_NOT_FOUND, MISSING_CAPABILITY, PARSE_ERROR,
    UNSUPPORTED_VERSION,
};
use crate::protocol::{Era, Message};
use crate::session::Session;
use crate::session::inbound::Exchange;

/// `None` if the exchange ends with no message. `held` lives as long as the exchange does.
pub(super) async fn respond(
    state: &State,
    session: &Session,
    accept: Accept,
    exchange: Exchange,
    held: impl Send + 'static,
) -> Option<Response> {
    let mut first = exchange.outbox.next().await?;
    while accept == Accept::Json && !first.is_last {
        // Answered here, so that the server does not wait for a client that never sees it.
        if let Message::Request { id, .. } = Message::parse(&first.text) {
            let error = errors::internal("the client takes no event stream, so it cannot be asked");
            session.client.receive_reply(id, Err(error));
        }
        first = exchange.outbox.next().await?;
    }
    let (status, budget) = (status(exchange.era, &first), state.budget.clone());
    if first.is_last && (accept != Accept::Events || status != StatusCode::OK) {
        return Some(response::json(status, response::document(first.text, &budget)));
    }
    let rest = stream::unfold((exchange, held), |(exchange, held)| async move {
        Some((exchange.outbox.next().await?, (exchange, held)))
    });
    let events = stream::iter([first]).chain(rest).map(move |it| response::event(it.text, &budget));
    Some(response::events(events, state.config.limits.keep_alive))
}

/// The status of a reply that nothing precedes.
fn status(era: Era, reply: &Outgoing) -> StatusCode {
    match (era, reply.error_code, reply.is_bad_request) {
        (Era::Stateless, Some(METHOD_NOT_FOUND), _) => StatusCode::NOT_FOUND,
        (Era::Stateless, Some(HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION), _)
        | (Era::Stateless, _, true)
        | (_, Some(PARSE_ERROR | INVALID_REQUEST | HEADER_MISMATCH), true) => {
            StatusCode::BAD_REQUEST
        }
        // A session's client takes an error status for a transport failure, or a lost session.
        _ => StatusCode::OK,
    }
}
