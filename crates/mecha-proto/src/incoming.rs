//! Tells the kinds of message from a server apart.

use std::borrow::Cow;
use std::fmt;

use serde_json::value::RawValue;

use crate::{Fault, RequestId, json};

/// A line, or a part of a batch, was not a JSON-RPC message and has been skipped. It gives the line
/// back, and shows nothing of it.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a JSON-RPC message")]
pub struct NotAMessage(pub Vec<u8>);

impl fmt::Debug for NotAMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NotAMessage")
    }
}

/// How far a call has come, in the server's own units and words.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// How much is done.
    pub progress: f64,
    /// How much there is to do, if that is known.
    pub total: Option<f64>,
    /// What it is doing.
    pub message: Option<String>,
    /// The notification's parameters as they came, as JSON. The token in them is mecha's.
    pub raw: String,
}

impl Progress {
    /// The parameters of a progress notification, if they are well formed and for an id of ours.
    pub(crate) fn parse(params: Option<&RawValue>) -> Option<(RequestId, Self)> {
        let [token, progress, total, message] =
            json::lenient(params, ["progressToken", "progress", "total", "message"]);
        let id = RequestId::parse(token?)?;
        let (progress, total) = (json::scalar(progress)?, json::scalar(total));
        Some((
            id,
            Self { progress, total, message: json::string(message), raw: params?.get().to_owned() },
        ))
    }
}

/// One message, borrowing from its line.
pub(crate) enum Message<'a> {
    Request { id: &'a RawValue, method: Cow<'a, str>, params: Option<&'a RawValue> },
    Notification { method: Cow<'a, str>, params: Option<&'a RawValue> },
    Reply { id: &'a RawValue, outcome: Result<&'a RawValue, Fault> },
}

impl<'a> Message<'a> {
    /// Whatever has a `method` is never a reply, whichever id it carries.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let [id, method, params, result, error] =
            json::members(text, ["id", "method", "params", "result", "error"])?;
        Some(match (method, id) {
            (Some(method), Some(id)) => Self::Request { id, method: json::text(method)?, params },
            (Some(method), None) => Self::Notification { method: json::text(method)?, params },
            (None, id) => Self::Reply { id: id?, outcome: outcome(result, error) },
        })
    }
}

/// The error in `text`, if that is how a server says that it could not read a message.
pub(crate) fn error_without_id(text: &str) -> Option<Fault> {
    let [None, None, error] = json::members(text, ["id", "method", "error"])? else { return None };
    let unread = [Fault::PARSE_ERROR, Fault::INVALID_REQUEST];
    let fault = outcome(None, error).err()?;
    matches!(&fault, Fault::Rejected { code, .. } if unread.contains(code)).then_some(fault)
}

fn outcome<'a>(
    result: Option<&'a RawValue>,
    error: Option<&RawValue>,
) -> Result<&'a RawValue, Fault> {
    if error.is_none() {
        let object = result.filter(|result| json::is_object(result));
        return object.ok_or(Fault::Malformed("no 'result' object"));
    }
    let [code, message] = json::lenient(error, ["code", "message"]);
    Err(match json::integer(code) {
        Some(code) => Fault::Rejected {
            code,
            message: json::string(message).unwrap_or_default(),
            raw: error.map(ToString::to_string).unwrap_or_default(),
        },
        None => Fault::Malformed("no 'result' object, and an 'error' without a code"),
    })
}
