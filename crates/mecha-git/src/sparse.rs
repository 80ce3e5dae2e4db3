//! A git directory for a server that sees only a part of the work tree.
//!
//! With the real index, git would take all other files for deleted, and `git commit -a` would commit
//! that. So the server gets a sparse checkout of its own: copies of the git directory's files, whose
//! index has `skip-worktree` on all that is out of sight. Objects, refs and logs are mounted into it.
//! Changes are carried over in both directions, under git's own lock files.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mecha_state::untrusted::{self, Follow};

use crate::index::Index;
use crate::without_credentials;

/// What the copy needs of git's config. A linked worktree has none of its own, and must include it.
pub const SPARSE_CONFIG: &str = "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n";

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Whose changes to a file are carried over.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writers {
    User,
    Both,
    /// Both, and the server may also remove it.
    BothRemove,
}

const FILES: [(&str, Writers); 11] = [
    ("config", Writers::User),
    ("config.worktree", Writers::User),
    ("commondir", Writers::User),
    ("gitdir", Writers::User),
    ("packed-refs", Writers::Both),
    ("shallow", Writers::BothRemove),
    ("MERGE_HEAD", Writers::BothRemove),
    ("MERGE_MODE", Writers::BothRemove),
    ("MERGE_MSG", Writers::BothRemove),
    ("index", Writers::Both),
    ("HEAD", Writers::Both),
];

/// What a server's own git directory is made of.
#[derive(Clone, Debug, Default)]
pub struct SparseCheckout {
    /// The real git directory.
    pub dir: PathBuf,
    /// Those of its directories that are mounted into the copy.
    pub mounted: Vec<&'static str>,
    /// What the server sees of the work tree, relative to its top.
    pub shown: Vec<PathBuf>,
    /// Whether the server's changes reach the real directory.
    pub writable: bool,
    /// Whether objects are named by SHA-256.
    pub is_sha256: bool,
}

/// The copy, and what was last seen of both sides.
pub(crate) struct SparseCopy {
    of: SparseCheckout,
    copy: PathBuf,
    /// For each of [`FILES`], the real one's and the copy's.
    seen: [[Stamp; 2]; FILES.len()],
    /// The copy's index. Only kept where the server's changes must be found.
    index: Option<Index>,
    /// Why the server cannot have a true index now.
    problem: Option<&'static str>,
}

/// An inode and its change time. Git replaces a file by rename.
type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.symlink_metadata().ok().as_ref().map(stamp_of)
}

fn stamp_of(status: &Metadata) -> (u64, i64, i64) {
    (status.ino(), status.ctime(), status.ctime_nsec())
}

impl SparseCopy {
    /// Makes the directory `copy`, which is a real path that no server can reach yet.
    pub(crate) fn create(of: SparseCheckout, copy: PathBuf) -> io::Result<Self> {
        let owner = of.dir.metadata()?;
        for name in ["", "info"].iter().chain(&of.mounted) {
            fs::create_dir_all(copy.join(name))?;
            let _only_root_can = lchown(copy.join(name), Some(owner.uid()), Some(owner.gid()));
        }
        for name in ["info/exclude", "info/attributes"] {
            fs::write(
                copy.join(name),
                read(&of.dir.join(name)).ok().flatten().unwrap_or_default(),
            )?;
        }
        let patterns = of.shown.iter().map(|path| format!("/{}\n", literal_pattern(path)));
        fs::write(copy.join("info/sparse-checkout"), patterns.collect::<String>())?;
        let mut this = Self { of, copy, seen: Default::default(), index: None, problem: None };
        this.sync().map(|()| this)
    }

