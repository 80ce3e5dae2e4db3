//! Making untrusted text safe to print on a terminal.

/// Removes terminal escape sequences, control characters, and bidirectional and invisible
/// controls. Newlines and tabs stay.
///
/// ```
/// assert_eq!(mecha_env::inert("\x1b[31mred\x1b[0m\u{202e}\r\n"), "red\n");
/// ```
pub fn inert(text: &str) -> String {
    let mut filter = Filter::default();
    text.chars().filter_map(|c| filter.char(c)).collect()
}

/// Like [`inert`], on one line: each run of white space becomes one space, and none is at the ends.
pub fn inert_line(text: &str) -> String {
    inert(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Where the filter stands in an ECMA-48 sequence.
#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    /// After `ESC`.
    Escape,
    /// After `ESC` and an intermediate byte, as in `ESC ( B`.
    Intermediate,
    /// After `ESC [`.
    Sequence,
    /// In a control string, such as a window title.
    ControlString,
}

/// [`inert`] for a stream, which may be cut anywhere.
#[derive(Default)]
pub(crate) struct Filter {
    state: State,
    /// The start of a character whose other bytes are still to come.
    partial: Vec<u8>,
}

impl Filter {
    /// The character to show, if `byte` completes one. Bytes that are not UTF-8 are dropped.
    pub(crate) fn byte(&mut self, byte: u8) -> Option<char> {
        let continues = byte & 0xc0 == 0x80;
        if !continues {
            self.partial.clear();
        }
        if byte.is_ascii() {
            return self.char(byte.into());
        }
        self.partial.push(byte);
        let decoded = match str::from_utf8(&self.partial) {
            Ok(text) => text.chars().next(),
            Err(error) if error.error_len().is_none() => return None,
            Err(_) => None,
        };
        self.partial.clear();
        self.char(decoded?)
    }

    fn char(&mut self, c: char) -> Option<char> {
        use State::*;
        let (state, shown) = match (self.state, c) {
            (Text, ' '..='~') => (Text, Some(c)),
            // A line's end also ends a sequence, so that an unfinished one cannot hide the rest.
            (_, '\n' | '\u{2028}' | '\u{2029}') => (Text, Some('\n')),
            (_, '\x1b') => (Escape, None),
            (ControlString, '\x07' | '\u{9c}') => (Text, None),
            (ControlString, _) => (ControlString, None),
            (_, '\u{9b}') | (Escape, '[') => (Sequence, None),
            (_, '\u{90}' | '\u{98}' | '\u{9d}'..='\u{9f}')
            | (Escape, ']' | 'P' | 'X' | '^' | '_') => (ControlString, None),
            (Escape | Intermediate, ' '..='/') => (Intermediate, None),
            (Sequence, ' '..='?') => (Sequence, None),
            (Escape | Intermediate | Sequence, '0'..='~') => (Text, None),
            (_, '\t') => (Text, Some(c)),
            _ => (Text, Some(c).filter(|&c| !c.is_control() && !is_invisible(c))),
        };
        self.state = state;
        shown
    }
}

/// Characters that show as nothing, or reorder their neighbours.
pub fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
        | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sequences_and_controls_go_and_the_words_stay() {
        for (text, shown) in [
            ("a\x1b[1;31mb\x1b[0m", "ab"),
            ("a\x1b]0;title\x07b", "ab"),
            ("a\x1b]8;;file:///x\x1b\\b\x1b]8;;\x1b\\", "ab"),
            ("a\x1bPpayload\x1b\\b", "ab"),
            ("a\u{9b}2Jb\u{9d}title\u{9c}c", "abc"),
            ("a\x1b(Bb\x1bcc", "abc"),
            ("a\rb\x08c\0d\x7f", "abcd"),
            ("a\u{202e}b\u{2066}c\u{200b}d\u{e0041}", "abcd"),
            ("a\x1b]never ended\nb", "a\nb"),
            ("é 日本語 עברית\t🙂\n", "é 日本語 עברית\t🙂\n"),
        ] {
            assert_eq!(inert(text), shown, "{text:?}");
        }
    }

    #[test]
    fn one_line_cannot_forge_another() {
        assert_eq!(inert_line(" a\r\nerror:\tb\u{2028}c\n"), "a error: b c");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_control_survives_and_bytes_agree_with_characters(
            text in "[\x00-\x7f\u{80}-\u{a0}\x1b\\[\\]é日\u{202e}]{0,40}",
        ) {
            let shown = inert(&text);
            let obeyed = |c: char| (c.is_control() && c != '\n' && c != '\t') || c == '\u{202e}';
            prop_assert!(!shown.contains(obeyed));
            let mut filter = Filter::default();
            prop_assert_eq!(text.bytes().filter_map(|b| filter.byte(b)).collect::<String>(), shown);
        }
    }
}
