//! One client's config file, and finding the user's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mecha_config::{
    ClientFile, Definition, Dialect, Loader, Outline, RawCommand, RawEntry, Snapshot,
};

use crate::disk::Backups;
use crate::text::Document;
use crate::{AdoptError, Launcher, Proposal, Skip, project, status};

/// A client's config file, as it was when it was read.
pub struct Config {
    pub(crate) loader: Loader,
    pub(crate) snapshot: Snapshot,
    pub(crate) outline: Outline,
    pub(crate) here: PathBuf,
    /// The project that it belongs to, unless it is the user's own.
    pub(crate) project: Option<PathBuf>,
}

impl Config {
    /// Reads a file, for a user who works in `here`.
    pub fn read(loader: &Loader, path: &Path, here: &Path) -> Result<Self, AdoptError> {
        let snapshot = loader.read(path)?;
        let outline = Outline::of(loader, &snapshot)?;
        let is_this = |other: &Path| other.canonicalize().ok() == path.canonicalize().ok();
        let listed = ClientFile::find(loader, here).into_iter().find(|file| is_this(&file.path));
        let project = match listed {
            Some(file) if !file.is_project => None,
            // Use the path that the client opens, since a link on it may resolve to any name.
            listed => {
                let found = listed.map_or_else(
                    || std::path::absolute(path).unwrap_or_default(),
                    |file| file.path,
                );
                let project = project_of(&found).or(project_of(snapshot.origin()));
                project.map(|root| root.canonicalize().unwrap_or_else(|_| root.to_owned()))
            }
        };
        Ok(Self { loader: loader.clone(), snapshot, outline, here: here.to_owned(), project })
    }

    /// The files that were rewritten and not yet put back, wherever they are.
    pub fn rewritten(state: &Path) -> Vec<(PathBuf, Dialect)> {
        let files = Backups::files(state).into_iter().filter(|(file, _)| file.exists());
        files.filter_map(|(file, dialect)| Some((file, dialect.parse().ok()?))).collect()
    }

    /// The file, in its real directory.
    pub fn path(&self) -> &Path {
        self.snapshot.origin()
    }

    /// Whose format it has.
    pub fn dialect(&self) -> Dialect {
        self.outline.dialect
    }

    /// Whether it came with a project, and so may be a stranger's.
    pub fn is_project(&self) -> bool {
        self.project.is_some()
    }

    /// Each entry's name, and its rewrite or the reason to skip it.
    pub fn propose(&self, launcher: &Launcher) -> Vec<(String, Result<Proposal, Skip>)> {
        let document = Document::parse(self.snapshot.config());
        let propose = |entry: &RawEntry| {
            let command = self.unconfined(entry)?;
            let line = document.as_ref().and_then(|document| document.line(&entry.key_path));
            let unfit =
                || Skip::Unprotected("its `command` and `args` cannot be edited in place".into());
            Proposal::new(self, entry, command, &line.ok_or_else(unfit)?, launcher)
                .map_err(Skip::Unprotected)
        };
        self.outline.entries.iter().map(|entry| (label(entry), propose(entry))).collect()
    }

    /// The variables and the files of the user's that the client puts into the entry of this name.
    pub fn host_inputs_of(&self, name: &str) -> Option<String> {
        self.outline.entries.iter().find(|entry| label(entry) == name).and_then(host_inputs)
    }

    fn unconfined<'a>(&self, entry: &'a RawEntry) -> Result<&'a RawCommand, Skip> {
        match &self.project {
            Some(root) => project::unconfined(entry, self.path(), root),
            None => status::unconfined(entry),
        }
    }

    /// The entry as the client would start it, if all of its variables are known.
    pub(crate) fn definition(&self, entry: &RawEntry) -> Option<Definition> {
        let loader =
            self.loader.clone().working_directory(entry.project.as_ref().unwrap_or(&self.here));
        let entries = loader.parse(&self.snapshot).ok()?.entries;
        entries.into_iter().find(|other| other.name == entry.name)?.definition.ok()
    }
}

/// The enabled local servers that do not start through `mecha-run`, by the client's file. A file or
/// an entry that cannot be read is skipped.
pub fn unprotected(loader: &Loader, here: &Path) -> BTreeMap<PathBuf, Vec<String>> {
    let servers = |file: ClientFile| {
        let config = Config::read(&loader.clone().dialect(file.dialect), &file.path, here).ok()?;
        let is_unprotected = |entry: &&RawEntry| {
            entry.server.is_ok()
                && matches!(config.unconfined(entry), Ok(_) | Err(Skip::Unprotected(_)))
        };
        let names = Vec::from_iter(config.outline.entries.iter().filter(is_unprotected).map(label));
        (!names.is_empty()).then_some((file.path, names))
    };
    ClientFile::find(loader, here).into_iter().filter_map(servers).collect()
}

pub(crate) fn host_inputs(entry: &RawEntry) -> Option<String> {
    let files = entry.env_files.iter().map(|file| format!("the file {}", file.display()));
    let all: Vec<_> = entry.host_variables.iter().cloned().chain(files).collect();
    (!all.is_empty()).then(|| format!("it takes values of yours: {}", all.join(", ")))
}

pub(crate) fn label(entry: &RawEntry) -> String {
    match &entry.project {
        Some(project) => format!("{} (in {})", entry.name, project.display()),
        None => entry.name.clone(),
    }
}

/// The directory in which a client would find this file as a project's.
fn project_of(file: &Path) -> Option<&Path> {
    let is = |path: &Path, names: &[&str]| names.iter().any(|name| path.ends_with(name));
    let directory = file.parent()?;
    if is(directory, &[".vscode", ".cursor", ".codex", ".gemini", ".zed", ".opencode"]) {
        return directory.parent();
    }
    is(file, &[".mcp.json", "opencode.json", "opencode.jsonc"]).then_some(directory)
}
