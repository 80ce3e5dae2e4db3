//! The files that mecha itself writes and reads between steps.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use mecha_state::SandboxError;
use mecha_state::untrusted::{self, Follow};

use crate::Result;
use crate::context::failure;

const MAX_COPY: u64 = 4 << 30;
const MAX_ENTRIES: usize = 100_000;

/// Writes a file that only steps can read, in a directory that no build can write.
pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let written = create(path).and_then(|mut file| file.write_all(content.as_ref()));
    written.map_err(|error| write_error(path, &error))
}

/// Removes a file if it exists. An error calls it `owner`'s, as in "npm's package.json".
pub(super) fn remove(path: &Path, owner: &str) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(failure(format!("{owner}'s {} cannot be removed: {error}", name(path))))
        }
        _ => Ok(()),
    }
}

/// Copies a file out of a directory that a build could write.
pub(super) fn copy_out(from: &Path, to: &Path) -> Result<()> {
    let file = untrusted::open(from, Follow::None)
        .map_err(|_| failure("what a build made is not a regular file"))?;
    match create(to).and_then(|mut copy| io::copy(&mut file.take(MAX_COPY), &mut copy)) {
        Ok(MAX_COPY) => Err(failure("what a build made is over 4 GiB")),
        Ok(_) => Ok(()),
        Err(error) => Err(write_error(to, &error)),
    }
}

/// The start of a file that a package supplied. No link is followed.
pub(super) fn text(path: &Path) -> Option<String> {
    String::from_utf8(untrusted::read(path, Follow::None, 16 << 20).ok()?).ok()
}

/// The paths in a directory, sorted.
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
pub(super) fn to_arg(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// A venv's `site-packages`, under `lib` and, where that is no link, `lib64`.
pub(super) fn site_packages(venv: &Path) -> Vec<PathBuf> {
    let libs = ["lib", "lib64"].into_iter().map(|lib| venv.join(lib));
    let versions = libs.filter(|lib| !lib.is_symlink()).flat_map(|lib| entries(&lib));
    versions.map(|dir| dir.join("site-packages")).filter(|dir| dir.is_dir()).collect()
}

/// The `.dist-info` directory of each package in a venv.
pub(super) fn dist_infos(venv: &Path) -> impl Iterator<Item = PathBuf> {
    let all = site_packages(venv).into_iter().flat_map(|site| entries(&site));
    all.filter(|dir| name(dir).ends_with(".dist-info"))
}

/// Creates a file with the owner of its directory, which is the user that runs the steps.
fn create(path: &Path) -> io::Result<File> {
    let dir = path.parent().unwrap_or(path).metadata()?;
    _ = fs::remove_file(path);
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    if file.metadata()?.uid() != dir.uid() {
        fchown(&file, Some(dir.uid()), Some(dir.gid()))?;
    }
    Ok(file)
}

pub(super) fn write_error(path: &Path, error: &io::Error) -> SandboxError {
    failure(format!("{} cannot be written: {error}", path.display()))
}
