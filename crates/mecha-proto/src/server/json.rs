//! Reading and editing parts of raw JSON without building a tree.

use std::borrow::Cow;
use std::fmt;

use crate::Object;
use crate::spelling::looks_like;
use serde::Serialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::{RawValue, to_raw_value};

/// One of our own values as JSON. None of them can fail to be written.
pub fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    to_raw_value(value).unwrap_or_default()
}

/// One of our own objects, such as a `json!` literal, in the form that can be edited.
pub fn object(value: &serde_json::Value) -> Object {
    Object::parse(&raw(value)).unwrap_or_default()
}

/// About how many bytes it holds.
pub fn size(object: &Object) -> usize {
    object.iter().map(|(name, value)| name.len() + value.get().len()).sum()
}

pub fn string(raw: &RawValue) -> Option<String> {
    // Most ids are numbers, and the parser would format an error for each.
    raw.get().starts_with('"').then(|| serde_json::from_str(raw.get()).ok())?
}

/// An object's members, borrowed, so that changing a few does not copy the others.
#[derive(Default)]
pub struct Members<'a>(Vec<(Cow<'a, RawValue>, Cow<'a, RawValue>)>);

impl<'a> Members<'a> {
    pub fn of(object: &'a str) -> Self {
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

    pub fn get(&self, name: &str) -> Option<&RawValue> {
        self.0.iter().rfind(|(key, _)| is_named(key, name)).map(|(_, value)| &**value)
    }

    /// Takes a member out, with any other of that name.
    pub fn remove(&mut self, name: &str) -> Option<Cow<'a, RawValue>> {
        self.0.extract_if(.., |(key, _)| is_named(key, name)).last().map(|(_, value)| value)
    }

    /// Whether it has a member of this name, in any spelling.
    pub fn has_like(&self, name: &str) -> bool {
        self.0.iter().any(|(key, _)| is_like(key, name))
    }

    /// Takes out the members of this name, in any spelling.
    pub fn remove_like(&mut self, name: &str) {
        self.0.retain(|(key, _)| !is_like(key, name));
    }

    pub fn set(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.remove(name);
        self.0.push((Cow::Owned(raw(name)), Cow::Owned(raw(value))));
    }

    /// The object's text in pieces, which still point into the text that it was read from.
    pub fn pieces(&self) -> impl Iterator<Item = &str> {
        let members = self.0.iter().flat_map(|(name, value)| [",", name.get(), ":", value.get()]);
        ["{"].into_iter().chain(members.skip(1)).chain(["}"])
    }
}

fn is_like(key: &RawValue, name: &str) -> bool {
    crate::json::text(key).is_some_and(|key| looks_like(&key, name))
}

fn is_named(key: &RawValue, name: &str) -> bool {
    match key.get().contains('\\') {
        true => string(key).is_some_and(|key| key == name),
        false => key.get().trim_matches('"') == name,
    }
}
