//! Finds byte strings in a stream, overlapping ones too, in linear time (Knuth-Morris-Pratt).

use std::collections::VecDeque;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretSlice};

/// A byte string to look for. It is never empty.
pub(crate) struct Needle {
    bytes: SecretSlice<u8>,
    /// For each prefix, the length of the longest shorter prefix that it ends with.
    fallback: Vec<usize>,
}

impl Needle {
    pub(crate) fn new(bytes: Vec<u8>) -> Option<Arc<Self>> {
        let rest = bytes.get(1..)?;
        let mut fallback = vec![0];
        let mut matched = 0;
        for &byte in rest {
            matched = advance(&bytes, &fallback, matched, byte);
            fallback.push(matched);
        }
        Some(Arc::new(Self { bytes: bytes.into(), fallback }))
    }

    pub(crate) fn lowercase(&self) -> Option<Arc<Self>> {
        Self::new(self.bytes.expose_secret().to_ascii_lowercase())
    }

    pub(crate) fn is(&self, bytes: &[u8]) -> bool {
        self.bytes.expose_secret() == bytes
    }
}

fn advance(needle: &[u8], fallback: &[usize], mut matched: usize, byte: u8) -> usize {
    while matched > 0 && needle[matched] != byte {
        matched = fallback[matched - 1];
    }
    matched + usize::from(needle[matched] == byte)
}

/// A search under way. Each byte comes with a position of the caller's, and matches are reported
/// by the position of their first byte.
pub(crate) struct Search {
    /// Each needle, and how much of it the stream ends with.
    needles: Vec<(Arc<Needle>, usize)>,
    starts_a_needle: [bool; 256],
    /// The positions of the bytes of the longest unfinished match.
    open: VecDeque<usize>,
}

impl Search {
    pub(crate) fn new(needles: &[Arc<Needle>]) -> Self {
        let mut starts_a_needle = [false; 256];
        for needle in needles {
            starts_a_needle[usize::from(needle.bytes.expose_secret()[0])] = true;
        }
        let needles = needles.iter().map(|needle| (needle.clone(), 0)).collect();
        Self { needles, starts_a_needle, open: VecDeque::new() }
    }

    /// Takes the next byte, and gives the start of the longest match that it completes.
    pub(crate) fn feed(&mut self, byte: u8, position: usize) -> Option<usize> {
        if self.open.is_empty() && !self.starts_a_needle[usize::from(byte)] {
            return None;
        }
        self.open.push_back(position);
        let (mut complete, mut unfinished) = (0, 0);
        for (needle, matched) in &mut self.needles {
            let bytes = needle.bytes.expose_secret();
            *matched = advance(bytes, &needle.fallback, *matched, byte);
            if *matched == bytes.len() {
                complete = complete.max(*matched);
                *matched = needle.fallback[*matched - 1];
            }
            unfinished = unfinished.max(*matched);
        }
        let start = self.open.get(self.open.len() - complete).copied();
        self.open.drain(..self.open.len() - unfinished);
        start
    }

    /// The start of the longest unfinished match, if that has at least `bytes` bytes.
    pub(crate) fn unfinished(&self, bytes: usize) -> Option<usize> {
        self.open.front().copied().filter(|_| self.open.len() >= bytes)
    }
}
