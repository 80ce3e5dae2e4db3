//! Redacts a stream before anything cuts it, so that no cut can split a secret.

use std::collections::VecDeque;

use crate::Redactor;
use crate::inert::Filter;
use crate::redactor::MIN_SECRET_BYTES;
use crate::search::Search;

/// Text that stays a possible secret for this many characters is redacted, so that memory is bounded.
const MAX_HELD_CHARS: usize = 1 << 18;

/// Turns a child's output, in any chunks, into text that is inert and holds no secret.
///
/// What may be the start of a secret is held back until the next bytes decide.
pub struct Scrubber {
    filter: Filter,
    exact: Search,
    visible: Search,
    decoded: PercentDecoded,
    unescaped: JsonUnescaped,
    words: Words,
    /// Characters not yet given out, and whether each is part of a secret.
    held: VecDeque<(char, bool)>,
    /// How many characters came before those.
    released: usize,
    redacting: bool,
}

impl Scrubber {
    /// Starts on a new stream.
    pub fn new(redactor: &Redactor) -> Self {
        Self {
            filter: Filter::default(),
            exact: Search::new(&redactor.exact),
            visible: Search::new(&redactor.visible),
            decoded: PercentDecoded { search: Search::new(&redactor.exact), escape: None },
            unescaped: JsonUnescaped {
                search: Search::new(&redactor.exact),
                start: None,
                digits: None,
                high: None,
            },
            words: Words { search: Search::new(&redactor.words), in_word: false },
            held: VecDeque::new(),
            released: 0,
            redacting: false,
        }
    }

    /// Takes the next bytes, and gives the text that is now known to be safe.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        bytes.iter().for_each(|&byte| self.scan(byte));
        match self.unfinished(1) {
            Some(start) if self.end() - start > MAX_HELD_CHARS => self.finish(),
            start => self.release(start.unwrap_or(self.end())),
        }
    }

    /// Gives what was held back. A secret that the stream's end cut short is redacted too.
    pub fn finish(&mut self) -> String {
        self.end_word(None);
        if let Some(start) = self.unfinished(MIN_SECRET_BYTES) {
            self.mark_secret(start);
        }
        self.release(self.end())
    }

    /// Gives what was held back, unless that is more of a secret than [`finish`](Self::finish) would
    /// show. For a stream that has paused at the end of a line, which must not wait for the next.
    pub fn pause(&mut self) -> String {
        self.release(self.unfinished(MIN_SECRET_BYTES).unwrap_or(self.end()))
    }

    /// Marks a short secret that ends before the `next` character.
    fn end_word(&mut self, next: Option<char>) {
        if let Some(start) = self.words.feed(next, self.end()) {
            self.mark_secret(start);
        }
    }

    fn scan(&mut self, byte: u8) {
        let position = self.end();
        if let Some(c) = self.filter.byte(byte) {
            self.end_word(Some(c));
            self.held.push_back((c, false));
            if !c.is_whitespace() {
                for &byte in c.encode_utf8(&mut [0; 4]).as_bytes() {
                    if let Some(start) = self.visible.feed(byte, position) {
                        self.mark_secret(start);
                    }
                }
            }
        }
        // An escape just before a secret swallows its first bytes, which only this search sees.
        let found = [
            self.exact.feed(byte, position),
            self.decoded.feed(byte, position),
            self.unescaped.feed(byte, position),
        ];
        if let Some(start) = found.into_iter().flatten().min() {
            self.mark_secret(start);
        }
    }

    fn end(&self) -> usize {
        self.released + self.held.len()
    }

    fn unfinished(&self, bytes: usize) -> Option<usize> {
        let searches = [&self.exact, &self.visible, &self.decoded.search, &self.unescaped.search];
        let sure = searches.into_iter().filter_map(|search| search.unfinished(bytes));
        // None of these is ever as long as a secret that a cut could give away.
        let short = [
            self.words.search.unfinished(1),
            self.decoded.escape.map(|(start, _)| start),
            self.unescaped.high.map(|(start, _)| start).or(self.unescaped.start),
        ];
        sure.chain(short.into_iter().flatten().filter(|_| bytes < MIN_SECRET_BYTES)).min()
    }

    fn mark_secret(&mut self, start: usize) {
        let covered = self.held.range_mut(start.saturating_sub(self.released)..);
        covered.for_each(|(_, secret)| *secret = true);
    }

    fn release(&mut self, end: usize) -> String {
        let count = end.saturating_sub(self.released);
        let mut text = String::with_capacity(count);
        for (c, secret) in self.held.drain(..count) {
            match (secret, self.redacting) {
                (false, _) => text.push(c),
                (true, false) => text.push_str("[REDACTED]"),
                (true, true) => {}
            }
            self.redacting = secret;
        }
        self.released += count;
        text
    }
}

/// A search in a stream with each `%XX` decoded.
struct PercentDecoded {
    search: Search,
    /// Where an unfinished escape began, and its first digit.
    escape: Option<(usize, Option<u8>)>,
}

impl PercentDecoded {
    fn feed(&mut self, byte: u8, position: usize) -> Option<usize> {
        let digit = char::from(byte).to_digit(16).map(|digit| digit as u8);
        match (self.escape.take(), digit) {
            (Some((start, Some(high))), Some(low)) => {
                return self.search.feed(high << 4 | low, start);
            }
            (Some((start, None)), Some(_)) => self.escape = Some((start, digit)),
            _ if byte == b'%' => self.escape = Some((position, None)),
            _ => return self.search.feed(byte, position),
        }
        None
    }
}

