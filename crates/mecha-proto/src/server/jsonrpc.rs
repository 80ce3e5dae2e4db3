//! JSON-RPC: parsing a client's messages, and writing ours as one line each.

use crate::{JsonText, random_token};
use crate::{Object, RpcError};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::errors::{self, Result};
use super::json;

pub const REPLY_START: &str = r#"{"jsonrpc":"2.0","id":"#;

/// A request's result or error.
pub type Outcome = Result<Box<RawValue>>;

/// One message of the client's, borrowing from its line.
pub enum Message<'a> {
    Request {
        id: &'a RawValue,
        method: String,
        params: Option<&'a RawValue>,
    },
    Notification {
        method: String,
        params: Option<&'a RawValue>,
    },
    Reply {
        id: Option<&'a RawValue>,
        outcome: Outcome,
    },
    /// The id and the error to reply with.
    Invalid(&'a RawValue, RpcError),
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

fn even_if_null<'a, D: Deserializer<'a>>(parser: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(parser).map(Some)
}

impl<'a> Message<'a> {
    pub fn parse(text: &'a str) -> Self {
        let invalid = |id: Option<&'a RawValue>, why: &str| {
            Self::Invalid(id.unwrap_or(RawValue::NULL), errors::invalid_request(why))
        };
        let envelope = text.starts_with('{').then(|| serde_json::from_str(text).ok()).flatten();
        let Some(Envelope { id, method, params, result, error }) = envelope else {
            return match serde_json::from_str::<&RawValue>(text) {
                Ok(_) => invalid(None, "a message must be an object, with each member once"),
                Err(_) => Self::Invalid(RawValue::NULL, errors::parse_error()),
            };
        };
        let legal_id = id.filter(|id| is_id(id));
        let Some(method) = method else {
            return match (result, error) {
                (_, Some(error)) => Self::Reply { id, outcome: Err(RpcError(error.to_owned())) },
                (Some(result), _) => Self::Reply { id, outcome: Ok(result.to_owned()) },
                _ => invalid(legal_id, "a message needs a method, a result or an error"),
            };
        };
        match (json::string(method), id, legal_id) {
            (None, ..) => invalid(legal_id, "a method must be a string"),
            (Some(method), None, _) => Self::Notification { method, params },
            (Some(method), _, Some(id)) => Self::Request { id, method, params },
            _ => invalid(None, "an id must be a string or a number"),
        }
    }
}

fn is_id(raw: &RawValue) -> bool {
    raw.get().starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
}

/// A request's parameters, which are empty where it has none.
pub fn params(params: Option<&RawValue>) -> Result<Object> {
    let parsed = params.map_or(Some(Object::default()), Object::parse);
    parsed.ok_or_else(|| errors::not_an_object("params"))
}

/// A member of `params` that must be a string.
pub fn required(params: &Object, name: &str) -> Result<String> {
    params.text(name).ok_or_else(|| errors::invalid_params(&format!("'{name}' must be a string")))
}

/// An id that no server or client can guess.
pub fn random_id() -> Result<String> {
    random_token().map_err(|_| errors::internal("no id could be made"))
}

pub fn error_reply(id: &RawValue, error: &RpcError) -> String {
    one_line(&[REPLY_START, id.get(), r#","error":"#, error.0.get(), "}"])
}

/// The reply is written around the result, in the result's own buffer.
pub fn reply(id: &RawValue, result: JsonText) -> String {
    without_breaks(result.between(&[REPLY_START, id.get(), r#","result":"#].concat(), "}"))
}

pub fn request(id: &str, method: &str, params: Option<&RawValue>) -> String {
    let head = format!(r#"{{"jsonrpc":"2.0","id":"{id}","method":{}"#, Value::from(method));
    let (key, params) = params.map_or(("", ""), |params| (r#","params":"#, params.get()));
    one_line(&[&head, key, params, "}"])
}

pub fn notification(method: &str, params: Option<&RawValue>) -> String {
    let (key, params) = params.map_or(("", ""), |params| (r#","params":"#, params.get()));
    one_line(&[r#"{"jsonrpc":"2.0","method":"#, &Value::from(method).to_string(), key, params, "}"])
}

pub fn one_line(parts: &[&str]) -> String {
    // One spare byte lets a transport end the line without moving it.
    let mut line = String::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    line.extend(parts.iter().copied());
    without_breaks(line)
}

/// In valid JSON a line break can only be white space between tokens.
pub fn without_breaks(line: String) -> String {
    match memchr::memchr2(b'\n', b'\r', line.as_bytes()) {
        Some(_) => line.replace(['\n', '\r'], " "),
        None => line,
    }
}
