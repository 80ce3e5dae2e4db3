//! A word as it is searched: as it stands, and with its percent and JSON escapes undone.

/// The length of `\u0041`.
pub(super) const MAX_ESCAPE: usize = 6;
pub(super) const BASE64: &[u8; 64] =
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// A character as it is compared. One of base64 is its six bits, in either of the two alphabets.
pub(super) fn code(byte: u8) -> u8 {
    const CODES: [u8; 256] = {
        let (mut codes, mut index) = ([u8::MAX; 256], 0);
        while index < 0x7f {
            codes[index] = index as u8 | 0x80;
            index += 1;
        }
        while index > 0 {
            index -= 1;
            codes[BASE64[index % 64] as usize] = index as u8 % 64;
        }
        // A form spells a space as `+`.
        (codes[b'-' as usize], codes[b' ' as usize], codes[b'_' as usize]) = (62, 62, 63);
        codes
    };
    CODES[usize::from(byte)]
}

pub(super) struct View {
    pub(super) codes: Vec<u8>,
    /// Where each character starts in the word, and where the last ends. Empty if each is one byte.
    offsets: Vec<usize>,
}

impl View {
    /// The first is needed too, since a value may itself hold what looks like an escape.
    pub(super) fn all(word: &[u8]) -> impl Iterator<Item = Self> + use<> {
        let plain = Self { codes: word.iter().copied().map(code).collect(), offsets: Vec::new() };
        let is_escaped = word.contains(&b'%') || word.contains(&b'\\');
        [plain].into_iter().chain(is_escaped.then(|| Self::unescaped(word)))
    }

    fn unescaped(word: &[u8]) -> Self {
        let (mut codes, mut offsets, mut at) = (Vec::new(), vec![0], 0);
        while let Some(&first) = word.get(at) {
            let (byte, length) = escape(&word[at..]).unwrap_or((first, 1));
            at += length;
            codes.push(code(byte));
            offsets.push(at);
        }
        Self { codes, offsets }
    }

    pub(super) fn offset(&self, index: usize) -> usize {
        self.offsets.get(index).copied().unwrap_or(index)
    }

    /// Makes the character at `index` of `word` another, in the spelling that it has there.
    pub(super) fn set(&self, word: &mut [u8], index: usize, byte: u8) {
        match &mut word[self.offset(index)..self.offset(index + 1)] {
            [_, .., high, low] => {
                [*high, *low] =
                    [byte >> 4, byte & 15].map(|it| b"0123456789ABCDEF"[usize::from(it)]);
            }
            // No letter can be spelled as `\/` is. That takes base64 in JSON, and doubles the letter.
            short => short.fill(byte),
        }
    }
}

/// The byte that `text` starts with an escape of, and the length of that.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    match *text {
        [b'%', high, low, ..] => Some((digit(high)? << 4 | digit(low)?, 3)),
        [b'\\', b'u', b'0', b'0', high, low, ..] => Some((digit(high)? << 4 | digit(low)?, 6)),
        [b'\\', byte @ (b'/' | b'"' | b'\\'), ..] => Some((byte, 2)),
        _ => None,
    }
}
