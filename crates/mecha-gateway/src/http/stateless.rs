//! `/mcp` for the stateless revisions: headers are held against the body, and errors get a status.

use hyper::StatusCode;
use hyper::header::HeaderMap;
use mecha::mcp::{Object, RpcError};
use mecha_proto::{Fault, meta, mirror};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Site;
use super::answer::Answer;
use super::budget::Charge;
use super::gate::Credential;
use super::rejection::Rejection;
use super::request::{Accept, PROTOCOL_VERSION, header};
use super::response::{self, Response};
use crate::era::Era;
use crate::refusal;
use crate::session::{Outgoing, Session};
use crate::stateless::Terms;
use crate::wire::{self, Message};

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
            .map_err(|_| Rejection::bad_request(RawValue::NULL, &refusal::not_json()))?;
        let (id, method, params) = match Message::parse(text) {
            Message::Request { id, method, params } => (Some(id.to_owned()), method, params),
            Message::Notification { method, params } => (None, method, params),
            Message::Invalid(id, error) => return Err(Rejection::bad_request(id, &error)),
            Message::Reply { .. } => {
                let why = "a reply needs the Mcp-Session-Id of the session that asked";
                return Err(Rejection::new(StatusCode::BAD_REQUEST, why));
            }
        };
        let params = params.map_or(Some(Object::default()), Object::parse).ok_or_else(|| {
            let id = id.as_deref().unwrap_or(RawValue::NULL);
            Rejection::bad_request(id, &refusal::not_an_object("params"))
        })?;
        let revision = params.object("_meta").and_then(|it| it.text(meta::PROTOCOL_VERSION));
        Ok(Self { id, method, revision, params })
    }

    /// Its parameters with nothing but `_meta`.
    fn meta(&self) -> Object {
        let mut only = Object::default();
        self.params.get("_meta").inspect(|meta| only.set("_meta", meta));
        only
    }

    pub(super) fn refuse(&self, error: &RpcError) -> Rejection {
        Rejection::bad_request(self.id.as_deref().unwrap_or(RawValue::NULL), error)
    }

    /// A proxy may route or allow by the headers, so they must say what the body says. Gives the
    /// tool that is called, whose parameters are still to be checked.
    fn check(&self, headers: &HeaderMap) -> Result<Option<String>, RpcError> {
        let sent = |name| header(headers, name).map_err(|_| mismatch(name, "is malformed"));
        let named = sent(PROTOCOL_VERSION)?;
        // The gateway refuses a body with no revision, or with one that it does not speak.
        let Some(revision) = &self.revision else { return Ok(None) };
        compare(PROTOCOL_VERSION, named, Some(revision))?;
        if !mecha_proto::revision::supported(revision)
            .is_some_and(|revision| revision.is_stateless())
        {
            return Ok(None);
        }
        compare("mcp-method", sent("mcp-method")?, Some(&self.method))?;
        let Some(name) = mirror::name(&self.method, &self.params) else { return Ok(None) };
        compare("mcp-name", decoded(headers, "mcp-name")?.as_deref(), Some(&name))?;
        Ok((self.method == "tools/call").then_some(name))
    }

    fn check_parameters(&self, headers: &HeaderMap, schema: &Value) -> Result<(), RpcError> {
        let marked = mirror::parameters(schema).ok();
        let Some(marked) = marked.filter(|marked| !marked.is_empty()) else { return Ok(()) };
        let raw = self.params.get("arguments").filter(|raw| raw.get() != "null");
        // A server may read what cannot be read here, and then it has not been checked.
        if raw.is_some_and(|raw| Object::parse(raw).is_none()) {
            return Err(refusal::not_an_object("arguments"));
        }
        marked.iter().zip(mirror::arguments(&marked, raw)).try_for_each(|(parameter, argument)| {
            if argument.is_ambiguous {
                return Err(mismatch(&parameter.header, "is for an argument that comes twice"));
            }
            let (sent, value) = (decoded(headers, &parameter.header)?, argument.value());
            let sent = match sent.as_deref() {
                Some(sent) if argument.is_number() => Some(whole(sent)),
                sent => sent,
            };
            compare(&parameter.header, sent, value.as_deref())
        })
    }
}

fn decoded(headers: &HeaderMap, name: &str) -> Result<Option<String>, RpcError> {
    let malformed = || mismatch(name, "is malformed");
    let sent = header(headers, name).map_err(|_| malformed())?;
    sent.map(|sent| mirror::decode(sent).map(String::from).ok_or_else(malformed)).transpose()
}

fn compare(name: &str, sent: Option<&str>, in_body: Option<&str>) -> Result<(), RpcError> {
    match sent {
        _ if sent == in_body => Ok(()),
        None => Err(mismatch(name, "is missing")),
        Some(_) => Err(mismatch(name, "does not match the body")),
    }
}

fn mismatch(name: &str, fault: &str) -> RpcError {
    RpcError::new(Fault::HEADER_MISMATCH, &format!("the header {name} {fault}"))
}

/// `42.0` is 42. It is not read as a float, which would make neighbouring large integers equal.
fn whole(number: &str) -> &str {
    match number.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => number,
    }
}

/// Dropping the future, or the response's stream, cancels the request.
pub(super) async fn post(
    site: &Site,
    who: Credential,
    headers: &HeaderMap,
    envelope: Envelope,
    (body, charge): (Vec<u8>, Charge),
) -> Result<Response, Rejection> {
    // Many clients may share a credential, so one's `notifications/cancelled` could hit another.
    let Some(id) = &envelope.id else { return Ok(response::empty(StatusCode::ACCEPTED)) };
    let account = &site.accounts[who.0];
    let session = account.stateless.get_or_init(|| Session::new(&site.gateway, account.tenant));
    let refuse = |error| envelope.refuse(&error);
    if let Some(tool) = envelope.check(headers).map_err(refuse)? {
        Terms::take(&mut envelope.meta()).map_err(refuse)?;
        match session.input_schema(&tool).await {
            Ok(schema) => envelope.check_parameters(headers, &schema).map_err(refuse)?,
            // A second try could find the tool, and would call it unchecked.
            Err(error) => {
                let reply = wire::reply(id, Err(&Era::Stateless.error(error)));
                return Ok(response::json(StatusCode::OK, response::document(reply, &site.budget)));
            }
        }
    }
    let accept = match envelope.method.as_str() {
        "subscriptions/listen" => Accept::Either,
        _ => Accept::of(headers),
    };
    let Some(exchange) = session.post_stateless(&body) else {
        return Ok(response::empty(StatusCode::ACCEPTED));
    };
    drop((envelope, body));
    let answer = Answer { site, session, accept, status };
    answer.give(exchange, charge).await.ok_or_else(|| {
        let why = "the gateway stopped before the reply; the request may have had its effect";
        Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why)
    })
}

fn status(reply: &Outgoing) -> StatusCode {
    match reply.code {
        Some(Fault::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(Fault::HEADER_MISMATCH | Fault::MISSING_CAPABILITY | Fault::UNSUPPORTED_REVISION) => {
            StatusCode::BAD_REQUEST
        }
        _ if reply.malformed => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
