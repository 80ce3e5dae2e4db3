//! The files that mecha itself writes and reads between steps.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use mecha_state::SandboxError;
use mecha_state::untrusted::{self, Follow};

use crate::context::failure;

const MAX_COPY: u64 = 4 << 30;
const MAX_ENTRIES: usize = 100_000;

/// Writes a file that only steps can read, in a directory that no build can write.
pub(super) fn write(path: &Path, text: &str) -> Result<(), SandboxError> {
    create(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| unwritten(path, &error))
}

/// Copies a file out of a place that a build wrote.
pub(super) fn copy_out(from: &Path, to: &Path) -> Result<(), SandboxError> {
    let file = untrusted::open(from, Follow::None)
        .map_err(|_| failure("what a build made is not a regular file"))?;
    match create(to).and_then(|mut copy| io::copy(&mut file.take(MAX_COPY), &mut copy)) {
        Ok(MAX_COPY) => Err(failure("what a build made is over 4 GiB")),
        Ok(_) => Ok(()),
        Err(error) => Err(unwritten(to, &error)),
    }
}

/// The start of a file that a package supplied. No link is followed.
pub(super) fn text(path: &Path) -> Option<String> {
    let mut text = String::new();
    untrusted::open(path, Follow::None)
        .ok()?
        .take(16 << 20)
        .read_to_string(&mut text)
        .ok()
        .map(|_| text)
}

/// What a directory holds, in order.
pub(super) fn entries(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten().take(MAX_ENTRIES);
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(super) fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or("")
}

/// A path as a step's argument.
pub(super) fn word(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// A venv's `site-packages`, under `lib` and, where that is no link, `lib64`.
pub(super) fn sites(venv: &Path) -> Vec<PathBuf> {
    let libs =
        ["lib", "lib64"].map(|lib| venv.join(lib)).into_iter().filter(|lib| !lib.is_symlink());
    libs.flat_map(|lib| entries(&lib))
        .map(|dir| dir.join("site-packages"))
        .filter(|dir| dir.is_dir())
        .collect()
}

/// A new file, owned as its directory is: by whoever runs the steps.
fn create(path: &Path) -> io::Result<File> {
    let dir = path.parent().unwrap_or(path).metadata()?;
    _ = fs::remove_file(path);
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    if file.metadata()?.uid() != dir.uid() {
        fchown(&file, Some(dir.uid()), Some(dir.gid()))?;
    }
    Ok(file)
}

fn unwritten(path: &Path, error: &io::Error) -> SandboxError {
    failure(format!("{} cannot be written: {error}", path.display()))
}
