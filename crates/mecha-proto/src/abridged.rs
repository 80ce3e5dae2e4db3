//! A long message without the bulk of its long strings, which is quicker to check than to parse.
//!
//! Only what is certainly valid inside a string is cut. So the rest is JSON exactly if the whole
//! is, has the same shape, and is left for serde to validate.

use std::ops::Range;

/// This much of each string stays. No name or id is as long, however it is escaped, so a cut never
/// turns a string into one.
const HEAD: usize = 1024;

/// This much stays after a cut, which bounds their number.
const GAP: usize = 32;

/// A text with cuts.
#[derive(Debug, Default)]
pub struct Abridged {
    text: String,
    /// Where in `text` each cut is, and how many bytes it and all before it took.
    cuts: Vec<(usize, usize)>,
}

impl Abridged {
    /// Gives up once more than `max` bytes stay, so that no large text is copied.
    pub fn of(json: &str, max: usize) -> Option<Self> {
        let (bytes, mut made) = (json.as_bytes(), Self::default());
        let (mut at, mut copied) = (0, 0);
        // Inside a string, from where on it may be cut.
        let mut cuttable = None;
        while let Some(&byte) = bytes.get(at) {
            at += match (byte, bytes.get(at + 1)) {
                (b'\\', Some(b'u')) => 6,
                (b'\\', _) => 2,
                _ => 1,
            };
            if byte == b'"' {
                cuttable = cuttable.xor(Some(at + HEAD));
            }
            if cuttable.is_some_and(|from| at >= from)
                && let Some(rest) = json.get(at..)
            {
                made.text.push_str(&json[copied..at]);
                at += plain_length(rest);
                made.cuts.push((made.text.len(), at - made.text.len()));
                (copied, cuttable) = (at, Some(at + GAP));
            }
            if made.text.len() + (at - copied) > max {
                return None;
            }
        }
        made.text.push_str(&json[copied..]);
        Some(made)
    }

    /// What is left.
    pub fn get(&self) -> &str {
        &self.text
    }

    /// Where a value of what is left lies in the whole.
    pub fn in_whole(&self, value: Range<usize>) -> Range<usize> {
        let moved = |at: usize| {
            let before = &self.cuts[..self.cuts.partition_point(|&(cut, _)| cut < at)];
            at + before.last().map_or(0, |&(_, taken)| taken)
        };
        moved(value.start)..moved(value.end)
    }
}

/// How much of `rest`, which starts inside a string and outside an escape, is whole characters and
/// the commonest escapes. It may be less than there is.
fn plain_length(rest: &str) -> usize {
    let (mut length, mut last) = (0, 0);
    for bytes in rest.as_bytes().as_chunks().0.iter().copied().map(u64::from_le_bytes) {
        if !are_plain(bytes << 8 | last, bytes) {
            break;
        }
        (length, last) = (length + 8, bytes >> 56);
    }
    let end = rest.floor_char_boundary(length);
    end - usize::from(rest[..end].ends_with('\\'))
}

/// Checks eight bytes at once, each by the one `before` it. Two backslashes are not plain, so in a
/// plain stretch each one starts an escape.
fn are_plain(before: u64, bytes: u64) -> bool {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // Every answer is the top bit of a byte. Sums of the seven other bits cannot carry past that.
    let is_not = |word: u64, byte: u8| ((word & each(0x7f)) ^ each(byte)) + each(0x7f);
    let no_control = (bytes & each(0x7f)) + each(0x80 - b' ');
    let no_quote = is_not(bytes, b'"');
    let no_letter = is_not(bytes, b'n') & is_not(bytes, b'r') & is_not(bytes, b't');
    // A byte whose own top bit is set is none of those.
    let (literal, no_escape) = ((no_control & no_quote) | bytes, (no_quote & no_letter) | bytes);
    let unescaped = is_not(before, b'\\') | before;
    ((unescaped & !literal) | (!unescaped & no_escape)) & each(0x80) == 0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::json;
    use crate::text::Span;

    #[test]
    fn a_long_string_loses_its_bulk_and_a_long_list_is_left_alone() {
        let line = format!(r#"["{}",1]"#, r#"é \"a\"\n"#.repeat(10_000));
        let abridged = Abridged::of(&line, 2 * HEAD).unwrap();
        assert!(abridged.get().starts_with(&line[..HEAD]) && abridged.get().ends_with(r#"",1]"#));
        assert!(Abridged::of(&format!("[{}1]", r#""a","#.repeat(HEAD)), 2 * HEAD).is_none());
    }

    #[test]
    fn each_pair_of_bytes_is_judged_by_the_rule_at_each_place() {
        for [before, byte] in (0..=u16::MAX).map(u16::to_le_bytes) {
            let is_plain = match before {
                b'\\' => br#""nrt"#.contains(&byte),
                _ => byte >= b' ' && byte != b'"',
            };
            for position in 0..8 {
                let word = |byte| {
                    u64::from_le_bytes(std::array::from_fn(|at| {
                        if at == position { byte } else { b'a' }
                    }))
                };
                assert_eq!(are_plain(word(before), word(byte)), is_plain, "{before} {byte}");
            }
        }
    }

    /// The inside of a string: mostly valid, with escapes at every place of a word.
    fn inside() -> impl Strategy<Value = String> {
        let one_of = |pieces: &'static [&'static str]| prop::sample::select(pieces);
        let run = (one_of(&["a", "é", "😀", r"\n", r#"\""#, r#"ab\""#]), 0..200usize);
        let piece = prop_oneof![
            20 => run.prop_map(|(piece, count)| piece.repeat(count)),
            20 => one_of(&[r"\\", r"\/", r"\u00e9", r#"\\\""#, r#"","c":""#]).prop_map(String::from),
            1 => one_of(&["\"", "\\", "\t", "\u{1f}", r"\x", r"\u", r"\u0"]).prop_map(String::from),
        ];
        let start = (HEAD - GAP..HEAD + GAP).prop_map(|count| "z".repeat(count));
        (start, prop::collection::vec(piece, 0..12))
            .prop_map(|(start, pieces)| start + &pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 2_048,
            ..Default::default()
        })]

        #[test]
        fn what_is_left_is_valid_if_the_whole_is_and_leads_to_its_members(a in inside(), b in inside()) {
            let line = format!(r#"{{"a":"{a}","b":["{b}"]}}"#);
            let abridged = Abridged::of(&line, usize::MAX).unwrap();
            let places = |text: &str| {
                let members = json::members(text, ["a", "b", "c"])?;
                Some(members.map(|member| member.map(|it| Span::of(it.get(), text).0)))
            };
            let found = places(abridged.get())
                .map(|places| places.map(|position| position.map(|position| abridged.in_whole(position))));
            prop_assert_eq!(found, places(&line));
        }
    }
}
