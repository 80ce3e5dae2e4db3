//! Finds out which message a text was meant to be, when it is too long to keep or is not JSON.

use serde_json::value::RawValue;

/// Longer names and ids are not kept.
const MAX_TOKEN_BYTES: usize = 256;

/// What the top level of a message shows of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Skimmed {
    id: Vec<u8>,
    has_method: bool,
    has_outcome: bool,
}

impl Skimmed {
    /// Its id, if it is a request.
    pub fn request(&self) -> Option<&RawValue> {
        self.id().filter(|_| self.has_method)
    }

    /// The id of the request that it answers.
    pub fn reply_to(&self) -> Option<&RawValue> {
        self.id().filter(|_| self.has_outcome && !self.has_method)
    }

    fn id(&self) -> Option<&RawValue> {
        let id: &RawValue = serde_json::from_slice(&self.id).ok()?;
        matches!(id.get().as_bytes(), [b'"' | b'-' | b'0'..=b'9', ..]).then_some(id)
    }
}

/// Follows strings and brackets through any chunks, in constant memory. It checks nothing, and
/// passes over whatever comes before an object.
#[derive(Default)]
pub(crate) struct Skimmer {
    pub(crate) found: Skimmed,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The name or value of the top level that is being read.
    token: Vec<u8>,
    in_id: bool,
}

impl Skimmer {
    pub(crate) fn push(&mut self, mut bytes: &[u8]) {
        while let Some((&byte, rest)) = bytes.split_first() {
            bytes = rest;
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.keep(byte);
                if self.in_string && !self.escaped && !self.is_keeping() {
                    bytes = &bytes[memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())..];
                }
                continue;
            }
            match (byte, self.depth) {
                (b'{', 0) => *self = Self { depth: 1, ..Self::default() },
                (_, 0) => {}
                (b':', 1) => self.end_name(),
                (b',', 1) => self.end_value(),
                (b'}' | b']', 1) => {
                    self.end_value();
                    self.depth = 0;
                }
                (b'{' | b'[', _) => self.depth += 1,
                (b'}' | b']', _) => self.depth -= 1,
                _ if byte.is_ascii_whitespace() => {}
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }

    fn is_keeping(&self) -> bool {
        self.depth == 1 && self.token.len() < MAX_TOKEN_BYTES
    }

    fn keep(&mut self, byte: u8) {
        if self.is_keeping() {
            self.token.push(byte);
        }
    }

    fn end_name(&mut self) {
        self.in_id = self.token == br#""id""#;
        self.found.has_method |= self.token == br#""method""#;
        self.found.has_outcome |= self.token == br#""result""# || self.token == br#""error""#;
        self.token.clear();
    }

    fn end_value(&mut self) {
        if std::mem::take(&mut self.in_id) && self.is_keeping() {
            self.found.id.clone_from(&self.token);
        }
        self.token.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_id_is_found_wherever_it_stands_and_no_inner_one_is_taken_for_it(
            id in prop_oneof![any::<i64>().prop_map(Value::from), r#"[a "\\,}]{0,9}"#.prop_map(Value::from)],
            text in r#"("id":1,|[a"\\{}\[\]:,é\n]){0,300}"#,
            kind in prop::sample::select(&["method", "result", "error", "other"][..]),
            order in Just([0, 1, 2]).prop_shuffle(),
            chunk in 1..40usize,
        ) {
            let inner = json!({"id": 5, "method": [text, {"result": 1}]});
            let members =
                [format!(r#""id" : {id}"#), format!(r#""{kind}":{inner}"#), format!(r#""x":{}"#, json!(text))];
            let line = format!("{{{}}}", order.map(|at| &*members[at]).join(", "));
            let mut skimmer = Skimmer::default();
            line.as_bytes().chunks(chunk).for_each(|bytes| skimmer.push(bytes));
            let (id, found) = (id.to_string(), skimmer.found);
            let as_if = |is_kind: bool| is_kind.then_some(&*id);
            prop_assert_eq!(found.request().map(RawValue::get), as_if(kind == "method"));
            prop_assert_eq!(found.reply_to().map(RawValue::get), as_if(kind == "result" || kind == "error"));
        }
    }
}
