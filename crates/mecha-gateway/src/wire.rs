//! The server's side of JSON-RPC: reading a client's messages, and writing ours.

use std::borrow::Cow;
use std::fmt;

use mecha::mcp::RpcError;
use mecha_proto::{JsonText, Span};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::refusal;

/// How a request ended.
pub(crate) type Outcome = Result<Box<RawValue>, RpcError>;

/// One message of the client's, borrowing from its line.
pub(crate) enum Message<'a> {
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
    /// It earns this error, under this id.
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
    pub(crate) fn parse(text: &'a str) -> Self {
        let invalid = |id: Option<&'a RawValue>, why: &str| {
            Self::Invalid(id.unwrap_or(RawValue::NULL), refusal::invalid_request(why))
        };
        let envelope = text.starts_with('{').then(|| serde_json::from_str(text).ok()).flatten();
        let Some(Envelope { id, method, params, result, error }) = envelope else {
            return match serde_json::from_str::<&RawValue>(text) {
                Ok(_) => invalid(None, "a message must be an object, with each member once"),
                Err(_) => Self::Invalid(RawValue::NULL, refusal::not_json()),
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
        match (string(method), id, legal_id) {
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

/// One spelling for an id, however its characters were escaped.
pub(crate) fn id_key(id: &RawValue) -> String {
    string(id).map_or_else(|| id.get().to_owned(), |text| format!("\"{text}"))
}

pub(crate) fn string(raw: &RawValue) -> Option<String> {
    // Most ids are numbers, and the parser would word an error for each.
    raw.get().starts_with('"').then(|| serde_json::from_str(raw.get()).ok())?
}

/// The elements of an array that has no more than `most`.
pub(crate) fn elements(text: &str, most: usize) -> Result<Vec<&RawValue>, serde_json::Error> {
    struct AtMost(usize);

    impl<'a> Visitor<'a> for AtMost {
        type Value = Vec<&'a RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Self::Value, A::Error> {
            let mut found = Vec::new();
            while let Some(element) = array.next_element()? {
                if found.len() == self.0 {
                    return Err(de::Error::custom("too many elements"));
                }
                found.push(element);
            }
            Ok(found)
        }
    }

    let mut parser = serde_json::Deserializer::from_str(text);
    let found = parser.deserialize_seq(AtMost(most))?;
    parser.end().map(|()| found)
}

/// A result's members, to change a few without a copy of the others.
#[derive(Default)]
pub(crate) struct Members<'a>(Vec<(Cow<'a, RawValue>, Cow<'a, RawValue>)>);

impl<'a> Members<'a> {
    pub(crate) fn of(object: &'a str) -> Self {
        struct Each;

        impl<'a> Visitor<'a> for Each {
            type Value = Members<'a>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut found = Vec::new();
                while let Some((name, value)) = map.next_entry()? {
                    found.push((Cow::Borrowed(name), Cow::Borrowed(value)));
                }
                Ok(Members(found))
            }
        }

        serde_json::Deserializer::from_str(object).deserialize_map(Each).unwrap_or_default()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&RawValue> {
        self.0.iter().rfind(|(own, _)| spells(own, name)).map(|(_, value)| &**value)
    }

    /// Takes a member out, with any other of that name.
    pub(crate) fn remove(&mut self, name: &str) -> Option<Cow<'a, RawValue>> {
        self.0.extract_if(.., |(own, _)| spells(own, name)).last().map(|(_, value)| value)
    }

    pub(crate) fn set(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.remove(name);
        self.0.push((Cow::Owned(raw(&name)), Cow::Owned(raw(&value))));
    }

    /// The reply that has them as its result, where they are `of` this one.
    pub(crate) fn reply(&self, id: &RawValue, of: &JsonText) -> Draft {
        let mut parts = vec![r#"{"jsonrpc":"2.0","id":"#, id.get(), r#","result":{"#];
        for (place, (name, value)) in self.0.iter().enumerate() {
            parts.extend([if place == 0 { "" } else { "," }, name.get(), ":", value.get()]);
        }
        parts.push("}}");
        let borrowed = (0..parts.len()).filter_map(|at| Some((at, of.place_of(parts[at])?)));
        match borrowed.max_by_key(|(at, _)| parts[*at].len()) {
            Some((at, span)) => Draft::Around(parts[..at].concat(), span, parts[at + 1..].concat()),
            None => Draft::Whole(one_line(&parts)),
        }
    }
}

/// A reply that is written but for its longest part, which need not be copied.
pub(crate) enum Draft {
    Whole(String),
    Around(String, Span, String),
}

impl Draft {
    pub(crate) fn finish(self, result: JsonText) -> String {
        match self {
            Self::Whole(line) => line,
            Self::Around(head, part, tail) => {
                without_breaks(result.part_between(part, &head, &tail))
            }
        }
    }
}

fn spells(key: &RawValue, name: &str) -> bool {
    match key.get().contains('\\') {
        true => string(key).is_some_and(|key| key == name),
        false => key.get().trim_matches('"') == name,
    }
}

/// One of our own values as JSON. None of them can fail to be written.
pub(crate) fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).unwrap_or_default()
}

/// The result that says nothing.
pub(crate) fn empty() -> Box<RawValue> {
    raw(&serde_json::Map::new())
}

pub(crate) fn reply(id: &RawValue, outcome: Result<&RawValue, &RpcError>) -> String {
    let (key, value) = match outcome {
        Ok(result) => (r#","result":"#, result),
        Err(error) => (r#","error":"#, &*error.0),
    };
    one_line(&[r#"{"jsonrpc":"2.0","id":"#, id.get(), key, value.get(), "}"])
}

/// The reply that has this result, in the result's own buffer.
pub(crate) fn reply_in_place(id: &RawValue, result: JsonText) -> String {
    let head = [r#"{"jsonrpc":"2.0","id":"#, id.get(), r#","result":"#].concat();
    without_breaks(result.between(&head, "}"))
}

pub(crate) fn request(id: &str, method: &str, params: &RawValue) -> String {
    let head = format!(r#"{{"jsonrpc":"2.0","id":"{id}","method":{}"#, Value::from(method));
    one_line(&[&head, r#","params":"#, params.get(), "}"])
}

pub(crate) fn notification(method: &str, params: Option<&RawValue>) -> String {
    let (key, params) = params.map_or(("", ""), |params| (r#","params":"#, params.get()));
    one_line(&[r#"{"jsonrpc":"2.0","method":"#, &Value::from(method).to_string(), key, params, "}"])
}

fn one_line(parts: &[&str]) -> String {
    // One spare byte lets a transport end the line without moving it.
    let mut line = String::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    parts.iter().for_each(|part| line.push_str(part));
    without_breaks(line)
}

/// In valid JSON a line break can only be white space between tokens.
fn without_breaks(line: String) -> String {
    match memchr::memchr2(b'\n', b'\r', line.as_bytes()) {
        Some(_) => line.replace(['\n', '\r'], " "),
        None => line,
    }
}
