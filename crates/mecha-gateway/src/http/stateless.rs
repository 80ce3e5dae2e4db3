//! `/mcp` for the stateless revisions, whose headers must match the body.

use hyper::StatusCode;
use hyper::header::HeaderMap;
use mecha::mcp::{Object, RpcError};
use mecha_proto::{meta, mirror, revision};
use serde_json::Value;
use serde_json::value::RawValue;

use super::bearer::while_valid;
use super::budget::Reservation;
use super::keep_alive::respond_within;
use super::reply::respond;
use super::request::{Accept, Head, PROTOCOL_VERSION, header};
use super::response::{self, Rejection, Response};
use crate::protocol::{Era, Message, RequestMeta, errors, jsonrpc};

/// What HTTP must know of a message that comes with no session.
pub(super) struct Envelope {
    /// A notification has none.
    pub(super) id: Option<Box<RawValue>>,
    pub(super) method: String,
    /// The one in its `_meta`.
    pub(super) revision: Option<String>,
    params: Object,
}

impl Envelope {
    pub(super) fn parse(body: &[u8]) -> Result<Self, Rejection> {
        let text = str::from_utf8(body.trim_ascii())
            .map_err(|_| Rejection::bad_request(RawValue::NULL, &errors::parse_error()))?;
        let (id, method, params) = match Message::parse(text) {
            Message::Request { id, method, params } => (Some(id), method, params),
            Message::Notification { method, params } => (None, method, params),
            Message::Invalid(id, error) => return Err(Rejection::bad_request(id, &error)),
            Message::Reply { .. } => {
                let why = "a reply needs the Mcp-Session-Id of the session that asked";
                return Err(Rejection::new(StatusCode::BAD_REQUEST, why));
            }
        };
        let params = jsonrpc::params(params)
            .map_err(|it| Rejection::bad_request(id.unwrap_or(RawValue::NULL), &it))?;
        let revision = params.object("_meta").and_then(|it| it.text(meta::PROTOCOL_VERSION));
        Ok(Self { id: id.map(ToOwned::to_owned), method, revision, params })
    }

    pub(super) fn reject(&self, error: &RpcError) -> Rejection {
        Rejection::bad_request(self.id.as_deref().unwrap_or(RawValue::NULL), error)
    }

    /// A proxy may route or allow by the headers, so they must say what the body says. Gives the
    /// tool that is called, whose parameters are still to be checked.
    fn check(&self, headers: &HeaderMap) -> errors::Result<Option<String>> {
        let sent = |name| header(headers, name).map_err(|_| mismatch(name, "is malformed"));
        let named = sent(PROTOCOL_VERSION)?;
        // The gateway refuses a body with no revision, or with one that it does not speak.
        let Some(revision) = &self.revision else { return Ok(None) };
        compare(PROTOCOL_VERSION, named, Some(revision))?;
        if !revision::supported(revision).is_some_and(|revision| revision.is_stateless()) {
            return Ok(None);
        }
        compare("mcp-method", sent("mcp-method")?, Some(&self.method))?;
        let Some(name) = mirror::name(&self.method, &self.params) else { return Ok(None) };
        compare("mcp-name", decoded(headers, "mcp-name")?.as_deref(), Some(&name))?;
        Ok((self.method == "tools/call").then_some(name))
    }

    fn check_parameters(&self, headers: &HeaderMap, schema: &Value) -> errors::Result<()> {
        let marked = mirror::parameters(schema).ok();
        let Some(marked) = marked.filter(|marked| !marked.is_empty()) else { return Ok(()) };
        let raw = self.params.get("arguments").filter(|raw| raw.get() != "null");
        // A server may read what cannot be read here, and then it has not been checked.
        if raw.is_some_and(|raw| Object::parse(raw).is_none()) {
            return Err(errors::not_an_object("arguments"));
        }
        marked.iter().zip(mirror::arguments(&marked, raw)).try_for_each(|(parameter, argument)| {
            if argument.is_ambiguous {
                return Err(mismatch(&parameter.header, "is for an argument that comes twice"));
            }
            let (sent, value) = (decoded(headers, &parameter.header)?, argument.value());
            let sent = match sent.as_deref() {
                Some(sent) if argument.is_number() => Some(integer_part(sent)),
                sent => sent,
            };
            compare(&parameter.header, sent, value.as_deref())
        })
    }
}

