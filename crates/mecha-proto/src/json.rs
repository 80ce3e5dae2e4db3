//! Reads parts of raw JSON without building a tree.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, de};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use crate::Limit;

/// The named members of `json`, if it is one object. `null` reads as absent, and of two members
/// with one name the last counts, as in JavaScript and Python.
pub(crate) fn members<'a, const N: usize>(
    json: &'a str,
    names: [&str; N],
) -> Option<[Option<&'a RawValue>; N]> {
    struct Members<'n, const N: usize>([&'n str; N]);

    impl<'a, const N: usize> Visitor<'a> for Members<'_, N> {
        type Value = [Option<&'a RawValue>; N];

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut found = [None; N];
            while let Some((Text(key), value)) = map.next_entry()? {
                if let Some(index) = self.0.iter().position(|name| *name == key) {
                    found[index] = value;
                }
            }
            Ok(found)
        }
    }

    let mut parser = Deserializer::from_str(json);
    let found = parser.deserialize_map(Members(names)).ok()?;
    parser.end().ok().map(|()| found)
}

/// Like [`members`], where anything but an object reads as an empty one.
pub(crate) fn lenient<'a, const N: usize>(
    raw: Option<&'a RawValue>,
    names: [&str; N],
) -> [Option<&'a RawValue>; N] {
    raw.and_then(|raw| members(raw.get(), names)).unwrap_or([None; N])
}

/// Visits each member of `raw`, if it is an object, repeated names too.
pub(crate) fn each_member<'a>(raw: &'a RawValue, visit: impl FnMut(&str, &'a RawValue)) {
    struct Each<F>(F);

    impl<'a, F: FnMut(&str, &'a RawValue)> Visitor<'a> for Each<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((Text(key), value)) = map.next_entry()? {
                self.0(&key, value);
            }
            Ok(())
        }
    }

    if is_object(raw) {
        let _known_to_be_valid = Deserializer::from_str(raw.get()).deserialize_map(Each(visit));
    }
}

/// Visits each element of `raw`, if it is an array.
pub(crate) fn each<'a>(raw: &'a RawValue, visit: impl FnMut(&'a RawValue)) -> Option<()> {
    struct Each<F>(F);

    impl<'a, F: FnMut(&'a RawValue)> Visitor<'a> for Each<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
            while let Some(element) = elements.next_element()? {
                self.0(element);
            }
            Ok(())
        }
    }

    Deserializer::from_str(raw.get()).deserialize_seq(Each(visit)).ok()
}

/// The elements of `raw`, if it is an array of at most `max`. No more than that are ever held.
pub fn elements(raw: &RawValue, max: usize) -> Option<Vec<&RawValue>> {
    let mut found = Vec::new();
    each(raw, |element| found.extend((found.len() <= max).then_some(element)))?;
    (found.len() <= max).then_some(found)
}

/// The text of `raw`, if it is a string.
pub(crate) fn text(raw: &RawValue) -> Option<Cow<'_, str>> {
    let inner = raw.get().strip_prefix('"')?.strip_suffix('"')?;
    match inner.contains('\\') {
        true => serde_json::from_str(raw.get()).ok().map(|Text(text)| text),
        false => Some(inner.into()),
    }
}

/// The text of a member, if it is there and is a string.
pub(crate) fn string(raw: Option<&RawValue>) -> Option<String> {
    text(raw?).map(Cow::into_owned)
}

/// A member as a number or boolean, if it is there and is one.
pub(crate) fn scalar<T: std::str::FromStr>(raw: Option<&RawValue>) -> Option<T> {
    raw?.get().parse().ok()
}

/// A member as a whole number, which the official SDKs also take quoted or written as a float.
pub(crate) fn integer(raw: Option<&RawValue>) -> Option<i64> {
    let text = raw?.get().trim_matches('"');
    let whole = || text.parse().ok().filter(|number: &f64| number.fract() == 0.0);
    text.parse().ok().or_else(|| Some(whole()? as i64))
}

/// `text` with `null` for each `NaN` and `Infinity` outside its strings, if it has any. Python
/// writes and reads those, and JavaScript writes `null` for them.
pub fn with_finite_numbers(text: &str) -> Option<String> {
    let (mut repaired, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(rest) = text.as_bytes().get(at..).filter(|rest| !rest.is_empty()) {
        let words = ["NaN", "Infinity", "-Infinity"];
        if let Some(word) = words.iter().find(|word| rest.starts_with(word.as_bytes())) {
            repaired.extend([&text[copied..at], "null"]);
            (at, copied) = (at + word.len(), at + word.len());
        } else {
            at = if rest[0] == b'"' { end_of_string(text.as_bytes(), at + 1) } else { at + 1 };
        }
    }
    (copied > 0).then(|| repaired + &text[copied..])
}

pub(crate) fn is_object(raw: &RawValue) -> bool {
    raw.get().starts_with('{')
}

/// The strings of `raw`, if it is an array. No more are kept than any honest list holds.
pub(crate) fn strings(raw: &RawValue) -> Option<Vec<String>> {
    let mut found = Vec::new();
    each(raw, |element| found.extend(string(Some(element).filter(|_| found.len() < 256))))?;
    Some(found)
}

/// What one quick pass over a value finds.
pub(crate) struct Outline<'a, const N: usize> {
    /// How many arrays and objects it has inside each other.
    pub(crate) depth: usize,
    /// The text of each named member, by the rules of [`members`].
    pub(crate) members: [Option<&'a str>; N],
}

/// Skims `json`. That is known to be valid, so its strings, where the bulk of a large result is,
/// need only be searched for their ends.
pub(crate) fn outline<'a, const N: usize>(json: &'a str, names: [&str; N]) -> Outline<'a, N> {
    let mut found = Outline { depth: 0, members: [None; N] };
    let (mut at, mut depth, mut last_string) = (0, 0, "");
    // Which named member is being passed, and where its value starts.
    let mut member: Option<(usize, usize)> = None;
    while let Some(&byte) = json.as_bytes().get(at) {
        if let (b',' | b'}', 1) = (byte, depth)
            && let Some((index, start)) = member.take()
        {
            found.members[index] = Some(json[start..at].trim_ascii()).filter(|v| *v != "null");
        }
        at += 1;
        match byte {
            b'[' | b'{' => (depth, found.depth) = (depth + 1, found.depth.max(depth + 1)),
            b']' | b'}' => depth -= 1,
            b'"' => {
                let end = end_of_string(json.as_bytes(), at);
                (last_string, at) = (&json[at - 1..end], end);
            }
            b':' if depth == 1 && N > 0 => {
                let key = serde_json::from_str(last_string).ok().map(|Text(key)| key);
                let index = names.iter().position(|name| key.as_deref() == Some(name));
                member = index.map(|index| (index, at));
            }
            _ => {}
        }
    }
    found
}