/// A search in a stream with each of JSON's escapes decoded.
struct JsonUnescaped {
    search: Search,
    /// Where an unfinished escape began.
    start: Option<usize>,
    /// After its `\u`: how many digits have come, and their value.
    digits: Option<(u8, u16)>,
    /// The first half of a surrogate pair, and where it began.
    high: Option<(usize, u16)>,
}

impl JsonUnescaped {
    fn feed(&mut self, byte: u8, position: usize) -> Option<usize> {
        let Some(start) = self.start else {
            if byte == b'\\' {
                self.start = Some(position);
                return None;
            }
            self.high = None;
            return self.search.feed(byte, position);
        };
        match (self.digits.take(), char::from(byte).to_digit(16)) {
            (None, _) if byte == b'u' => self.digits = Some((0, 0)),
            (None, _) => {
                (self.start, self.high) = (None, None);
                let control = b"bfnrt".iter().position(|&letter| letter == byte);
                return self.search.feed(control.map_or(byte, |at| b"\x08\x0c\n\r\t"[at]), start);
            }
            (Some((3, unit)), Some(digit)) => return self.unit(unit << 4 | digit as u16, start),
            (Some((count, unit)), Some(digit)) => {
                self.digits = Some((count + 1, unit << 4 | digit as u16))
            }
            (Some(_), None) => {
                self.start = None;
                return self.feed(byte, position);
            }
        }
        None
    }

    fn unit(&mut self, unit: u16, start: usize) -> Option<usize> {
        self.start = None;
        let high = self.high.take();
        let (start, first) = high.unwrap_or((start, unit));
        let Some(Ok(c)) = char::decode_utf16([first, unit]).next() else {
            self.high = high.is_none().then_some((start, unit));
            return None;
        };
        c.encode_utf8(&mut [0; 4]).bytes().filter_map(|byte| self.search.feed(byte, start)).min()
    }
}

/// A search in a stream with a mark between any two characters that are not of one word.
pub(crate) struct Words {
    search: Search,
    in_word: bool,
}

impl Words {
    /// No text has this byte.
    const EDGE: u8 = 0xff;

    /// The needle that finds `word` only where no letter or digit goes on with it.
    pub(crate) fn whole(word: &[u8]) -> Vec<u8> {
        let (mut needle, mut in_word) = (Vec::new(), false);
        for c in String::from_utf8_lossy(word).chars() {
            needle.extend(Self::is_edge(&mut in_word, Some(c)).then_some(Self::EDGE));
            needle.extend(c.encode_utf8(&mut [0; 4]).bytes());
        }
        needle.push(Self::EDGE);
        needle
    }

    fn is_edge(in_word: &mut bool, next: Option<char>) -> bool {
        !(std::mem::replace(in_word, next.is_some_and(char::is_alphanumeric)) && *in_word)
    }

    /// Gives the start of a match that ends before `next`.
    fn feed(&mut self, next: Option<char>, position: usize) -> Option<usize> {
        let is_edge = Self::is_edge(&mut self.in_word, next);
        let found = is_edge.then(|| self.search.feed(Self::EDGE, position)).flatten();
        if let Some(c) = next {
            c.encode_utf8(&mut [0; 4])
                .bytes()
                .for_each(|byte| _ = self.search.feed(byte, position));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn scrubber(secret: impl AsRef<[u8]>) -> Scrubber {
        let mut redactor = Redactor::default();
        redactor.add(secret);
        Scrubber::new(&redactor)
    }

    #[test]
    fn a_secret_that_the_end_cut_short_is_redacted() {
        let mut scrubber = scrubber("hunter2-and-more");
        assert_eq!(scrubber.push(b"key: hunter2-a"), "key: ");
        assert_eq!(scrubber.finish(), "[REDACTED]");
    }

    #[test]
    fn a_pause_gives_a_line_that_ends_like_a_secret_only_by_chance() {
        let mut scrubber = scrubber("hunter2");
        assert_eq!(scrubber.push(b"a crash\n") + &scrubber.pause(), "a crash\n");
        assert_eq!(scrubber.push(b"key hunt\n") + &scrubber.pause(), "key ");
        assert_eq!(scrubber.push(b"er2\n") + &scrubber.pause(), "[REDACTED]\n");
    }

    #[test]
    fn a_secret_need_not_be_text() {
        assert_eq!(scrubber(b"ab\xff\xfecd").push(b"<ab\xff\xfecd>"), "<[REDACTED]>");
    }

    #[test]
    fn endless_white_space_inside_a_secret_is_not_held() {
        let mut scrubber = scrubber("hunter2");
        let mut shown = scrubber.push(b"hunt");
        for _ in 0..3 {
            shown += &scrubber.push(&vec![b' '; MAX_HELD_CHARS]);
            assert!(scrubber.held.len() <= MAX_HELD_CHARS);
        }
        assert_eq!(shown + &scrubber.push(b"er2!"), "[REDACTED]!");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_chunking_and_no_escape_lets_a_secret_through(
            secret in "[A-Cé]{4,12}",
            noise in prop::collection::vec("(\x1b\\[1m|\x1b\\]0;t\x07|\r|\u{200b})?", 12),
            around in ("[x-z \n]{0,9}", "[x-z \n]{0,9}"),
            chunk in 1..20usize,
        ) {
            let noisy: String = secret.chars().zip(noise).map(|(c, n)| format!("{c}{n}")).collect();
            let stream = format!("{}{noisy}.{}", around.0, around.1);
            let mut scrubber = scrubber(&secret);
            let shown: String = stream.as_bytes().chunks(chunk).map(|c| scrubber.push(c)).collect();
            let expected = format!("{}[REDACTED].{}", around.0, around.1);
            prop_assert_eq!(shown + &scrubber.finish(), expected);
        }
    }
}