fn decoded(headers: &HeaderMap, name: &str) -> errors::Result<Option<String>> {
    let malformed = || mismatch(name, "is malformed");
    let sent = header(headers, name).map_err(|_| malformed())?;
    sent.map(|sent| mirror::decode(sent).map(String::from).ok_or_else(malformed)).transpose()
}

fn compare(name: &str, sent: Option<&str>, in_body: Option<&str>) -> errors::Result<()> {
    match sent {
        _ if sent == in_body => Ok(()),
        None => Err(mismatch(name, "is missing")),
        Some(_) => Err(mismatch(name, "does not match the body")),
    }
}

fn mismatch(name: &str, problem: &str) -> RpcError {
    RpcError::new(errors::HEADER_MISMATCH, &format!("the header {name} {problem}"))
}

/// `42.0` is 42. It is not read as a float, which would make neighbouring large integers equal.
fn integer_part(number: &str) -> &str {
    match number.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => number,
    }
}

/// Dropping the future, or the response's stream, cancels the request.
pub(super) async fn post(
    head: Head<'_>,
    envelope: Envelope,
    body: Vec<u8>,
    reservation: Reservation,
) -> Result<Response, Rejection> {
    let is_listener = envelope.method == "subscriptions/listen";
    let accept = if is_listener { Accept::Either } else { Accept::of(head.headers) };
    let (state, who, headers) = (head.state.clone(), head.who.clone(), head.headers.clone());
    // The check of a call's headers may have to wait for its server to start.
    let reply = async move {
        let head = Head { state: &state, who: &who, headers: &headers };
        let answered = answer(head, accept, envelope, body, reservation).await;
        Some(answered.unwrap_or_else(|rejection| *rejection.0))
    };
    let response = respond_within(head.state.config.limits.keep_alive, accept, reply).await;
    let response = response.ok_or_else(Rejection::stopping)?;
    Ok(if is_listener { while_valid(head, response) } else { response })
}

async fn answer(
    Head { state, who, headers }: Head<'_>,
    accept: Accept,
    mut envelope: Envelope,
    body: Vec<u8>,
    reservation: Reservation,
) -> Result<Response, Rejection> {
    // Many clients may share a credential, so one's `notifications/cancelled` could hit another.
    let Some(id) = &envelope.id else { return Ok(response::empty(StatusCode::ACCEPTED)) };
    let person = scopeguard::guard(state.person(who)?, |person| person.touch());
    let session = &person.stateless_session(&state.gateway, &state.auth, who);
    let reject = |error| Rejection::bad_request(id, &error);
    if let Some(tool) = envelope.check(headers).map_err(reject)? {
        RequestMeta::take(&mut envelope.params).map_err(reject)?;
        match session.dispatcher.servers.registry.tool(&tool).await {
            Ok(tool) => envelope.check_parameters(headers, tool.input_schema()).map_err(reject)?,
            // A second try could find the tool, and would call it unchecked.
            Err(error) => {
                session.dispatcher.servers.registry.record_refusal(&tool);
                let error = Era::Stateless.error(errors::upstream(&error));
                let reply = response::document(jsonrpc::error_reply(id, &error), &state.budget);
                return Ok(response::json(StatusCode::OK, reply));
            }
        }
    }
    let Some(exchange) = session.post(Era::Stateless, &body, ()) else {
        return Ok(response::empty(StatusCode::ACCEPTED));
    };
    drop((envelope, body));
    respond(state, session, accept, exchange, (reservation, person)).await.ok_or_else(|| {
        let why = "the gateway stopped, or the credential was removed, before the reply; the \
                   request may have had its effect";
        Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why)
    })
}
