//! The user's state directory, which holds trust records and the pins of bare commands.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use mecha::config::Loader;
use sha2::{Digest, Sha256};

use crate::failure::{Code, Failure};

pub(crate) fn directory(loader: &Loader) -> Result<PathBuf, Failure> {
    loader.state_dir().ok_or_else(|| {
        Failure::usage("there is no directory to keep pins and trust in")
            .with_help("set HOME or XDG_STATE_HOME to a directory of yours")
    })
}

/// Makes the directory of `file`, for this user alone.
pub(crate) fn make_parent(file: &Path) -> Result<(), Failure> {
    let parent = file.parent().unwrap_or(file);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(parent);
    made.map_err(|error| unwritable(parent, &error))
}

pub(crate) fn unwritable(path: &Path, error: &io::Error) -> Failure {
    let failure = Failure::new(Code::Failed, format!("cannot write {}: {error}", path.display()));
    if error.kind() == io::ErrorKind::TimedOut {
        return failure;
    }
    failure.with_help("make room there, or set XDG_STATE_HOME to a directory that you can write")
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
