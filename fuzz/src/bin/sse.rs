//! The input is a limit, a seed for the reads, and an event stream.
#![no_main]

use std::time::Duration;

use mecha_fuzz::{pieces, stretched};
use mecha_proto::sse::{Item, Parser};

/// No line of this length passes the limit on names and ids.
const SHORT_LINE: usize = 4 << 10;

#[derive(Debug, Default, PartialEq)]
struct Heard {
    /// Each event's name and data, or `None` for one that is too long.
    events: Vec<Option<(String, Vec<u8>)>>,
    last_id: Option<String>,
    retry: Option<Duration>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [limit, seed, stream @ ..] = input else { return };
    let (limit, stream) = (usize::from(*limit).pow(2) / 8, stretched(stream, 64));
    let heard = hear(limit, [&stream[..]]);
    assert_eq!(hear(limit, pieces(&stream, *seed)), heard);

    let (expected, longest_line) = model(limit, &stream);
    if longest_line <= SHORT_LINE {
        assert_eq!(heard, expected);
    }
    // A long line may cost its own event, and never makes one up.
    let mut sent = expected.events.iter().flatten();
    for event in heard.events.iter().flatten() {
        assert!(sent.any(|sent| sent == event), "{event:?} was never sent");
    }
});

fn hear<'a>(limit: usize, reads: impl IntoIterator<Item = &'a [u8]>) -> Heard {
    let (mut parser, mut events) = (Parser::new(limit), Vec::new());
    for read in reads {
        parser.push(read, |item| match item {
            Item::Event { name, data } => events.push(Some((name.to_owned(), data.to_vec()))),
            Item::TooLong => events.push(None),
        });
    }
    Heard { events, last_id: parser.last_id().map(str::to_owned), retry: parser.retry() }
}

/// The HTML standard's steps on a whole stream, and the length of its longest line.
fn model(limit: usize, stream: &[u8]) -> (Heard, usize) {
    let mut rest = stream.strip_prefix("\u{feff}".as_bytes()).unwrap_or(stream);
    let (mut heard, mut longest) = (Heard::default(), 0);
    let (mut name, mut data, mut id) = (String::new(), Vec::new(), None);
    while let Some(end) = rest.iter().position(|byte| b"\r\n".contains(byte)) {
        let line = &rest[..end];
        rest = rest[end..].strip_prefix(b"\r\n").unwrap_or(&rest[end + 1..]);
        longest = longest.max(line.len() + "\u{feff}".len());
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (parts.next().unwrap(), parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        match field {
            _ if line.is_empty() => {
                let (name, mut data) = (std::mem::take(&mut name), std::mem::take(&mut data));
                heard.last_id.clone_from(&id);
                if data.pop().is_some() && data.len() <= limit {
                    let name = if name.is_empty() { "message".into() } else { name };
                    heard.events.push(Some((name, data)));
                }
            }
            b"data" => {
                let fitted = data.len() <= limit + 1;
                data.extend([value, b"\n"].concat());
                heard.events.extend((fitted && data.len() > limit + 1).then_some(None));
            }
            b"event" => name = text(),
            b"id" if !value.contains(&0) => id = Some(text()),
            b"retry" if !value.starts_with(b"+") => {
                heard.retry = text().parse().ok().map(Duration::from_millis).or(heard.retry);
            }
            _ => {}
        }
    }
    (heard, longest.max(rest.len() + "\u{feff}".len()))
}
