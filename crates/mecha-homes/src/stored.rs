//! The homes on disk, and moving one's data to another.

use std::path::{Path, PathBuf};
use std::{fs, io};

use mecha_state::{remove, untrusted};

use crate::{HOMES, PrivateHome, git_config, links};

/// In a home of 0.1.0: the id of the code that has claimed it.
pub(super) const CLAIM: &str = "claimed-by";
/// Marks a home that was made after its project moved, so that each launch repeats the note.
pub(super) const MOVED: &str = "moved";
/// A directory that lies deeper counts as data.
const MAX_DEPTH: usize = 32;

/// A home, as its `about.json` describes it.
pub struct Stored {
    /// `NAME-HASH`.
    pub id: String,
    /// The directory that holds `home`.
    pub dir: PathBuf,
    /// The config file or workspace that it belongs to.
    pub owner: Option<PathBuf>,
    /// The HTTP credential that has it to itself.
    pub credential: Option<String>,
    pub(super) version: u64,
    pub(super) label: Option<String>,
    /// See [`PrivateHome::is_uncertain`].
    pub(super) is_uncertain: bool,
}

impl Stored {
    /// Reads the one in `dir`.
    pub fn at(dir: PathBuf) -> Self {
        let about: serde_json::Value = untrusted::bytes(&dir.join("about.json"))
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or_default();
        Self {
            id: dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            owner: about["config"].as_str().or(about["workspace"].as_str()).map(PathBuf::from),
            credential: about["credential"].as_str().map(str::to_owned),
            version: about["version"].as_u64().unwrap_or_default(),
            label: about["server"].as_str().map(str::to_owned),
            is_uncertain: about["uncertain"] == true,
            dir,
        }
    }
}

/// The homes that are named like `home`, the last changed first.
pub(super) fn with_similar_names(home: &PrivateHome) -> Vec<Stored> {
    let entries = fs::read_dir(home.data_dir.join(HOMES)).into_iter().flatten().flatten();
    let named = entries.filter(|entry| home.resembles(&entry.file_name().to_string_lossy()));
    let mut found: Vec<_> = named.map(|entry| Stored::at(entry.path())).collect();
    found.sort_by_cached_key(|it| {
        let changed = it.dir.join("home").metadata().and_then(|status| status.modified());
        (std::cmp::Reverse(changed.ok()), it.id.clone())
    });
    found
}

/// Whether the home in `dir` holds more than mecha put there, or may.
pub(super) fn has_data(dir: &Path) -> bool {
    holds_data(dir, Path::new(""))
}

fn holds_data(dir: &Path, below: &Path) -> bool {
    let is_default = |entry: fs::DirEntry| {
        let name = below.join(entry.file_name());
        match entry.file_type() {
            Ok(kind) if kind.is_symlink() => links::replaces_nothing(dir, &name),
            Ok(kind) if kind.is_dir() => name.iter().count() < MAX_DEPTH && !holds_data(dir, &name),
            _ => {
                name == Path::new(".gitconfig")
                    && untrusted::text(&entry.path()) == Some(git_config())
            }
        }
    };
    match fs::read_dir(dir.join("home").join(below)) {
        Ok(mut entries) => !entries.all(|entry| entry.is_ok_and(is_default)),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// Gives the data of the home in `from` to the one in `to`. If that has data of its own, it becomes
/// a further home, whose directory is returned.
pub fn move_data(from: &Path, to: &Path) -> io::Result<Option<PathBuf>> {
    from.join("home").symlink_metadata()?;
    [from, to].into_iter().for_each(links::take_back);
    let replaced = has_data(to).then(|| back_up(to)).transpose()?;
    remove(&to.join("home"))?;
    fs::rename(from.join("home"), to.join("home"))?;
    remove(&to.join(MOVED))?;
    remove(from).map(|()| replaced)
}

fn back_up(dir: &Path) -> io::Result<PathBuf> {
    let mut names = (1u64..).map(|number| dir.with_added_extension(format!("replaced-{number}")));
    let aside = names.find(|name| !name.exists()).ok_or(io::ErrorKind::AlreadyExists)?;
    fs::create_dir(&aside)?;
    let home = aside.join("home");
    fs::rename(dir.join("home"), &home).map(|()| home)
}
