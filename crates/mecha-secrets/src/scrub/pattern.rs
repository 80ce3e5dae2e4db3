//! One spelling of a real value, with the same spelling of its stand-in.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::view::{BASE64, MAX_ESCAPE, View, code};
use crate::stand_in::Pair;

/// A run of this many letters and digits is replaced even without the rest of its value, as when a
/// host quotes only the password of `USER:PASSWORD`, or escapes the punctuation in a way of its own.
const MIN_PART: usize = 16;

pub(super) struct Pattern {
    symbols: Vec<Symbol>,
    /// How many of them are the prefix, if a piece's end is held back for this pattern.
    prefix: Option<usize>,
    /// The codes of up to eight whole symbols, which end before the symbol `anchor_end`.
    anchor: u64,
    anchor_mask: u64,
    anchor_end: usize,
}

#[derive(Clone, Copy)]
struct Symbol {
    real: u8,
    stand_in: u8,
    /// The bits that count. In base64, the first and the last share theirs with the text around.
    mask: u8,
}

impl Symbol {
    fn is(self, code: u8) -> bool {
        (code ^ self.real) & self.mask == 0
    }
}

impl Pattern {
    /// Its long parts, the value itself, and its base64 at each of the three alignments.
    pub(super) fn all(Pair { real, stand_in, prefix }: &Pair) -> Vec<Self> {
        let (real, stand_in) = (real.as_bytes(), stand_in.as_bytes());
        let symbol =
            |(&real, &stand_in)| Symbol { real: code(real), stand_in: code(stand_in), mask: 0xff };
        let text = Vec::from_iter(real.iter().zip(stand_in).map(symbol));
        let parts = text[*prefix..].split(|it| it.real >= code(b'+'));
        let parts = parts.filter(|part| (MIN_PART..text.len()).contains(&part.len()));
        let mut all = Vec::from_iter(parts.map(|part| Self::new(part.to_vec(), None)));
        all.push(Self::new(text, Some(*prefix)));
        all.extend((0..3).map(|offset| Self::base64(real, stand_in, *prefix, offset)));
        all
    }

    /// For a value that has `offset` other bytes before it, as it has a user's name in Basic.
    fn base64(real: &[u8], stand_in: &[u8], prefix: usize, offset: usize) -> Self {
        let encode = |bytes: &[u8]| {
            let text = STANDARD_NO_PAD.encode([&vec![0; offset], bytes].concat());
            text.into_bytes().into_iter().map(code)
        };
        let symbols = encode(real).zip(encode(stand_in)).zip(encode(&vec![0xff; real.len()]));
        let symbols =
            symbols.map(|((real, stand_in), bits)| Symbol { real, stand_in, mask: bits | 0xc0 });
        // The first symbol may be shared, and need not change if the value has a prefix.
        let skipped = if prefix > 0 { (offset * 8).div_ceil(6) } else { offset * 8 / 6 };
        Self::new(
            symbols.skip(skipped).collect(),
            Some(((offset + prefix) * 8 / 6).saturating_sub(skipped)),
        )
    }

    fn new(symbols: Vec<Symbol>, prefix: Option<usize>) -> Self {
        // The end of a value may be punctuation, which a server knows.
        let is_secret = |it: &Symbol| it.mask == 0xff && it.real < code(b'+');
        let anchor_end = symbols.iter().rposition(is_secret).map_or(0, |last| last + 1);
        let (mut anchor, mut anchor_mask) = (0, 0);
        for Symbol { real, mask, .. } in &symbols[..anchor_end] {
            anchor = anchor << 8 | u64::from(real & mask);
            anchor_mask = anchor_mask << 8 | u64::from(*mask);
        }
        Self { symbols, prefix, anchor, anchor_mask, anchor_end }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.prefix.is_some()
    }

    pub(super) fn len(&self) -> usize {
        self.symbols.len()
    }

    /// Where each match starts in `codes`.
    pub(super) fn matches(&self, codes: &[u8]) -> Vec<usize> {
        let (mut found, mut recent) = (Vec::new(), 0_u64);
        for (index, code) in codes.iter().enumerate() {
            recent = recent << 8 | u64::from(*code);
            if recent & self.anchor_mask == self.anchor
                && let Some(start) = (index + 1).checked_sub(self.anchor_end)
                && starts_with(&codes[start..], &self.symbols)
            {
                found.push(start);
            }
        }
        found
    }

    /// Writes the stand-in over the match at `start` of a view of `word`.
    pub(super) fn overwrite(&self, view: &View, start: usize, word: &mut [u8]) {
        let matched = &word[view.offset(start)..view.offset(start + self.len())];
        let is_url_safe = matched.iter().any(|byte| b"-_".contains(byte));
        for (index, Symbol { stand_in, mask, .. }) in (start..).zip(&self.symbols) {
            let old = view.codes[index];
            // Punctuation is the same in both, so whatever differs is one of base64's characters.
            match (old & !mask) | (stand_in & mask) {
                new if new == old && new >= code(b'+') => {}
                62 if is_url_safe => view.set(word, index, b'-'),
                63 if is_url_safe => view.set(word, index, b'_'),
                new => view.set(word, index, BASE64[usize::from(new)]),
            }
        }
    }

    /// The first of `codes` that may yet turn out to be in a match, and not in its prefix.
    pub(super) fn unsettled(&self, codes: &[u8]) -> Option<usize> {
        let prefix = &self.symbols[..self.prefix?];
        // An escape that is not yet whole counts as several codes.
        let earliest = codes.len().saturating_sub(self.len() + MAX_ESCAPE);
        let start = (earliest..codes.len()).find(|start| starts_with(&codes[*start..], prefix))?;
        Some(start + prefix.len())
    }
}

fn starts_with(codes: &[u8], symbols: &[Symbol]) -> bool {
    codes.len() >= symbols.len() && symbols.iter().zip(codes).all(|(symbol, code)| symbol.is(*code))
}
