//! Where a repository's directories are.

use std::path::{Path, PathBuf};

use mecha_state::untrusted;

use crate::config::as_path;

/// A repository's directories.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Where the files are checked out, and where git runs hooks.
    pub work_tree: PathBuf,
    /// The git directory.
    pub dir: PathBuf,
    /// The directory with the objects, hooks and config. It differs for a linked worktree.
    pub common: PathBuf,
}

impl Layout {
    /// The repository that `work_tree/.git` is or names, if that exists. Like git, it believes a
    /// `.git` file and `commondir`, and its paths may hold links and `..`.
    pub fn at(work_tree: &Path) -> Option<Self> {
        let dot_git = work_tree.join(".git");
        dot_git.symlink_metadata().ok()?;
        let named = |file: &Path, prefix: &[u8]| {
            let line = untrusted::bytes(file)?;
            Some(file.parent()?.join(as_path(line.strip_prefix(prefix)?.trim_ascii_end())))
        };
        let dir = named(&dot_git, b"gitdir: ").unwrap_or(dot_git);
        let common = named(&dir.join("commondir"), b"").unwrap_or_else(|| dir.clone());
        Some(Self { work_tree: work_tree.to_owned(), dir, common })
    }

    /// The nearest repository above `path`.
    pub fn holding(path: &Path) -> Option<Self> {
        path.ancestors().skip(1).find_map(Self::at)
    }
}
