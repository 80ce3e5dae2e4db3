//! The end of a child's standard error, kept for a start-up error.

use crate::redactor::WITHHELD;
use crate::{Redactor, Scrubber};

/// The last bytes and lines of a stream, redacted and inert.
pub struct Tail {
    scrubber: Scrubber,
    text: String,
    max_bytes: usize,
    max_lines: usize,
    withholds: bool,
    has_output: bool,
}

impl Tail {
    /// Keeps at most `max_bytes` and `max_lines`.
    pub fn new(redactor: &Redactor, max_bytes: usize, max_lines: usize) -> Self {
        let (scrubber, withholds) = (Scrubber::new(redactor), redactor.withholds());
        Self { scrubber, text: String::new(), max_bytes, max_lines, withholds, has_output: false }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        self.has_output |= !bytes.is_empty();
        self.text += &self.scrubber.push(bytes);
        self.trim();
    }

    /// What was kept, which is empty if the child wrote nothing. If its output is
    /// [withheld](Redactor::withholds), a sentence that says so.
    pub fn finish(mut self) -> String {
        if self.withholds && self.has_output {
            return WITHHELD.to_owned();
        }
        self.text += &self.scrubber.finish();
        self.trim();
        let mut lines: Vec<_> = self.text.trim_end().lines().rev().take(self.max_lines).collect();
        lines.reverse();
        lines.join("\n")
    }

    fn trim(&mut self) {
        let excess = self.text.len().saturating_sub(self.max_bytes);
        self.text.drain(..self.text.ceil_char_boundary(excess));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tail(secret: &str, max_bytes: usize, max_lines: usize, stream: &str) -> String {
        let mut redactor = Redactor::default();
        redactor.add(secret);
        let mut tail = Tail::new(&redactor, max_bytes, max_lines);
        stream.as_bytes().chunks(3).for_each(|chunk| tail.push(chunk));
        assert!(tail.text.len() <= max_bytes);
        tail.finish()
    }

    #[test]
    fn it_keeps_the_last_bytes_and_lines() {
        assert_eq!(tail("", 100, 2, "one\ntwo\nthree\n"), "two\nthree");
        assert_eq!(tail("", 5, 2, "ééééé"), "éé");
    }

    #[test]
    fn no_byte_or_line_cut_leaves_a_piece_of_a_secret() {
        let secret = "111\n2222\n33";
        for max_bytes in 0..40 {
            for max_lines in 0..5 {
                let kept = tail(secret, max_bytes, max_lines, &format!("key\n{secret}\nend\n"));
                assert!("key\n[REDACTED]\nend".ends_with(&kept), "{kept:?}");
            }
        }
        assert_eq!(tail(secret, 40, 2, &format!("key\n{secret}\nend\n")), "[REDACTED]\nend");
    }

    #[test]
    fn withheld_words_are_announced_and_silence_is_not() {
        assert_eq!(tail("ci", 100, 2, "words"), WITHHELD);
        assert_eq!(tail("ci", 100, 2, ""), "");
    }
}
