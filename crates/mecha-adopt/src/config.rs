//! One client's config file, and finding the user's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mecha_config::{
    ClientFile, ConfigError, Definition, Dialect, Loader, Outline, RawCommand, RawEntry, RawServer,
    Snapshot,
};

use crate::disk::Backups;
use crate::layers::{self, Layers};
use crate::text::Document;
use crate::{AdoptError, Launcher, Paths, Proposal, Skip, project, status};

const SPLIT: &str = "Codex takes its `command` from one of its files and its `args` from another\n \
    help: write both keys in each file, and protect it";

/// A client's config file, as it was when it was read.
pub struct Config {
    pub(crate) loader: Loader,
    pub(crate) snapshot: Snapshot,
    /// The file as it was named.
    pub(crate) opened: PathBuf,
    pub(crate) outline: Outline,
    pub(crate) here: PathBuf,
    /// The project that it belongs to, unless it is the user's own.
    pub(crate) project: Option<PathBuf>,
    /// The entries whose command line is spread over this file and another.
    split: BTreeSet<String>,
}

impl Config {
    /// Reads a file, for a user who works in `here`.
    pub fn read(loader: &Loader, path: &Path, here: &Path) -> Result<Self, AdoptError> {
        let snapshot = loader.read(path)?;
        let mut outline = Outline::of(loader, &snapshot)?;
        let is_this = |other: &Path| other.canonicalize().ok() == path.canonicalize().ok();
        let (listed, others): (Vec<_>, Vec<_>) =
            ClientFile::find(loader, here).into_iter().partition(|file| is_this(&file.path));
        let layers = Layers::read(loader, &outline, &others);
        for entry in &mut outline.entries {
            entry.enabled |= layers.enable(entry);
        }
        let split = layers.split(&outline, listed.iter().any(layers::is_base));
        let project = match listed.into_iter().next() {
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
        Ok(Self {
            loader: loader.clone(),
            snapshot,
            opened: path.to_owned(),
            outline,
            here: here.to_owned(),
            project,
            split,
        })
    }

    /// The files that were rewritten and not yet put back, wherever they are.
    pub fn rewritten(state: &Path) -> Vec<(PathBuf, Dialect)> {
        let files = Backups::files(state).into_iter().filter(|(file, _)| file.exists());
        let files = files.filter_map(|(file, dialect)| Some((file, dialect.parse().ok()?)));
        // `allow` keeps backups of `mecha.toml` too.
        files.filter(|(_, dialect)| *dialect != Dialect::Mecha).collect()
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

    /// Whether it came with a plugin or an extension, whose next version replaces it.
    pub fn is_plugin(&self) -> bool {
        self.outline.plugin.is_some()
    }

    /// An error for each place in it that holds servers and is not read.
    pub fn misplaced(&self) -> &[ConfigError] {
        &self.outline.misplaced
    }

    /// Each entry with its name, and why it would be skipped unless it is to be rewritten.
    pub fn statuses(&self) -> impl Iterator<Item = (String, &RawEntry, Option<Skip>)> {
        self.outline.entries.iter().map(|it| (label(it), it, self.unconfined(it).err()))
    }

    /// Where the client starts an entry wherever the user works, unless the entry has a `cwd`.
    pub fn fixed_start(&self, entry: &RawEntry) -> Option<PathBuf> {
        // A file that the client found above the project does not move the working directory.
        let is_above = |root: &&PathBuf| {
            self.dialect().reads_parents()
                && self.here.parent().is_some_and(|parent| parent.starts_with(root))
                && !root.join(".git").exists()
        };
        let project = entry.project.as_ref().or(self.project.as_ref().filter(|it| !is_above(it)));
        let desktop = (self.dialect() == Dialect::ClaudeDesktop).then_some(Path::new("/"));
        project.map(PathBuf::as_path).or(desktop).or(entry.start_directory()).map(Path::to_owned)
    }

    /// Where the client starts an entry for a user who works where this one does.
    pub(crate) fn start(&self, entry: &RawEntry) -> PathBuf {
        let base = self.fixed_start(entry).unwrap_or_else(|| self.here.clone());
        let cwd = match &entry.server {
            Ok(RawServer::Local(RawCommand { cwd: Some(cwd), .. })) => entry.expand(cwd).ok(),
            _ => None,
        };
        let paths =
            Paths { base, home: self.loader.home().map(Path::to_owned), is_portable: false };
        let start = paths.read(cwd.unwrap_or_default());
        start.canonicalize().unwrap_or(start)
    }

    /// Each entry's name, and its rewrite or the reason to skip it.
    pub fn propose(&self, launcher: &Launcher) -> Vec<(String, Result<Proposal, Skip>)> {
        let document = Document::parse(self.snapshot.config());
        let propose = |entry: &RawEntry| {
            let command = self.unconfined(entry)?;
            if self.split.contains(&entry.name) {
                return Err(Skip::Unprotected(SPLIT.to_owned()));
            }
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
            Some(root) => project::unconfined(self, entry, root),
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
    if file.ends_with(".github/mcp.json") {
        return directory.parent();
    }
    is(file, &[".mcp.json", "opencode.json", "opencode.jsonc"]).then_some(directory)
}
