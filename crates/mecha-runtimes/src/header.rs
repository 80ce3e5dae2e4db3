//! Parses the start of an executable: a `#!` line or an ELF header.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::read;

/// Enough for a `#!` line, and for the loader's name as linkers place it.
const MAX_HEADER_BYTES: usize = 4096;
const PT_INTERP: usize = 3;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Header {
    /// A `#!` line. All that follows the interpreter is one argument, as on Linux.
    Script {
        interpreter: String,
        argument: Option<String>,
    },
    /// An ELF file, with its dynamic loader where that could be read.
    Binary {
        loader: Option<PathBuf>,
    },
    Other,
}

impl Header {
    pub(super) fn of(real: &Path) -> Self {
        read::head(real, MAX_HEADER_BYTES).map_or(Self::Other, |bytes| Self::parse(&bytes))
    }

    pub(super) fn parse(bytes: &[u8]) -> Self {
        if bytes.starts_with(b"\x7fELF") {
            return Self::Binary { loader: loader(bytes) };
        }
        let Some(rest) = bytes.strip_prefix(b"#!") else { return Self::Other };
        let line =
            String::from_utf8_lossy(rest.split(|&byte| byte == b'\n').next().unwrap_or(rest));
        let blank = [' ', '\t'];
        let line = line.trim_matches(blank);
        let (interpreter, argument) = match line.split_once(blank) {
            Some((first, rest)) => (first, Some(rest.trim_matches(blank).to_owned())),
            None => (line, None),
        };
        match interpreter {
            "" => Self::Other,
            _ => Self::Script { interpreter: interpreter.into(), argument },
        }
    }
}

pub(super) fn is_binary(real: &Path) -> bool {
    matches!(Header::of(real), Header::Binary { .. })
}

/// The `PT_INTERP` path of a 64-bit little-endian ELF file.
fn loader(elf: &[u8]) -> Option<PathBuf> {
    let number = |bytes: &[u8], at: usize, width: usize| {
        let field = bytes.get(at..at + width)?;
        usize::try_from(field.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))).ok()
    };
    elf.get(4..6).filter(|kind| *kind == [2, 1])?;
    let (table, entry_size, entries) =
        (number(elf, 32, 8)?, number(elf, 54, 2)?, number(elf, 56, 2)?);
    let mut table = elf.get(table..)?.chunks(entry_size.max(1)).take(entries);
    let entry = table.find(|entry| number(entry, 0, 4) == Some(PT_INTERP))?;
    let name = elf.get(number(entry, 8, 8)?..)?.split(|&byte| byte == 0).next()?;
    Some(PathBuf::from(OsStr::from_bytes(name))).filter(|path| path.is_absolute())
}
