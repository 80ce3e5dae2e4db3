//! What a scripted server writes down, a line of JSON at a time, before it acts on it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::script::Rule;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Entry {
    Started,
    /// A message, or as a string a line that is not JSON.
    Received(Value),
    Misbehaved(Rule),
}

/// One program writes and reads it in one test, so it needs no version.
#[derive(Clone, Debug)]
pub(super) struct Journal(PathBuf);

impl Journal {
    pub(super) fn of(dir: &Path) -> Self {
        Self(dir.join("journal.jsonl"))
    }

    pub(super) fn create(&self) -> io::Result<File> {
        File::options().append(true).create(true).open(&self.0)
    }

    /// One write, so that the lines of several instances do not mix.
    pub(super) fn add(&self, entry: &Entry) -> io::Result<()> {
        self.create()?.write_all((serde_json::to_string(entry)? + "\n").as_bytes())
    }

    /// A line that is still being written is left out.
    pub(super) fn read(&self) -> io::Result<Vec<Entry>> {
        let bytes = fs::read(&self.0)?;
        let whole =
            bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole.map(|line| Ok(serde_json::from_slice(line)?)).collect()
    }
}
