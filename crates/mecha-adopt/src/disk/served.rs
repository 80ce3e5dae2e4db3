//! The config files that `serve` has served, so that their servers are found by name from any
//! directory. `served/v1/HASH` in the state directory is a symbolic link to each.

use std::fs;
use std::path::{Path, PathBuf};

use super::backups::{digest, listing};

const SERVED: &str = "served/v1";

/// Records an absolute path. Where that fails, the user names the file with `--origin`.
pub(crate) fn remember(state: &Path, file: &Path) {
    let link = state.join(SERVED).join(digest(file.as_os_str().as_encoded_bytes()));
    if link.symlink_metadata().is_err() && file.is_file() {
        _ = mecha_state::make_private_parent(&link)
            .and_then(|()| std::os::unix::fs::symlink(file, &link));
    }
}

/// Those that still exist. The others are forgotten.
pub(crate) fn files(state: &Path) -> Vec<PathBuf> {
    let target = |link: PathBuf| {
        let file = link.read_link().ok().filter(|file| file.is_file());
        if file.is_none() {
            _ = fs::remove_file(&link);
        }
        file
    };
    listing(&state.join(SERVED)).into_iter().filter_map(target).collect()
}
