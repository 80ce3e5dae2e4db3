//! A file's bytes as text, however an editor saved them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Result;
use crate::{ConfigError, ConfigErrorKind};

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
pub(super) fn text(bytes: Vec<u8>) -> Result<String> {
    let text = decode(bytes)?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(super) fn unreadable(error: io::Error) -> ConfigError {
    let kind = match error.kind() {
        io::ErrorKind::NotFound => ConfigErrorKind::NotFound,
        _ => ConfigErrorKind::Unreadable,
    };
    ConfigError::new(kind, format!("cannot read the config file: {error}"))
}

/// Both formats start with ASCII, so a zero byte gives away UTF-16 that has no mark.
fn decode(bytes: Vec<u8>) -> Result<String> {
    match bytes[..] {
        [0, 0, _, _, ..] | [_, _, 0, 0, ..] => Err(undecodable("UTF-8 or UTF-16", b"")),
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            undecodable("UTF-8", &error.as_bytes()[..error.utf8_error().valid_up_to()])
        }),
    }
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
