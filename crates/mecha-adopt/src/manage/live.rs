//! What a gateway serves now: what it read, and each change that `allow` or `revoke` has sent since.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use mecha_config::{ConfigFile, Definition, Dialect, Loader, Snapshot};
use mecha_state::lock;

use super::store::repin_command;
use super::{Notice, Paths, changed, sandbox_table};
use crate::AdoptError;
use crate::disk::served;

/// One gateway's command line and config files.
pub struct Live {
    loader: Loader,
    here: PathBuf,
    entry: Option<Entry>,
    state: Mutex<State>,
}

/// The client's entry that a gateway serves.
struct Entry {
    origin: PathBuf,
    name: String,
    paths: Paths,
}

#[derive(Default)]
struct State {
    /// The command line with the changes, once there are any.
    words: Option<Vec<String>>,
    /// The config files as they were read.
    read: Vec<Snapshot>,
    /// The same with the changes, once there are any.
    edited: Option<Vec<Snapshot>>,
    changes: u64,
}

/// What a gateway's servers are loaded from.
pub enum Source<'a> {
    /// This command line, in place of its own.
    Words(&'a [String]),
    /// These `mecha.toml` files, under its own flags.
    Files(Vec<Snapshot>),
}

/// Loads servers as a gateway does at its start.
type Load<'a> = &'a dyn Fn(Source<'_>) -> Result<ConfigFile, String>;

impl Live {
    /// For this process, which serves `servers` in `here`. If those are a client's entry, its
    /// relative paths start at `entry_base`.
    pub fn new(servers: &ConfigFile, here: &Path, entry_base: Option<PathBuf>) -> Self {
        let loader = Loader::from_env().dialect(Dialect::Mecha);
        let entry = entry_base.zip(identity(servers)).map(|(base, (origin, name))| {
            let paths = Paths { base, home: std::env::home_dir(), is_portable: false };
            Entry { origin, name, paths }
        });
        Self { loader, here: here.to_owned(), entry, state: Mutex::default() }
    }

    /// Replaces this process with one that has its entry's flags, if `servers` are a client's entry
    /// and the client has yet to read a change that `allow` or `revoke` made to it.
    pub fn take_missed_changes(servers: &ConfigFile, here: &Path) -> Result<(), AdoptError> {
        let Some((origin, name)) = identity(servers) else { return Ok(()) };
        let current = changed::command_line(&Loader::from_env(), here, (&origin, &name), &own())?;
        let Some(words) = current else { return Ok(()) };
        let failed = |error| AdoptError::Unmanaged(format!("cannot start again: {error}"));
        let mut again = Command::new(std::env::current_exe().map_err(failed)?);
        // The first word may name a link in a grant, which the sandbox then protects.
        Err(failed(again.arg0(&words[0]).args(&words[1..]).exec()))
    }

    /// Starts again from these files, and lets their servers be found from any directory.
    pub fn has_read(&self, mut files: Vec<Snapshot>) {
        if let Some(state) = mecha_config::dirs(&self.loader).state {
            let entry = self.entry.iter().map(|entry| &*entry.origin);
            for origin in files.iter().map(Snapshot::origin).chain(entry) {
                served::remember(&state, origin);
            }
        }
        // A client's file has no grants to change, and may be large.
        files.retain(|file| file.origin().extension().is_none_or(|kind| kind != "json"));
        let mut state = self.state();
        (state.read, state.edited) = (files, None);
    }

    /// Its command line, if that was changed. A reload must not bring back what was revoked.
    pub fn words(&self) -> Option<Vec<String>> {
        self.state().words.clone()
    }

    /// How many changes it has taken. A reload that began before one would undo it.
    pub fn changes(&self) -> u64 {
        self.state().changes
    }

    /// Its servers after the change, if that is to one of them.
    pub fn apply(&self, notice: &Notice, load: Load<'_>) -> Result<Option<ConfigFile>, String> {
        let mut state = self.state();
        let after = match &self.entry {
            Some(entry) if notice.is_for_entry(&entry.origin, &entry.name, &self.here) => {
                Some(self.change_entry(&mut state, entry, notice, load)?)
            }
            _ if notice.is_for_table => self.change_file(&mut state, notice, load)?,
            _ => None,
        };
        state.changes += u64::from(after.is_some());
        Ok(after)
    }

    fn change_entry(
        &self,
        state: &mut State,
        entry: &Entry,
        notice: &Notice,
        load: Load<'_>,
    ) -> Result<ConfigFile, String> {
        let load = |words: &[String]| {
            let servers = load(Source::Words(words))?;
            // Its relative paths would mean others.
            let is_same = identity(&servers).is_some_and(|(origin, _)| origin == entry.origin);
            is_same.then_some(servers).ok_or_else(|| "its project has changed".to_owned())
        };
        let old: Vec<String> = state.words.clone().unwrap_or_else(own);
        let new = notice.apply_to_words(&old, &entry.paths)?;
        let mut after = match load(&new) {
            Err(why) if notice.revokes() => {
                tracing::warn!("server {:?} is closed after a revocation: {why}", entry.name);
                ConfigFile::default()
            }
            after => after?,
        };
        for (old, new) in pairs(&load(&old).unwrap_or_default(), &mut after) {
            if let Err(error) = repin_command(&self.loader, &self.here, old, new) {
                tracing::warn!("server {:?} will differ from its pin: {error}", entry.name);
            }
        }
        state.words = Some(new);
        Ok(after)
    }

    fn change_file(
        &self,
        state: &mut State,
        notice: &Notice,
        load: Load<'_>,
    ) -> Result<Option<ConfigFile>, String> {
        let Some(at) = state.read.iter().position(|file| file.origin() == notice.origin) else {
            return Ok(None);
        };
        let before = load(Source::Files(state.read.clone()))?;
        let mut servers = before.entries.iter().flat_map(|it| &it.definition).map(|it| &it.server);
        if !servers.any(|it| it.name == notice.name && it.origin.as_ref() == Some(&notice.origin)) {
            return Ok(None);
        }
        let mut files = state.edited.as_ref().unwrap_or(&state.read).clone();
        let edited = sandbox_table::edit(&self.loader, &files[at], &notice.name, &notice.change);
        files[at] = edited.map_err(|error| error.to_string())?.file;
        let mut after = load(Source::Files(files.clone()))?;
        for (old, new) in pairs(&before, &mut after) {
            new.set_pin(mecha_pins::regranted(old, new));
        }
        state.edited = Some(files);
        Ok(Some(after))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

fn own() -> Vec<String> {
    std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// The `--origin` and the `--entry` of a command.
fn identity(servers: &ConfigFile) -> Option<(PathBuf, String)> {
    let server = &servers.entries.first()?.definition.as_ref().ok()?.server;
    Some((mecha_config::origin(server.origin.as_ref()?).ok()?, server.name.clone()))
}

fn pairs<'a>(
    before: &'a ConfigFile,
    after: &'a mut ConfigFile,
) -> impl Iterator<Item = (&'a Definition, &'a mut Definition)> {
    let entries = before.entries.iter().zip(&mut after.entries);
    entries.filter_map(|(old, new)| old.definition.as_ref().ok().zip(new.definition.as_mut().ok()))
}
