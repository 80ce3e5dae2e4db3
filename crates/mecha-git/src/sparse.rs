//! A git directory for a server that sees only a part of the work tree.
//!
//! With the real index, git would take all other files for deleted. So the server gets a sparse checkout
//! of its own: copies of the git directory's files, whose index has `skip-worktree` on all that is out
//! of sight. Objects, refs and logs are mounted into it.
//!
//! All of it is read-only, and nothing is copied back: whoever can move a ref can change any file.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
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

/// `HEAD` comes after `index`, which decides whether there is one.
const FILES: [&str; 9] = [
    "config",
    "config.worktree",
    "commondir",
    "gitdir",
    "packed-refs",
    "shallow",
    "MERGE_HEAD",
    "index",
    "HEAD",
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
    /// Whether objects are named by SHA-256.
    pub is_sha256: bool,
}

/// The copy, and what it was made from.
pub(crate) struct SparseCopy {
    of: SparseCheckout,
    copy: PathBuf,
    /// Each of [`FILES`] as it was last copied.
    seen: [Stamp; FILES.len()],
    /// The real index is split or damaged. The copy then has no `HEAD`, and so is no repository.
    pub(crate) lacks_index: bool,
}

/// An inode and its change time. Git replaces a file by rename.
type Stamp = Option<(u64, i64, i64)>;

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
        let mut this = Self { of, copy, seen: Default::default(), lacks_index: false };
        this.sync().map(|()| this)
    }

    /// Copies what has changed. After an error, call it again.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        let outcomes: Vec<_> = (0..FILES.len()).map(|at| self.sync_file(at)).collect();
        outcomes.into_iter().collect()
    }

    fn sync_file(&mut self, at: usize) -> io::Result<()> {
        let (name, real) = (FILES[at], self.of.dir.join(FILES[at]));
        let status = real.symlink_metadata().ok().filter(|_| name != "HEAD" || !self.lacks_index);
        let stamp = status.as_ref().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
        if stamp == self.seen[at] {
            return Ok(());
        }
        let content = if status.is_some() { read(&real)? } else { None };
        let content = match (name, content) {
            ("index", Some(index)) => {
                let sparse = self.sparse_index(&index);
                self.lacks_index = sparse.is_none();
                sparse
            }
            ("config" | "config.worktree", Some(config)) => {
                let public = without_credentials(&config).unwrap_or(config);
                Some([public, format!("\n{SPARSE_CONFIG}").into_bytes()].concat())
            }
            (_, content) => content,
        };
        match content.zip(status) {
            Some((content, status)) => self.replace(name, &content, status.modified()?)?,
            // Without an index, a git that is running would take every file for deleted.
            None if name == "index" && self.lacks_index => {}
            None => mecha_state::remove(&self.copy.join(name))?,
        }
        self.seen[at] = stamp;
        Ok(())
    }

    fn sparse_index(&self, real: &[u8]) -> Option<Vec<u8>> {
        let id_bytes = if self.of.is_sha256 { 32 } else { 20 };
        let mut index = Index::parse(real, id_bytes)?;
        index.skip_all_but(|name| {
            self.of.shown.iter().any(|shown| Path::new(OsStr::from_bytes(name)).starts_with(shown))
        });
        Some(index.to_bytes(id_bytes))
    }

    /// Git looks again at each file that is not older than the index, so a copy must be no newer.
    fn replace(&self, name: &str, content: &[u8], modified: SystemTime) -> io::Result<()> {
        let (new, dir) = (self.copy.join("new"), self.copy.metadata()?);
        let mut file = File::create(&new)?;
        let _only_root_can = fchown(&file, Some(dir.uid()), Some(dir.gid()));
        file.set_permissions(Permissions::from_mode(dir.mode() & 0o666))?;
        file.write_all(content)?;
        file.set_modified(modified)?;
        fs::rename(new, self.copy.join(name))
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
