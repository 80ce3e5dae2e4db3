//! Decides where a paged list ends.

use std::collections::HashSet;
use std::hash::BuildHasher;

use serde_json::value::RawValue;

use crate::{Fault, Limit};

/// The cursors of one list so far.
///
/// Some servers end a list with an empty cursor, and others mean it, so it is followed once. One
/// that did not mean it then gives it again, starts over, or answers with an error.
#[derive(Default)]
pub struct Cursors {
    /// Hashes, under the set's own random key, since a cursor may be as large as a message.
    seen: HashSet<u64>,
    may_have_ended: bool,
}

impl Cursors {
    /// Whether the page at hand was asked for with the empty cursor. Then an error in its place
    /// ends the list, and an entry that an earlier page had is no mistake.
    pub fn may_have_ended(&self) -> bool {
        self.may_have_ended
    }

    /// Takes a page's `nextCursor`, and gives it back if there is a further page to ask for.
    pub fn follow<'a>(
        &mut self,
        cursor: Option<&'a RawValue>,
        max_pages: usize,
    ) -> Result<Option<&'a RawValue>, Fault> {
        let Some(cursor) = cursor.filter(|cursor| cursor.get() != "null") else { return Ok(None) };
        if !cursor.get().starts_with('"') {
            return Err(Fault::Malformed("a 'nextCursor' that is not a string"));
        }
        let is_empty = cursor.get() == r#""""#;
        if !self.seen.insert(self.seen.hasher().hash_one(cursor.get())) {
            return match is_empty || self.may_have_ended {
                true => Ok(None),
                false => Err(Fault::Malformed("a cursor that loops back to an earlier page")),
            };
        }
        if self.seen.len() >= max_pages {
            return Err(Limit::Pages(max_pages).into());
        }
        self.may_have_ended = is_empty;
        Ok(Some(cursor))
    }
}
