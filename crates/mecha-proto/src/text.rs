//! A result that stays in the buffer in which it arrived, since fresh memory for a copy of a large
//! one costs more than reading it does.

use std::fmt;
use std::ops::Range;

use serde_json::value::RawValue;

use crate::abridged::Abridged;

/// A value is copied out of a line that holds more than this besides, which it would keep alive.
const MAX_SURROUNDING_BYTES: usize = 4 << 10;

/// The text of one JSON value, which has been found valid.
#[derive(Clone)]
pub struct JsonText {
    buffer: String,
    span: Range<usize>,
    abridged: Option<Box<str>>,
}

/// Where a part of a line lies in it.
pub struct Span(pub(crate) Range<usize>);

impl Span {
    pub(crate) fn of(part: &str, line: &str) -> Self {
        let start = part.as_ptr().addr() - line.as_ptr().addr();
        Self(start..start + part.len())
    }
}

impl JsonText {
    pub(crate) fn within(line: String, Span(span): Span) -> Self {
        match line.len() - span.len() > MAX_SURROUNDING_BYTES {
            true => Self { span: 0..span.len(), buffer: line[span].to_owned(), abridged: None },
            false => Self { buffer: line, span, abridged: None },
        }
    }

    /// The value of `line` that `value`, a part of `abridged`, stands for.
    pub(crate) fn from_abridged(line: String, abridged: &Abridged, value: &str) -> Self {
        let span = abridged.in_whole(Span::of(value, abridged.get()).0);
        Self { abridged: Some(value.into()), ..Self::within(line, Span(span)) }
    }

    /// The value for a look at its shape, its names and its short strings. A string of more than a
    /// thousand bytes may lack a part.
    pub fn abridged(&self) -> &str {
        self.abridged.as_deref().unwrap_or_else(|| self.get())
    }

    /// The value as it was written.
    pub fn get(&self) -> &str {
        &self.buffer[self.span.clone()]
    }

    /// The value as serde has it. That takes a pass over the text.
    pub fn raw(&self) -> &RawValue {
        serde_json::from_str(self.get()).unwrap_or(RawValue::NULL)
    }

    /// The same, in this buffer.
    pub fn into_raw(self) -> Box<RawValue> {
        RawValue::from_string(self.between("", "")).unwrap_or_default()
    }

    /// `head`, the value and `tail`, in this buffer.
    pub fn between(self, head: &str, tail: &str) -> String {
        let whole = Span(self.span.clone());
        self.part_between(whole, head, tail)
    }

    /// Where `part` lies, if it is borrowed from this text.
    pub fn place_of(&self, part: &str) -> Option<Span> {
        let is_inside = self.get().as_bytes().as_ptr_range().contains(&part.as_ptr());
        is_inside.then(|| Span::of(part, &self.buffer))
    }

    /// `head`, one [part](Self::place_of) of this text and `tail`, in this buffer.
    pub fn part_between(self, Span(part): Span, head: &str, tail: &str) -> String {
        let mut buffer = self.buffer;
        buffer.truncate(part.end);
        // One spare byte lets a transport end the line without moving it.
        buffer.reserve_exact((head.len() + tail.len() + 1).saturating_sub(part.start));
        buffer.replace_range(..part.start, head);
        buffer.push_str(tail);
        buffer.shrink_to(2 * buffer.len() + MAX_SURROUNDING_BYTES);
        buffer
    }
}

impl From<Box<RawValue>> for JsonText {
    fn from(raw: Box<RawValue>) -> Self {
        let buffer = String::from(Box::<str>::from(raw));
        Self { span: 0..buffer.len(), buffer, abridged: None }
    }
}

impl fmt::Debug for JsonText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    fn result_of(line: String) -> JsonText {
        let span = Span::of(json::members(&line, ["result"]).unwrap()[0].unwrap().get(), &line);
        JsonText::within(line, span)
    }

    #[test]
    fn a_value_gets_a_longer_or_shorter_frame_and_nothing_of_the_old_one() {
        let result = result_of(r#"{"é":1,"result": {"a":"é"} ,"id":2}"#.into());
        assert_eq!(result.raw().get(), r#"{"a":"é"}"#);
        assert_eq!(result.clone().into_raw().get(), result.get());
        assert!(result.place_of("elsewhere").is_none());
        let part = result.place_of(&result.get()[5..9]).unwrap();
        assert_eq!(result.clone().part_between(part, "[", "]"), r#"["é"]"#);
        for head in ["[", &"[".repeat(99)] {
            assert_eq!(result.clone().between(head, "]"), format!(r#"{head}{{"a":"é"}}]"#));
        }
    }

    #[test]
    fn a_large_result_keeps_its_line_and_a_small_one_lets_a_large_line_go() {
        let bulk = "x".repeat(1 << 16);
        let line = format!(r#"{{"result":"{bulk}"}}"#);
        let start = line.as_ptr();
        assert_eq!(result_of(line).buffer.as_ptr(), start);
        assert_eq!(result_of(format!(r#"{{"result":{{}},"more":"{bulk}"}}"#)).buffer, "{}");
    }
}