    /// Why git cannot be used now. The copy then has no `HEAD`, and so is no repository.
    pub(crate) fn problem(&self) -> Option<&'static str> {
        self.problem
    }

    /// Carries over what has changed. After an error, as when git holds a lock, call it again.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        let outcomes: Vec<_> = (0..FILES.len()).map(|at| self.sync_file(at)).collect();
        outcomes.into_iter().collect()
    }

    fn sync_file(&mut self, at: usize) -> io::Result<()> {
        let (name, writers) = FILES[at];
        let (real, own) = (self.of.dir.join(name), self.copy.join(name));
        let (now, seen) = ([stamp(&real), stamp(&own)], self.seen[at]);
        if name == "HEAD" && self.problem.is_some() {
            self.seen[at] = [None, None];
            return mecha_state::remove(&own);
        } else if now == seen {
            return Ok(());
        }
        let is_written = self.of.writable
            && now[1] != seen[1]
            && (writers == Writers::BothRemove || writers == Writers::Both && now[1].is_some());
        self.seen[at] = if name == "index" {
            if is_written {
                self.stage(&real, &own)?;
                self.seen[at] = [None, now[1]];
            }
            [now[0], self.refresh_index(&real, &own, now[1])?]
        } else if is_written && now[0] == seen[0] {
            [Lock::take(&real, now[0])?.commit(read(&own)?, None)?, now[1]]
        } else {
            let clean = |it: Vec<u8>| {
                [without_credentials(&it).unwrap_or(it), format!("\n{SPARSE_CONFIG}").into_bytes()]
                    .concat()
            };
            let content =
                read(&real)?.map(|it| if name.starts_with("config") { clean(it) } else { it });
            [now[0], Lock::take(&own, now[1])?.commit(content, None)?]
        };
        Ok(())
    }

    /// Stages in the real index what the server has staged in its own.
    fn stage(&mut self, real: &Path, own: &Path) -> io::Result<()> {
        let (expected, earliest) = (stamp(real), modified(real).min(modified(own)));
        let new = self.parse(own).ok().flatten();
        if let (Some(old), Some(new), Some(mut index)) = (&self.index, &new, self.parse(real)?)
            && index.apply(old, new)
        {
            Lock::take(real, expected)?.commit(Some(index.to_bytes(self.id_bytes())), earliest)?;
        }
        self.index = new;
        Ok(())
    }

    /// Makes the server's index say what the real one does. Returns its stamp.
    fn refresh_index(&mut self, real: &Path, own: &Path, now: Stamp) -> io::Result<Stamp> {
        let modified = modified(real);
        let Some(mut index) = self.parse(real)? else {
            self.problem = Some("the repository's index is split or damaged");
            return Ok(now);
        };
        let is_shown = |name: &[u8]| {
            self.of.shown.iter().any(|shown| Path::new(OsStr::from_bytes(name)).starts_with(shown))
        };
        let has_conflict = index.skip_all_but(is_shown) && self.of.writable;
        self.problem = has_conflict.then_some("a file outside the workspace has a conflict");
        // Taking the lock for nothing could fail a command of the server's.
        if now.is_some() && self.index.as_ref().is_some_and(|own| own.says_the_same(&index)) {
            return Ok(now);
        }
        let content = index.to_bytes(self.id_bytes());
        let stamp = Lock::take(own, now)?.commit(Some(content), modified)?;
        self.index = self.of.writable.then_some(index);
        Ok(stamp)
    }

    fn parse(&self, index: &Path) -> io::Result<Option<Index>> {
        Ok(read(index)?.map_or(Some(Index::default()), |it| Index::parse(&it, self.id_bytes())))
    }

    fn id_bytes(&self) -> usize {
        if self.of.is_sha256 { 32 } else { 20 }
    }
}

/// A pattern of git's that matches `path`.
pub fn literal_pattern(path: &Path) -> String {
    let escaped = |byte: &u8| match *byte as char {
        plain if plain.is_ascii_alphanumeric() || "/._-".contains(plain) => plain.to_string(),
        special if special.is_ascii_graphic() || special == ' ' => format!("\\{special}"),
        _ => "?".to_owned(),
    };
    path.as_os_str().as_bytes().iter().map(escaped).collect()
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match untrusted::read(path, Follow::None, MAX_FILE_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        content => content.map(Some),
    }
}

/// Git looks again at each file that is not older than the index, so a copy must be no newer.
fn modified(index: &Path) -> Option<SystemTime> {
    index.symlink_metadata().and_then(|status| status.modified()).ok()
}

/// Git's lock on a file: `NAME.lock`, which is renamed to `NAME`.
struct Lock<'a> {
    path: &'a Path,
    lock: Option<PathBuf>,
    file: File,
}

impl<'a> Lock<'a> {
    /// Fails unless the file is still as `expected`.
    fn take(path: &'a Path, expected: Stamp) -> io::Result<Self> {
        let lock = path.with_added_extension("lock");
        let this = Self { path, file: File::create_new(&lock)?, lock: Some(lock) };
        if stamp(path) == expected { Ok(this) } else { Err(ErrorKind::Interrupted.into()) }
    }

    /// Without content, the file is removed.
    fn commit(mut self, content: Option<Vec<u8>>, time: Option<SystemTime>) -> io::Result<Stamp> {
        let (Some(content), Some(lock)) = (content, &self.lock) else {
            return mecha_state::remove(self.path).map(|()| None);
        };
        let dir = self.path.parent().unwrap_or(self.path).metadata()?;
        let _only_root_can = fchown(&self.file, Some(dir.uid()), Some(dir.gid()));
        self.file.set_permissions(Permissions::from_mode(dir.mode() & 0o666))?;
        self.file.write_all(&content)?;
        time.map_or(Ok(()), |time| self.file.set_modified(time))?;
        fs::rename(lock, self.path)?;
        self.lock = None;
        Ok(Some(stamp_of(&self.file.metadata()?)))
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _gone = self.lock.take().map(fs::remove_file);
    }
}
