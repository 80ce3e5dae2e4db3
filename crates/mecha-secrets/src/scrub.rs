//! Replacing real values with their stand-ins, in a stream. The length never changes.
//!
//! A server can make a host echo its guesses. So what is held back for the next piece depends only on
//! what the stand-in has shown it, and a search compares eight characters at once. Otherwise it could
//! learn from the delay that a guess starts well, and find the value a character at a time.

mod pattern;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

use self::pattern::Pattern;
use self::view::{MAX_ESCAPE, View};
use crate::stand_in::Pair;

/// What is searched for. It has no `Debug`, so that it cannot be logged.
pub(crate) struct Scrubber {
    patterns: Vec<Pattern>,
    /// The bytes that can be part of a match. A word is a run of those.
    is_in_word: [bool; 256],
    /// The fewest and the most bytes of a match.
    shortest: usize,
    longest: usize,
    lowercase: Vec<String>,
}

impl Scrubber {
    pub(crate) fn new<'a>(pairs: impl Iterator<Item = &'a Pair>) -> Self {
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort_by_key(|pair| &pair.stand_in);
        pairs.dedup_by_key(|pair| pair.stand_in.clone());
        let mut patterns = Vec::from_iter(pairs.iter().flat_map(|pair| Pattern::all(pair)));
        // Where one value holds another, the longer is written last, and so comes out whole.
        patterns.sort_by_key(|pattern| (pattern.is_whole(), pattern.len()));
        let is_in_word = std::array::from_fn(|byte| {
            let byte = byte as u8;
            byte.is_ascii_alphanumeric()
                || b"+/-_%\\".contains(&byte)
                || pairs.iter().any(|pair| pair.stand_in.as_bytes().contains(&byte))
        });
        let lengths = || patterns.iter().map(Pattern::len);
        Self {
            shortest: lengths().min().unwrap_or(usize::MAX),
            longest: lengths().max().unwrap_or(0) * MAX_ESCAPE,
            lowercase: pairs.iter().map(|it| it.real[it.prefix..].to_ascii_lowercase()).collect(),
            patterns,
            is_in_word,
        }
    }

    /// `text` with the stand-ins in it.
    pub(crate) fn whole(&self, text: &[u8]) -> Vec<u8> {
        self.changed(text).unwrap_or_else(|| text.to_vec())
    }

    /// The same, if it has a real value.
    pub(crate) fn changed(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut scrubbed, mut start) = (None, 0);
        for word in text.split(|byte| !self.is_in_word[usize::from(*byte)]) {
            let views = (word.len() >= self.shortest).then(|| View::all(word));
            for view in views.into_iter().flatten() {
                for pattern in &self.patterns {
                    for at in pattern.matches(&view.codes) {
                        let scrubbed = scrubbed.get_or_insert_with(|| text.to_vec());
                        pattern.overwrite(&view, at, &mut scrubbed[start..][..word.len()]);
                    }
                }
            }
            start += word.len() + 1;
        }
        scrubbed
    }

    /// Whether a text that has lost its case, as a header's name has, holds a real value.
    pub(crate) fn is_in_lowercase(&self, text: &str) -> bool {
        self.lowercase.iter().any(|real| text.contains(real))
    }

    /// Where the last word of `text` starts, or else as much of it as one match could need.
    fn last_word(&self, text: &[u8]) -> usize {
        let word = text.iter().rev().take_while(|byte| self.is_in_word[usize::from(**byte)]);
        text.len() - word.take(self.longest).count()
    }

    /// How much of `text` can be passed on, whatever follows it.
    fn settled(&self, text: &[u8]) -> usize {
        let start = self.last_word(text);
        let open = View::all(&text[start..]).filter_map(|view| {
            let first = self.patterns.iter().filter_map(|it| it.unsettled(&view.codes)).min()?;
            Some(start + view.offset(first))
        });
        open.min().unwrap_or(text.len())
    }
}

/// One body or message, which arrives in pieces.
pub(crate) struct Stream {
    scrubber: Arc<Scrubber>,
    /// The end of what has arrived, as it arrived.
    window: Vec<u8>,
    /// How much of that has been passed on. It is kept since a match may start in it.
    passed: usize,
}

impl Stream {
    pub(crate) fn new(scrubber: &Arc<Scrubber>) -> Self {
        Self { scrubber: Arc::clone(scrubber), window: Vec::new(), passed: 0 }
    }

    /// What can be passed on now. After the last piece that is all, and a new stream begins.
    pub(crate) fn push(&mut self, piece: &[u8], is_last: bool) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.window);
        text.extend_from_slice(piece);
        let start = std::mem::take(&mut self.passed);
        let mut end = text.len();
        if !is_last {
            end = self.scrubber.settled(&text).max(start);
            let kept = self.scrubber.last_word(&text[..end]);
            (self.window, self.passed) = (text[kept..].to_vec(), end - kept);
        }
        let mut text = self.scrubber.changed(&text).unwrap_or(text);
        text.truncate(end);
        text.drain(..start);
        text
    }
}
