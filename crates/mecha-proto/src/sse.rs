//! Reads server-sent events, in bounded memory and linear time.
//!
//! It is written by hand because it must skip an event that is over the size limit and go on with
//! the stream, without I/O of its own.
//!
//! ```
//! use mecha_proto::sse::{Item, Parser};
//!
//! let (mut parser, mut found) = (Parser::new(1024), Vec::new());
//! parser.push(b"id: 7\r\ndata: {}\r\n\r\n", |item| {
//!     if let Item::Event { name: "message", data } = item {
//!         found.push(data.to_vec());
//!     }
//! });
//! assert_eq!((found, parser.last_id()), (vec![b"{}".to_vec()], Some("7")));
//! ```

use std::mem::take;
use std::time::Duration;

/// The longest name or id. A line may pass the limit on data by this much.
const MAX_FIELD_BYTES: usize = 4 << 10;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A piece of an event stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// One whole event. One that the stream's end cuts short is never delivered.
    Event {
        /// Its type, which is `message` unless it names another.
        name: &'a str,
        /// Its data lines, joined by line feeds.
        data: &'a [u8],
    },
    /// An event has just passed the limit. No part of it will be delivered.
    TooLong,
}

/// Cuts one connection's bytes into events of bounded size.
#[derive(Default)]
pub struct Parser {
    limit: usize,
    line: Vec<u8>,
    /// The rest of this line is dropped.
    skipping: bool,
    /// A line feed that comes next ends no line.
    after_return: bool,
    past_first_line: bool,
    event: Unfinished,
    last_id: Option<String>,
    retry: Option<Duration>,
}

#[derive(Default)]
struct Unfinished {
    name: String,
    data: Option<Vec<u8>>,
    id: Option<String>,
    too_long: bool,
}

