//! The files that a server saves in its `/tmp` and home, where the user can find them.
//!
//! A launch's `/tmp` is `DATA/tmp/v1/running/ID/tmp`. The server can put anything there, so that
//! path is never given out. Its regular files are linked into `DATA/tmp/v1/kept/ID`, which no server
//! can reach: one when a result names it, and all when the server has ended.

mod keep;
mod launch_dir;
pub mod sweep;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;
use std::{fs, io};

use mecha_rules::rules::system::HOME;
use mecha_state::lock;

pub use self::launch_dir::KEPT;
use self::launch_dir::LaunchDir;
use crate::PrivateHome;

/// Where in the data directory all this is.
pub const ROOT: &str = "tmp/v1";
const TMP: &str = "/tmp";

/// How many files a note lists.
const MAX_LISTED: usize = 10;
/// How many files of the home are kept for a note.
const MAX_FROM_HOME: usize = 100;
/// How many directories and links one search looks at.
const MAX_SEARCHED: usize = 16;

/// What a plan shows as the source of `/tmp`. Each launch's own directory takes the place of `LAUNCH`.
pub fn planned_tmp(home: &PrivateHome) -> PathBuf {
    home.data_dir.join(ROOT).join(launch_dir::RUNNING).join("LAUNCH/tmp")
}

/// What one launch of a server saves.
#[derive(Clone)]
pub struct SavedFiles(Arc<Shared>);

struct Shared {
    /// `DATA/tmp/v1`.
    root: PathBuf,
    kept: PathBuf,
    /// The host's directory behind `/tmp`, unless that is a grant.
    tmp: Option<PathBuf>,
    home: PathBuf,
    /// What is mounted in `/tmp`, such as a workspace, and so has the same path on the host.
    mounted: Vec<PathBuf>,
    /// By the file system's clock.
    began: Option<SystemTime>,
    state: Mutex<State>,
}

struct State {
    /// Until the server has ended.
    run: Option<LaunchDir>,
    /// What it then had in `/tmp`.
    left: Vec<PathBuf>,
    budget: keep::CopyBudget,
}

impl SavedFiles {
    /// Makes this launch's directory. `has_tmp` is whether that is to be the server's `/tmp`, and
    /// `mounted` is what is mounted inside there.
    pub fn begin(
        home: &PrivateHome,
        server: &str,
        has_tmp: bool,
        mounted: Vec<PathBuf>,
    ) -> io::Result<Self> {
        let (root, home) = (home.data_dir.join(ROOT), home.path());
        let run = LaunchDir::create(&root, server)?;
        let (tmp, kept, began) = (has_tmp.then(|| run.tmp()), run.kept(), run.began());
        let state =
            Mutex::new(State { run: Some(run), left: Vec::new(), budget: Default::default() });
        Ok(Self(Arc::new(Shared { root, kept, tmp, home, mounted, began, state })))
    }

    /// The host's directory behind its `/tmp`, unless that is a grant.
    pub fn tmp(&self) -> Option<&Path> {
        self.0.tmp.as_deref()
    }

    /// Waits for `ended`, and keeps what the server left. Meanwhile it cleans up after earlier launches.
    pub async fn finish_after<T>(self, ended: impl Future<Output = T>) -> T {
        let sweep = sweep::in_background(&self.0.root);
        let outcome = ended.await;
        // Most servers leave nothing, which needs no thread.
        if self.0.state().run.take_if(|run| run.remove_if_empty()).is_none() {
            let _shutting_down = tokio::task::spawn_blocking(move || self.0.finish()).await;
        }
        if let Some(sweep) = sweep {
            let _shutting_down = sweep.await;
        }
        outcome
    }

    /// The prefixes of the paths of its private files, as the server writes them.
    pub const PREFIXES: [&str; 3] = [TMP, HOME, "~"];

