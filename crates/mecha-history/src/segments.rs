//! The files. Each server has numbered segments, `NAME-DIGEST.NUMBER.jsonl`, and keeps its last two,
//! so a noisy one pushes out its own records and not those of the others.
//!
//! Writers take no lock, so a stopped one holds nobody up. A file is only ever appended to, in one
//! `write` of whole lines, or removed.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::process::{Resource, getrlimit};

/// A segment that has reached this size is followed by a new one.
pub const MAX_SEGMENT_BYTES: u64 = 512 << 10;
/// Beyond this, the segments that were written longest ago are removed.
pub const MAX_TOTAL_BYTES: u64 = 32 << 20;
/// A segment counts in whole blocks. So their number is bounded too, and the total needs a check
/// only when one enters a new block.
pub(crate) const BLOCK_BYTES: u64 = 64 << 10;

pub(crate) struct Segment {
    pub(crate) key: String,
    pub(crate) number: u64,
    pub(crate) path: PathBuf,
}

/// The version of the format is in the directory's name.
pub(crate) fn directory(state: &Path) -> PathBuf {
    state.join("history/v1")
}

/// What the names of a server's segments start with.
pub(crate) fn key(server: &str, origin: &str) -> String {
    let digest = mecha_state::digest(&[server.as_bytes(), origin.as_bytes()]);
    format!("{}-{digest}", mecha_state::slug(server))
}

pub(crate) fn list(directory: &Path) -> io::Result<Vec<Segment>> {
    let segment = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let (key, number) = name.to_str()?.strip_suffix(".jsonl")?.split_once('.')?;
        let segment = Segment { key: key.into(), number: number.parse().ok()?, path: entry.path() };
        entry.file_type().ok()?.is_file().then_some(segment)
    };
    match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => Ok(entries?.flatten().filter_map(segment).collect()),
    }
}

/// Appends `lines`, which start with a line end in case a crash or a full disk tore the last write.
pub(crate) fn append(directory: &Path, key: &str, lines: &[u8]) -> io::Result<()> {
    let mut own = list(directory)?;
    own.retain(|segment| segment.key == key);
    let mut number = own.iter().map(|segment| segment.number).max().unwrap_or(1);
    let (mut file, mut size) = open(directory, key, number)?;
    if size >= MAX_SEGMENT_BYTES {
        for older in own.iter().filter(|segment| segment.number < number) {
            let _another_writer_did = fs::remove_file(&older.path);
        }
        number = number.saturating_add(1);
        (file, size) = open(directory, key, number)?;
    }
    // Under `ulimit -f`, the kernel would end this process with SIGXFSZ.
    let end = size + lines.len() as u64;
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| end > limit) {
        return Err(ErrorKind::FileTooLarge.into());
    }
    let written = file.write(lines);
    if blocks(size) != blocks(file.metadata()?.len()) || size == 0 {
        trim(directory)?;
    }
    if written? < lines.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
}

fn open(directory: &Path, key: &str, number: u64) -> io::Result<(File, u64)> {
    let path = directory.join(format!("{key}.{number}.jsonl"));
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let open =
        || File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(&path);
    let file = open().or_else(|_| mecha_state::make_private_parent(&path).and_then(|()| open()))?;
    let size = file.metadata()?.len();
    Ok((file, size))
}

fn blocks(size: u64) -> u64 {
    size.div_ceil(BLOCK_BYTES).max(1)
}

/// Keeps the segments that were written last, as many as fit.
fn trim(directory: &Path) -> io::Result<()> {
    let measure = |Segment { path, .. }| {
        let metadata = path.symlink_metadata().ok()?;
        Some((metadata.modified().ok()?, blocks(metadata.len()), path))
    };
    let mut all = Vec::from_iter(list(directory)?.into_iter().filter_map(measure));
    let mut total: u64 = all.iter().map(|(_, blocks, _)| blocks).sum();
    while total > MAX_TOTAL_BYTES / BLOCK_BYTES
        && let Some(oldest) = (0..all.len()).min_by_key(|&index| all[index].0)
    {
        let (_, blocks, path) = all.swap_remove(oldest);
        let _another_writer_did = fs::remove_file(path);
        total -= blocks;
    }
    Ok(())
}
