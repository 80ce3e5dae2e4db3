//! Cuts a stream into lines. Each byte is searched once, and copied at most once.

use std::borrow::Cow;

use crate::skim::{Skimmed, Skimmer};

/// A piece of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// One line, without its newline. One that came in several pieces is handed over.
    Line(Cow<'a, [u8]>),
    /// A line has just passed the limit. No part of it will be delivered.
    TooLong,
    /// That line has ended.
    Dropped(Skimmed),
}

/// Cuts a stream into lines of bounded length.
pub struct Framer {
    limit: usize,
    partial: Vec<u8>,
    /// Reads the line that is over the limit.
    dropping: Option<Box<Skimmer>>,
}

impl Framer {
    /// Delivers lines of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit, partial: Vec::new(), dropping: None }
    }

    /// Takes the next bytes, and delivers every frame that they complete.
    pub fn push(&mut self, mut bytes: &[u8], mut deliver: impl FnMut(Frame<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            let piece = &bytes[..end];
            if self.partial.is_empty() && self.dropping.is_none() && piece.len() <= self.limit {
                deliver(Frame::Line(piece.into()));
            } else {
                self.keep(piece, &mut deliver);
                self.finish(&mut deliver);
            }
            bytes = &bytes[end + 1..];
        }
        self.keep(bytes, &mut deliver);
    }

    /// Ends the present line, as the end of the stream does.
    pub fn finish(&mut self, mut deliver: impl FnMut(Frame<'_>)) {
        if let Some(skimmer) = self.dropping.take() {
            deliver(Frame::Dropped(skimmer.found));
        }
        // One large message must not keep that much memory allocated.
        let line = std::mem::take(&mut self.partial);
        if !line.is_empty() {
            deliver(Frame::Line(line.into()));
        }
    }

    fn keep(&mut self, piece: &[u8], deliver: &mut impl FnMut(Frame<'_>)) {
        if let Some(skimmer) = &mut self.dropping {
            return skimmer.push(piece);
        }
        if self.partial.len() + piece.len() > self.limit {
            let skimmer = self.dropping.insert(Box::default());
            skimmer.push(&std::mem::take(&mut self.partial));
            skimmer.push(piece);
            return deliver(Frame::TooLong);
        }
        self.partial.extend_from_slice(piece);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn owned(frame: Frame<'_>) -> Option<Option<Vec<u8>>> {
        match frame {
            Frame::Line(line) => Some(Some(line.to_vec())),
            Frame::TooLong => Some(None),
            Frame::Dropped(_) => None,
        }
    }

    #[test]
    fn an_over_long_line_is_reported_before_it_ends_and_is_not_kept() {
        let (mut framer, mut frames) = (Framer::new(4), Vec::new());
        framer.push(b"12345", |frame| frames.extend(owned(frame)));
        assert_eq!(frames, [None]);
        framer.push(b"67", |frame| frames.extend(owned(frame)));
        assert_eq!(framer.partial.capacity(), 0);
        framer.push(b"{}\n1234", |frame| frames.extend(owned(frame)));
        framer.finish(|frame| frames.extend(owned(frame)));
        assert_eq!(frames, [None, Some(b"1234".to_vec())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn chunking_changes_nothing(
            lines in prop::collection::vec("[a-z\r]{0,12}", 0..8),
            chunk in 1..30usize,
        ) {
            let stream: String = lines.iter().map(|line| format!("{line}\n")).collect();
            let (mut framer, mut frames) = (Framer::new(8), Vec::new());
            for bytes in stream.as_bytes().chunks(chunk) {
                framer.push(bytes, |frame| frames.extend(owned(frame)));
            }
            let fitting = |line: String| (line.len() <= 8).then(|| line.into_bytes());
            prop_assert_eq!(frames, lines.into_iter().map(fitting).collect::<Vec<_>>());
        }
    }
}
