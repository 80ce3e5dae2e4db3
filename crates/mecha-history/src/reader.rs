//! Reading the history, and then what is added to it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use mecha_state::untrusted::{self, Follow};

use crate::record::Record;
use crate::segments::{self, MAX_TOTAL_BYTES};

/// Reads the records of all processes.
pub struct Reader {
    directory: PathBuf,
    server: Option<String>,
    /// How far each segment has been read.
    offsets: BTreeMap<PathBuf, u64>,
}

impl Reader {
    /// For this state directory, and the servers of this name or else all.
    pub fn new(state: &Path, server: Option<&str>) -> Self {
        let (directory, server) = (segments::directory(state), server.map(str::to_owned));
        Self { directory, server, offsets: BTreeMap::new() }
    }

    /// The records that it has not given yet, oldest first.
    pub fn read(&mut self) -> io::Result<Vec<Record>> {
        let mut all =
            segments::list(&self.directory).map_err(|error| at(&self.directory, &error))?;
        let slug = self.server.as_deref().map(mecha_state::slug).unwrap_or_default();
        all.retain(|segment| segment.key.starts_with(&slug));
        all.sort_by_key(|segment| segment.number);
        let (mut records, mut offsets) = (Vec::new(), BTreeMap::new());
        for segment in all {
            let mut offset = self.offsets.get(&segment.path).copied().unwrap_or(0);
            let bytes = match whole_lines(&segment.path, &mut offset) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                bytes => bytes.map_err(|error| at(&segment.path, &error))?,
            };
            let lines = bytes.split(|byte| *byte == b'\n');
            records.extend(lines.filter_map(|line| serde_json::from_slice::<Record>(line).ok()));
            offsets.insert(segment.path, offset);
        }
        self.offsets = offsets;
        records.retain(|record| self.server.as_ref().is_none_or(|name| record.server == *name));
        records.sort_by_key(|record| record.time);
        Ok(records)
    }
}

/// Reads from `offset` up to the last line end, and moves `offset` there.
fn whole_lines(path: &Path, offset: &mut u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (untrusted::open(path, Follow::Parents)?, Vec::new());
    // It was removed, and this is a new one.
    if file.metadata()?.len() < *offset {
        *offset = 0;
    }
    file.seek(SeekFrom::Start(*offset))?;
    file.take(MAX_TOTAL_BYTES).read_to_end(&mut bytes)?;
    bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    *offset += bytes.len() as u64;
    Ok(bytes)
}

fn at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
