//! D-Bus messages as bytes.

use std::io::{self, ErrorKind};

/// How much of a message tells its length.
pub(super) const START_BYTES: usize = 16;
const MAX_MESSAGE_BYTES: usize = 4 << 20;

// The kinds of message.
const CALL: u8 = 1;
pub(super) const RETURN: u8 = 2;
pub(super) const ERROR: u8 = 3;
pub(super) const SIGNAL: u8 = 4;

// The fields of a header.
const PATH: u8 = 1;
const INTERFACE: u8 = 2;
const MEMBER: u8 = 3;
const ERROR_NAME: u8 = 4;
const REPLY_SERIAL: u8 = 5;
const DESTINATION: u8 = 6;
const SIGNATURE: u8 = 8;

/// The message that calls `method`, with a `body` of these `types`.
pub(super) fn call(
    serial: u32,
    name: &str,
    path: &str,
    method: &str,
    types: &str,
    body: Writer,
) -> Vec<u8> {
    let (interface, member) = method.rsplit_once('.').unwrap_or_default();
    let head = Writer(vec![b'l', CALL, 0, 1]).number(body.0.len() as u32).number(serial);
    let head = head.array(8, |fields| {
        let fields = fields.field(PATH, "o").text(path).field(DESTINATION, "s").text(name);
        let fields = fields.field(INTERFACE, "s").text(interface);
        fields.field(MEMBER, "s").text(member).field(SIGNATURE, "g").signature(types)
    });
    head.align(8).raw(&body.0).0
}

/// How much of a message follows its `start`.
pub(super) fn bytes_after(start: &[u8]) -> io::Result<usize> {
    let mut start = Reader::new(start.to_vec());
    let (_flags, body, _serial) = (start.number()?, start.length()?, start.number()?);
    Ok(start.length()?.next_multiple_of(8) + body)
}

pub(super) struct Message {
    pub(super) kind: u8,
    pub(super) reply_to: u32,
    pub(super) path: String,
    pub(super) error: String,
    pub(super) body: Reader,
}

impl Message {
    pub(super) fn parse(bytes: Vec<u8>) -> io::Result<Self> {
        let mut reader = Reader::new(bytes);
        let kind = reader.take(12)?[1];
        let end = reader.length()? + reader.at;
        let (mut reply_to, mut path, mut error) = (0, String::new(), String::new());
        while reader.at < end {
            reader.align(8);
            match (reader.take(1)?[0], reader.signature()?.as_slice()) {
                (PATH, b"o") => path = reader.text()?,
                (ERROR_NAME, b"s") => error = reader.text()?,
                (REPLY_SERIAL, b"u") => reply_to = reader.number()?,
                (_, b"s" | b"o") => _ = reader.text()?,
                (_, b"u") => _ = reader.number()?,
                (_, b"g") => _ = reader.signature()?,
                _ => return Err(malformed()),
            }
        }
        reader.align(8);
        Ok(Self { kind, reply_to, path, error, body: reader })
    }
}

/// Marshals values, little-endian. A variant is a signature and then its value.
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    /// A struct and a dictionary's entry start at a multiple of 8.
    pub(crate) fn align(mut self, to: usize) -> Self {
        self.0.resize(self.0.len().next_multiple_of(to), 0);
        self
    }

    pub(crate) fn number(self, number: u32) -> Self {
        self.align(4).raw(&number.to_le_bytes())
    }

    pub(crate) fn bytes(self, bytes: &[u8]) -> Self {
        self.number(bytes.len() as u32).raw(bytes)
    }

    /// A string or an object's path.
    pub(crate) fn text(self, text: &str) -> Self {
        self.bytes(text.as_bytes()).raw(&[0])
    }

    pub(crate) fn signature(self, types: &str) -> Self {
        self.raw(&[types.len() as u8]).raw(types.as_bytes()).raw(&[0])
    }

    pub(crate) fn array(self, alignment: usize, items: impl FnOnce(Self) -> Self) -> Self {
        let this = self.number(0);
        let length_end = this.0.len();
        let this = this.align(alignment);
        let start = this.0.len();
        let mut this = items(this);
        let length = (this.0.len() - start) as u32;
        this.0[length_end - 4..length_end].copy_from_slice(&length.to_le_bytes());
        this
    }

    fn field(self, code: u8, types: &str) -> Self {
        self.align(8).raw(&[code]).signature(types)
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

/// Unmarshals the values of one message.
pub(crate) struct Reader {
    message: Vec<u8>,
    at: usize,
}

impl Reader {
    fn new(message: Vec<u8>) -> Self {
        Self { message, at: 0 }
    }

    pub(crate) fn number(&mut self) -> io::Result<u32> {
        self.align(4);
        let bytes = self.take(4)?.try_into().map_err(|_| malformed())?;
        let is_big_endian = self.message.starts_with(b"B");
        Ok(if is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    pub(crate) fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let length = self.length()?;
        self.take(length).map(<[u8]>::to_vec)
    }

    pub(crate) fn text(&mut self) -> io::Result<String> {
        let (bytes, _nul) = (self.bytes()?, self.take(1)?);
        String::from_utf8(bytes).map_err(|_| malformed())
    }

    pub(crate) fn texts(&mut self) -> io::Result<Vec<String>> {
        let end = self.length()? + self.at;
        std::iter::from_fn(|| (self.at < end).then(|| self.text())).collect()
    }

    pub(crate) fn signature(&mut self) -> io::Result<Vec<u8>> {
        let length = usize::from(self.take(1)?[0]);
        Ok(self.take(length + 1)?[..length].to_vec())
    }

    fn length(&mut self) -> io::Result<usize> {
        Some(self.number()? as usize).filter(|n| *n <= MAX_MESSAGE_BYTES).ok_or_else(malformed)
    }

    fn align(&mut self, to: usize) {
        self.at = self.at.next_multiple_of(to);
    }

    fn take(&mut self, count: usize) -> io::Result<&[u8]> {
        self.at += count;
        self.message.get(self.at - count..self.at).ok_or_else(malformed)
    }
}

fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the session bus sent a malformed message")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::oauth::seeded())]

        #[test]
        fn a_message_is_read_back_whole_or_not_at_all(
            path in "/[a-z]{0,12}",
            secret: Vec<u8>,
            text in ".{0,9}",
            cut: prop::sample::Index,
        ) {
            let body = Writer::new().bytes(&secret).array(4, |texts| texts.text(&text).text(""));
            let bytes = call(1, "a.b", &path, "c.D", "ayas", body);
            prop_assert_eq!(bytes_after(&bytes[..START_BYTES])?, bytes.len() - START_BYTES);
            let read = |bytes: &[u8]| {
                let Message { path, mut body, .. } = Message::parse(bytes.to_vec())?;
                io::Result::Ok((path, body.bytes()?, body.texts()?))
            };
            prop_assert_eq!(read(&bytes)?, (path, secret, vec![text, String::new()]));
            prop_assert!(read(&bytes[..cut.index(bytes.len())]).is_err());
        }
    }
}