/// Just past the first quote from `at` on that is not escaped.
fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(length) = memchr::memchr(b'"', &json[at..]) {
        let escapes = json[at..at + length].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at += length + 1;
        if escapes % 2 == 0 {
            return at;
        }
    }
    json.len()
}

/// Fails if `raw` has more than `limit` arrays and objects inside each other.
fn check_depth(raw: &RawValue, limit: usize) -> Result<(), Limit> {
    if outline(raw.get(), []).depth > limit { Err(Limit::JsonDepth(limit)) } else { Ok(()) }
}

/// `raw` as a tree, unless it holds what a tree cannot, such as the number `1e999`.
pub(crate) fn tree(raw: &RawValue, depth: usize) -> Result<Option<Value>, Limit> {
    check_depth(raw, depth)?;
    let mut parser = Deserializer::from_str(raw.get());
    parser.disable_recursion_limit();
    Ok(Value::deserialize(&mut parser).ok())
}

/// A string in which half a surrogate pair, as JavaScript leaves when it cuts text, is replaced
/// rather than refused.
struct Text<'a>(Cow<'a, str>);

impl<'a> Deserialize<'a> for Text<'a> {
    fn deserialize<D: de::Deserializer<'a>>(parser: D) -> Result<Self, D::Error> {
        struct Bytes;

        impl<'a> Visitor<'a> for Bytes {
            type Value = Cow<'a, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Self::Value, E> {
                // The strict check is the faster one.
                Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from))
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
                Ok(String::from_utf8_lossy(bytes).into_owned().into())
            }
        }

        parser.deserialize_bytes(Bytes).map(Self)
    }
}

#[cfg(test)]
pub(crate) fn raw(json: &str) -> Box<RawValue> {
    serde_json::from_str(json).unwrap()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// JSON as text, with its depth: odd spacing, repeated and escaped keys, strings like syntax.
    fn document() -> impl Strategy<Value = (String, usize)> {
        let leaf = r#"null|1e9|"(\\\\|\\"|[a:,\[\]{}é]){0,6}""#.prop_map(|leaf| (leaf, 0));
        leaf.prop_recursive(4, 32, 5, |inner| {
            let member = (r#" ?"(a|b|c|\\u0061)"\n?: ?"#, inner);
            (any::<bool>(), prop::collection::vec(member, 0..5)).prop_map(|(is_object, members)| {
                let depth = members.iter().map(|(_, (_, depth))| *depth).max().unwrap_or(0) + 1;
                let part =
                    |(key, (value, _))| if is_object { format!("{key}{value}") } else { value };
                let parts = members.into_iter().map(part).collect::<Vec<_>>().join(" ,");
                (if is_object { format!("{{{parts}}}") } else { format!("[{parts}]") }, depth)
            })
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 2_048,
            ..Default::default()
        })]

        #[test]
        fn skimming_finds_what_parsing_does((text, depth) in document()) {
            let raw = raw(&text);
            let skimmed = outline(raw.get(), ["a", "b"]);
            let parsed = lenient(Some(&raw), ["a", "b"]).map(|found| found.map(RawValue::get));
            prop_assert_eq!((skimmed.members, skimmed.depth), (parsed, depth));
        }
    }

    #[test]
    fn members_are_found_in_objects_only() {
        let found = members(r#"{"a": 1, "\u0062": [2], "a": 3, "c": null}"#, ["a", "b", "c"]);
        assert_eq!(
            found.unwrap().map(|raw| raw.map(RawValue::get)),
            [Some("3"), Some("[2]"), None]
        );
        for other in ["[1]", "{} {}", r#"{"a":"#, "1"] {
            assert!(members(other, ["a"]).is_none(), "{other}");
        }
    }

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_text() {
        assert!(text(&raw(r#""cut \ud83d""#)).unwrap().starts_with("cut \u{fffd}"));
        assert_eq!(text(&raw(r#""\ud83d\ude42""#)).unwrap(), "🙂");
        assert_eq!(text(&raw("[104]")), None);
    }

    #[test]
    fn nesting_is_counted_outside_strings_and_up_to_the_limit() {
        assert_eq!(check_depth(&raw(r#"["[[\"[[\\", [], []]"#), 2), Ok(()));
        let nested = |depth| raw(&("[".repeat(depth) + &"]".repeat(depth)));
        assert!(tree(&nested(128), 128).unwrap().is_some());
        assert!(tree(&nested(200), 200).unwrap().is_some());
        assert_eq!(tree(&nested(129), 128), Err(Limit::JsonDepth(128)));
        assert_eq!(tree(&nested(1_000_000), 128), Err(Limit::JsonDepth(128)));
    }
}
