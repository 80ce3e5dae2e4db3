//! A file's bytes as text, however an editor saved them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Result;
use crate::{ConfigError, ConfigErrorKind};

/// How a file's text is saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Encoding {
    /// How characters become bytes.
    pub form: Utf,
    /// Whether the file starts with a byte-order mark.
    pub bom: bool,
}

/// A form of Unicode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Utf {
    /// UTF-8.
    Utf8,
    /// UTF-16, little-endian.
    Utf16Le,
    /// UTF-16, big-endian.
    Utf16Be,
}

impl Encoding {
    /// A config file's encoding, and its text without the mark. Line ends stay as they are.
    pub fn decode(bytes: &[u8]) -> Result<(Self, String)> {
        // Every format starts with ASCII, so a zero byte gives away UTF-16 that has no mark.
        let (form, mut text) = match bytes {
            [0, 0, _, _, ..] | [_, _, 0, 0, ..] => return Err(undecodable("UTF-8 or UTF-16", b"")),
            [0xff, 0xfe, ..] | [_, 0, ..] => (Utf::Utf16Le, utf16(bytes, u16::from_le_bytes)?),
            [0xfe, 0xff, ..] | [0, _, ..] => (Utf::Utf16Be, utf16(bytes, u16::from_be_bytes)?),
            _ => match str::from_utf8(bytes) {
                Ok(text) => (Utf::Utf8, text.to_owned()),
                Err(error) => return Err(undecodable("UTF-8", &bytes[..error.valid_up_to()])),
            },
        };
        let bom = text.starts_with('\u{feff}');
        if bom {
            text.remove(0);
        }
        Ok((Self { form, bom }, text))
    }

    /// The exact inverse of [`decode`](Self::decode).
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text = [if self.bom { "\u{feff}" } else { "" }, text].concat();
        match self.form {
            Utf::Utf8 => text.into_bytes(),
            Utf::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Utf::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

/// The file's bytes, or one more than `max_bytes` of them.
pub(super) fn bytes(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn check_size(bytes: &[u8], max_bytes: u64) -> Result<()> {
    if bytes.len() as u64 > max_bytes {
        let cause =
            format!("the file is larger than the `config_bytes` limit of {max_bytes} bytes");
        return Err(ConfigError::new(ConfigErrorKind::Unreadable, cause)
            .with_help("raise it with `--limit config_bytes=SIZE`, or `Loader::max_bytes`"));
    }
    Ok(())
}

/// The text, with no byte-order mark and with `\n` as its only line end.
pub(super) fn text(bytes: &[u8]) -> Result<String> {
    let (_, text) = Encoding::decode(bytes)?;
    if !text.starts_with('\u{feff}') && !text.contains('\r') {
        return Ok(text);
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(super) fn unreadable(error: io::Error) -> ConfigError {
    let kind = match error.kind() {
        io::ErrorKind::NotFound => ConfigErrorKind::NotFound,
        _ => ConfigErrorKind::Unreadable,
    };
    ConfigError::new(kind, format!("cannot read the config file: {error}"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| undecodable("UTF-16", text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(undecodable("UTF-16", text.as_bytes())) }
}

fn undecodable(encoding: &str, before: &[u8]) -> ConfigError {
    let line = before.split(|byte| *byte == b'\n').count();
    ConfigError::invalid(line, format!("the text is not valid {encoding}"))
        .with_help("save the file in the UTF-8 encoding")
}
