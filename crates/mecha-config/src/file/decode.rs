//! A file's bytes as text, however an editor saved them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::Result;
use crate::{ConfigError, ConfigErrorKind};

/// How a file's text is saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    charset: &'static encoding_rs::Encoding,
    has_bom: bool,
}

impl Encoding {
    /// A config file's encoding, and its text without the byte-order mark. Line ends are kept.
    pub fn decode(bytes: &[u8]) -> Result<(Self, String)> {
        // Every format starts with ASCII, so a zero byte means UTF-16 even without a mark.
        let default = match bytes {
            [0, 0, _, _, ..] | [_, _, 0, 0, ..] => return Err(undecodable("UTF-8 or UTF-16", "")),
            [_, 0, ..] => UTF_16LE,
            [0, _, ..] => UTF_16BE,
            _ => UTF_8,
        };
        let (text, charset, is_malformed) = default.decode(bytes);
        if is_malformed {
            return Err(undecodable(if charset == UTF_8 { "UTF-8" } else { "UTF-16" }, &text));
        }
        let has_bom = encoding_rs::Encoding::for_bom(bytes).is_some();
        Ok((Self { charset, has_bom }, text.into_owned()))
    }

    /// The exact inverse of [`decode`](Self::decode). `encoding_rs` has no encoder for UTF-16.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text = [if self.has_bom { "\u{feff}" } else { "" }, text].concat();
        if self.charset == UTF_8 {
            return text.into_bytes();
        }
        let unit = if self.charset == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        text.encode_utf16().flat_map(unit).collect()
    }
}

/// The file's bytes, or one more than `max_bytes` of them.
pub(super) fn bytes(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    crate::watch::note(path);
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

/// `lossy` has U+FFFD where the bytes were malformed.
fn undecodable(encoding: &str, lossy: &str) -> ConfigError {
    let line = lossy.split('\n').position(|line| line.contains('\u{fffd}')).unwrap_or(0) + 1;
    ConfigError::invalid(line, format!("the text is not valid {encoding}"))
        .with_help("save the file in the UTF-8 encoding")
}
