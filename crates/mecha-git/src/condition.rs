//! The conditions of `includeIf`.
//!
//! They mean what they do in git 2.56, and are judged once, at launch.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::config::{as_path, expand};
use crate::wildmatch::wildmatch;
use crate::{Layout, head};

/// What the condition of an include can ask about.
#[derive(Clone, Copy, Debug)]
pub struct Conditions<'a> {
    /// The repository, by its real paths.
    pub repository: &'a Layout,
    /// The paths through links by which the user reaches the work tree.
    pub linked_as: &'a [PathBuf],
    /// The real path of the user's home.
    pub home: Option<&'a Path>,
    /// Every `remote.*.url` of the repository.
    pub remote_urls: &'a [Vec<u8>],
}

impl Conditions<'_> {
    /// Whether git follows `[includeIf "CONDITION"]` in the config file whose real path is `file`.
    pub fn hold(&self, condition: &[u8], file: &Path) -> bool {
        let Layout { work_tree, dir, .. } = self.repository;
        let mut parts = condition.splitn(2, |c| *c == b':');
        let (Some(kind), Some(pattern)) = (parts.next(), parts.next()) else { return false };
        let matches = |path: &Path| self.path_matches(pattern, file, path, kind.ends_with(b"/i"));
        match kind {
            b"gitdir" | b"gitdir/i" => {
                let spellings = self.linked_as.iter().chain([work_tree]);
                // Git resolves the path that a `.git` file names, and keeps no other spelling.
                let mut dot_gits = spellings.map(|work_tree| work_tree.join(".git"));
                matches(dir) || dot_gits.any(|dot_git| matches(&dot_git) && dot_git.is_dir())
            }
            b"worktree" | b"worktree/i" => matches(work_tree),
            b"onbranch" => head::branch(dir)
                .is_some_and(|branch| wildmatch(&with_contents(pattern), &branch, false)),
            b"hasconfig" => pattern.strip_prefix(b"remote.*.url:").is_some_and(|pattern| {
                self.remote_urls.iter().any(|url| wildmatch(pattern, url, false))
            }),
            _ => false,
        }
    }

    fn path_matches(&self, pattern: &[u8], file: &Path, path: &Path, ignore_case: bool) -> bool {
        let pattern = expand(pattern, self.home);
        let pattern = match pattern.as_os_str().as_bytes() {
            [b'.', rest @ ..] if rest.starts_with(b"/") => {
                let beside = file.parent().unwrap_or(file).as_os_str().as_bytes();
                [&literal(beside.strip_suffix(b"/").unwrap_or(beside)), rest].concat()
            }
            absolute if as_path(absolute).is_absolute() => absolute.to_vec(),
            relative => [b"**/", relative].concat(),
        };
        wildmatch(&with_contents(&pattern), path.as_os_str().as_bytes(), ignore_case)
    }
}

/// A pattern that ends with `/` matches all that is below it.
fn with_contents(pattern: &[u8]) -> Vec<u8> {
    [pattern, if pattern.ends_with(b"/") { b"**" } else { b"" }].concat()
}

/// A pattern that matches only `text`.
fn literal(text: &[u8]) -> Vec<u8> {
    let escaped = text.iter().flat_map(|c| [br"*?[\".contains(c).then_some(b'\\'), Some(*c)]);
    escaped.flatten().collect()
}
