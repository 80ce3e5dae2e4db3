//! Changing one member of a JSON object, and passing the others on as they were written.

use std::collections::BTreeSet;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _, MapAccess, Visitor};
use serde::ser::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::json;

/// A JSON object whose values stay raw, so that unknown fields and big numbers survive.
///
/// Of two members with one name the last counts, as in JavaScript and Python, and only that is
/// kept: what is passed on is what was checked. Its `Debug` shows no value, since those may be a
/// tool's arguments.
#[derive(Clone, Default)]
pub struct Object(Vec<(String, Box<RawValue>)>);

/// No object with more members is read. Each takes about 100 bytes, however short it is.
pub const MAX_MEMBERS: usize = 1_024;

/// Only the named members of `raw` that are not null, however many others it has.
pub fn pick_members<const N: usize>(raw: Option<&RawValue>, names: [&str; N]) -> Object {
    let found = names.into_iter().zip(json::lenient(raw, names));
    Object(found.filter_map(|(name, value)| Some((name.into(), value?.to_owned()))).collect())
}

impl Object {
    /// The members of `raw`, if it is an object of at most 1,024.
    pub fn parse(raw: &RawValue) -> Option<Self> {
        serde_json::from_str(raw.get()).ok()
    }

    /// A member's value.
    pub fn get(&self, name: &str) -> Option<&RawValue> {
        self.0.iter().rfind(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// A member's value, if it is a string.
    pub fn text(&self, name: &str) -> Option<String> {
        json::string(self.get(name))
    }

    /// A member's value, if it is an object.
    pub fn object(&self, name: &str) -> Option<Self> {
        self.get(name).and_then(Self::parse)
    }

    /// Takes a member out, with any other of that name.
    pub fn remove(&mut self, name: &str) -> Option<Box<RawValue>> {
        self.0.extract_if(.., |(own, _)| own == name).last().map(|(_, value)| value)
    }

    /// Gives a member this value, in its place if it has one.
    pub fn set(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        let position = self.0.iter().position(|(own, _)| own == name).unwrap_or(self.0.len());
        self.remove(name);
        self.0.insert(position, (name.to_owned(), to_raw_value(value).unwrap_or_default()));
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), &**value))
    }

    /// The object as JSON.
    pub fn to_raw(&self) -> Box<RawValue> {
        to_raw_value(self).unwrap_or_default()
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                let mut members: Vec<(String, _)> = Vec::new();
                while let Some(member) = map.next_entry()? {
                    if members.len() == MAX_MEMBERS {
                        return Err(A::Error::custom("too many members"));
                    }
                    members.push(member);
                }
                // Most objects are small and repeat no name, which shows without a set.
                let is_new = |at: usize| members[..at].iter().all(|it| it.0 != members[at].0);
                if members.len() <= 8 && (1..members.len()).all(is_new) {
                    return Ok(Object(members));
                }
                let mut later = BTreeSet::new();
                let mut counts: Vec<_> =
                    members.iter().rev().map(|it| later.insert(&it.0)).collect();
                members.retain(|_| counts.pop() == Some(true));
                Ok(Object(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{} members}}", self.0.len())
    }
}

/// The `error` object of a JSON-RPC reply.
#[derive(Clone, Debug)]
pub struct RpcError(pub Box<RawValue>);

impl RpcError {
    /// An error with this code and message.
    pub fn new(code: i64, message: &str) -> Self {
        Self(
            to_raw_value(&serde_json::json!({ "code": code, "message": message }))
                .unwrap_or_default(),
        )
    }

    /// The answer to a request that is not known.
    pub fn method_not_found() -> Self {
        Self::new(-32601, "Method not found")
    }
}

#[cfg(test)]
#[test]
fn setting_a_member_leaves_no_rival_and_changes_nothing_else() {
    let raw =
        json::raw(r#"{"name":"a","big":1e999,"n\u0061me":"b","n":123456789012345678901234567890}"#);
    let mut object = Object::parse(&raw).unwrap();
    assert_eq!(object.text("name").as_deref(), Some("b"));
    object.set("name", "c");
    assert_eq!(
        object.to_raw().get(),
        r#"{"big":1e999,"name":"c","n":123456789012345678901234567890}"#
    );
}

#[cfg(test)]
#[test]
fn only_the_last_member_of_a_name_is_passed_on() {
    let object = Object::parse(&json::raw(r#"{"uri":"a","n":1,"\u0075ri":"b","n":2,"o":3}"#));
    assert_eq!(object.unwrap().to_raw().get(), r#"{"uri":"b","n":2,"o":3}"#);
}

#[cfg(test)]
#[test]
fn an_object_is_read_up_to_the_limit_of_members() {
    let parse =
        |count| Object::parse(&json::raw(&format!("{{{}}}", vec![r#""":0"#; count].join(","))));
    assert!(parse(MAX_MEMBERS).is_some());
    assert!(parse(MAX_MEMBERS + 1).is_none());
}