    /// Whether there is any file under one of the [`PREFIXES`](Self::PREFIXES), or may be. This is
    /// quicker than searching a large result for such paths.
    pub fn has_files_under(&self, prefix: &str) -> bool {
        let dir = if prefix == TMP { self.0.tmp.as_ref() } else { Some(&self.0.home) };
        // Directories that only lead to a mount point do not count, nor links, which are never kept.
        let (mut unread, mut budget) = (Vec::from_iter(dir.cloned()), MAX_SEARCHED);
        while let Some(dir) = unread.pop() {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                let is =
                    |kind: fn(&fs::FileType) -> bool| entry.file_type().is_ok_and(|it| kind(&it));
                if budget == 0 {
                    return true;
                } else if is(fs::FileType::is_dir) {
                    unread.push(entry.path());
                } else if !is(fs::FileType::is_symlink) && entry.file_name() != ".gitconfig" {
                    return true;
                }
                budget -= 1;
            }
        }
        false
    }

    /// Whether `path` lies in its own `/tmp` or home. This does not look at the disk.
    pub fn is_private(&self, path: &Path) -> bool {
        self.0.split(path).is_some()
    }

    /// The host's path for the regular file that the server sees at `path`. The server can still
    /// write to that file, but cannot put anything else at the path. This blocks.
    pub fn keep(&self, path: &Path) -> Option<PathBuf> {
        let (dir, relative, part) = self.0.split(path)?;
        let mut state = self.0.state();
        let kept = self.0.kept.join(part).join(relative);
        if state.left.binary_search(&kept).is_ok() {
            return Some(kept);
        }
        let is_kept = keep::named(dir, relative, &self.0.kept, &kept, &mut state.budget);
        if let Err(error) = &is_kept {
            tracing::warn!("{path:?} could not be kept in {}: {error}", self.0.kept.display());
        }
        is_kept.ok()?.then_some(kept)
    }

    /// Once the server has ended: where its files are, for a person. This blocks.
    pub fn notes(&self) -> Vec<String> {
        let left = self.0.state().left.clone();
        let in_home = self.0.saved_in_home().iter().filter_map(|path| self.keep(path)).collect();
        let parts = [
            ("left in /tmp is kept", "tmp", left),
            ("saved stays in its home, and is here", "home", in_home),
        ];
        let note = |(what, part, paths): (&str, &str, Vec<PathBuf>)| {
            let mut lines: Vec<_> =
                paths.iter().take(MAX_LISTED).map(|it| Self::quote(it)).collect();
            if paths.len() > MAX_LISTED {
                let (more, dir) = (paths.len() - MAX_LISTED, self.0.kept.join(part));
                lines.push(format!("and {more} more in {}", Self::quote(&dir)));
            }
            format!("what it {what} for a week:\n  {}", lines.join("\n  "))
        };
        parts.into_iter().filter(|(.., paths)| !paths.is_empty()).map(note).collect()
    }

    /// Quotes a path that a server chose as one shell word, with invisible characters escaped.
    pub fn quote(path: &Path) -> String {
        let shows =
            |text: &&str| !text.contains(char::is_control) && mecha_env::inert(text) == *text;
        match path.to_str().filter(shows) {
            Some(text) => mecha_rules::shell_word(text),
            None => format!("$'{}'", path.as_os_str().as_bytes().escape_ascii()),
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The host's directory that holds `path`, the path within it, and where in `kept` it belongs.
    fn split<'p>(&self, path: &'p Path) -> Option<(&Path, &'p Path, &'static str)> {
        match path.strip_prefix(TMP) {
            Ok(_) if self.mounted.iter().any(|mount| path.starts_with(mount)) => None,
            Ok(relative) => Some((self.tmp.as_deref()?, relative, "tmp")),
            Err(_) => {
                let relative = path.strip_prefix(HOME).or_else(|_| path.strip_prefix("~"));
                Some((&self.home, relative.ok()?, "home"))
            }
        }
    }

    /// The files that this launch wrote in its home, by the server's paths. Dot files are a
    /// program's own, such as caches.
    fn saved_in_home(&self) -> Vec<PathBuf> {
        let (mut unread, mut files) = (vec![PathBuf::new()], Vec::new());
        for _ in 0..MAX_SEARCHED {
            let Some(dir) = unread.pop() else { break };
            let entries = fs::read_dir(self.home.join(&dir)).into_iter().flatten().flatten();
            for entry in entries.filter(|it| !it.file_name().as_bytes().starts_with(b".")) {
                let path = dir.join(entry.file_name());
                match entry.metadata().ok().filter(|it| it.modified().ok() >= self.began) {
                    Some(status) if status.is_dir() => unread.push(path),
                    Some(status) if status.is_file() => files.push(Path::new(HOME).join(path)),
                    _ => {}
                }
            }
        }
        files.sort();
        files.truncate(MAX_FROM_HOME);
        files
    }

    fn finish(&self) {
        let mut state = self.state();
        if let Some(run) = state.run.take() {
            state.left = run.finish();
        }
    }
}

/// For a start that failed or was cancelled, and a runtime that shuts down.
impl Drop for Shared {
    fn drop(&mut self) {
        self.finish();
    }
}
