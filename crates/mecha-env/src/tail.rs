//! The end of a child's standard error, kept for the error that says why it ended.

use crate::{Redactor, Scrubber};

/// The last bytes and lines of a stream, redacted and inert.
pub struct Tail {
    scrubber: Scrubber,
    text: String,
    max_bytes: usize,
    max_lines: usize,
}

impl Tail {
    /// Keeps at most `max_bytes` and `max_lines`.
    pub fn new(redactor: &Redactor, max_bytes: usize, max_lines: usize) -> Self {
        Self { scrubber: Scrubber::new(redactor), text: String::new(), max_bytes, max_lines }
    }

    /// Takes the next bytes, and gives the text that is now known to be safe.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let mut safe = self.scrubber.push(bytes);
        if bytes.ends_with(b"\n") {
            safe += &self.scrubber.pause();
        }
        self.keep(safe)
    }

    /// Takes the end of the stream, and gives the text that was held back.
    pub fn finish(&mut self) -> String {
        let safe = self.scrubber.finish();
        self.keep(safe)
    }

    /// [Finishes](Self::finish), and gives what was kept. That is empty if the child wrote nothing.
    pub fn last_lines(&mut self) -> String {
        self.finish();
        let mut lines: Vec<_> = self.text.trim_end().lines().rev().take(self.max_lines).collect();
        lines.reverse();
        lines.join("\n")
    }

    fn keep(&mut self, safe: String) -> String {
        self.text += &safe;
        self.trim();
        safe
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
        stream.as_bytes().chunks(3).for_each(|chunk| _ = tail.push(chunk));
        assert!(tail.text.len() <= max_bytes);
        tail.last_lines()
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
}