impl Parser {
    /// Delivers events with at most `limit` bytes of data.
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes the next bytes, and delivers every item that they complete.
    pub fn push(&mut self, mut bytes: &[u8], mut deliver: impl FnMut(Item<'_>)) {
        while let [first, rest @ ..] = bytes {
            if take(&mut self.after_return) && *first == b'\n' {
                bytes = rest;
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                return self.keep(bytes, &mut deliver);
            };
            self.keep(&bytes[..end], &mut deliver);
            self.end_line(&mut deliver);
            self.after_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
    }

    /// The last id of a whole event, to resume after. An empty one takes back those before it.
    pub fn last_id(&self) -> Option<&str> {
        self.last_id.as_deref()
    }

    /// How long the server last asked its client to wait before reconnecting.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }

    fn keep(&mut self, piece: &[u8], deliver: &mut impl FnMut(Item<'_>)) {
        if self.skipping {
            return;
        }
        if self.line.is_empty() && piece.starts_with(b":") {
            self.skipping = true;
        } else if self.line.len() + piece.len() > self.limit.saturating_add(MAX_FIELD_BYTES) {
            (self.line, self.skipping) = (Vec::new(), true);
            self.overflow(deliver);
        } else {
            self.line.extend_from_slice(piece);
        }
    }

    fn end_line(&mut self, deliver: &mut impl FnMut(Item<'_>)) {
        // Taking the buffer frees it: one large event must not keep that much memory allocated.
        let whole = take(&mut self.line);
        let line = match std::mem::replace(&mut self.past_first_line, true) {
            true => &whole,
            false => whole.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&whole),
        };
        if take(&mut self.skipping) {
            return;
        }
        if line.is_empty() {
            return self.end_event(deliver);
        }
        let (field, value) = match memchr::memchr(b':', line) {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        match field {
            b"data" => self.add_data(value, deliver),
            b"event" | b"id" if value.len() > MAX_FIELD_BYTES => self.overflow(deliver),
            b"event" => self.event.name = text(),
            b"id" if !value.contains(&0) => self.event.id = Some(text()),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                self.retry = text().parse().ok().map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
    }

    fn add_data(&mut self, value: &[u8], deliver: &mut impl FnMut(Item<'_>)) {
        let held = self.event.data.as_ref().map_or(0, |data| data.len() + 1);
        if self.event.too_long || held + value.len() > self.limit {
            return self.overflow(deliver);
        }
        match &mut self.event.data {
            Some(data) => {
                data.push(b'\n');
                data.extend_from_slice(value);
            }
            None => self.event.data = Some(value.to_vec()),
        }
    }

    fn overflow(&mut self, deliver: &mut impl FnMut(Item<'_>)) {
        self.event.data = None;
        if !std::mem::replace(&mut self.event.too_long, true) {
            deliver(Item::TooLong);
        }
    }

    fn end_event(&mut self, deliver: &mut impl FnMut(Item<'_>)) {
        let Unfinished { name, data, id, .. } = take(&mut self.event);
        self.last_id = id.or(self.last_id.take());
        if let Some(data) = &data {
            deliver(Item::Event { name: if name.is_empty() { "message" } else { &name }, data });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Found = Vec<Option<(String, Vec<u8>)>>;

    fn read(stream: &[u8], limit: usize, chunk: usize) -> (Found, Parser) {
        let (mut parser, mut found) = (Parser::new(limit), Vec::new());
        for bytes in stream.chunks(chunk) {
            parser.push(bytes, |item| match item {
                Item::Event { name, data } => found.push(Some((name.into(), data.into()))),
                Item::TooLong => found.push(None),
            });
        }
        (found, parser)
    }

    fn event(name: &str, data: &str) -> Option<(String, Vec<u8>)> {
        Some((name.into(), data.into()))
    }

    #[test]
    fn fields_are_read_as_the_standard_has_them() {
        let stream = "\u{feff}data:  a\n: note\ndata\nother: x\n\nevent: lone\n\ndata:\n\n\
                      event: endpoint\rdata:/b\r\rretry: 250\nretry: +1\nretry\nid: 1\nid: \0\n\n";
        let (found, parser) = read(stream.as_bytes(), 99, 1);
        assert_eq!(
            found,
            [event("message", " a\n"), event("message", ""), event("endpoint", "/b")]
        );
        assert_eq!(parser.retry(), Some(Duration::from_millis(250)));
        assert_eq!(parser.last_id(), Some("1"));
    }

    #[test]
    fn an_event_that_is_cut_short_neither_comes_nor_moves_the_id() {
        let (found, parser) = read(b"id: 1\ndata: a\n\nid: 2\ndata: b\n", 99, 5);
        assert_eq!((found, parser.last_id()), (vec![event("message", "a")], Some("1")));
    }

    #[test]
    fn an_endless_line_is_not_kept_and_its_rest_is_no_event() {
        let long = "x".repeat(3 * MAX_FIELD_BYTES);
        let (found, parser) = read(format!("data: {long}").as_bytes(), 4, 100);
        assert_eq!((found, parser.line.capacity()), (vec![None], 0));
        let stream = format!(":{long}\n\ndata: {long}\ndata: b\n\ndata: c\n\n");
        assert_eq!(read(stream.as_bytes(), 4, 100).0, [None, event("message", "c")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_written_is_read_in_any_chunks_and_line_endings(
            events in prop::collection::vec(prop::collection::vec("[a-z :]{0,6}", 1..4), 0..6),
            end in "\n|\r|\r\n",
            chunk in 1..30usize,
        ) {
            let write = |lines: &Vec<String>| {
                lines.iter().map(|line| format!("data: {line}{end}")).collect::<String>() + &end
            };
            let stream: String = events.iter().map(write).collect();
            let fitting = |data: String| event("message", &data).filter(|_| data.len() <= 9);
            let wanted: Found = events.iter().map(|lines| fitting(lines.join("\n"))).collect();
            prop_assert_eq!(read(stream.as_bytes(), 9, chunk).0, wanted);
        }

        #[test]
        fn chunking_changes_nothing_in_any_stream(
            stream in "(data|event|id|retry|[:\r\n \u{feff}\u{0}1é]){0,40}",
            chunk in 1..9usize,
        ) {
            let (whole, one) = read(stream.as_bytes(), 5, usize::MAX);
            let (pieces, other) = read(stream.as_bytes(), 5, chunk);
            prop_assert_eq!((whole, one.last_id, one.retry), (pieces, other.last_id, other.retry));
        }
    }
}
