//! Starting a server by its name, as its client would.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use mecha::trust;
use mecha_config::{Dialect, Loader, RawEntry, RawServer, Snapshot};

use super::{Protection, Server};
use crate::disk::Backups;
use crate::text::Document;
use crate::{AdoptError, Config, status};

/// How a client starts an entry that goes through `mecha-run`. It has no `Debug`: it holds secrets.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// `mecha-run` and its arguments, with the client's variables expanded.
    pub words: Vec<String>,
    /// The variables that the client sets.
    pub env: Vec<(String, String)>,
    /// Where it starts.
    pub directory: PathBuf,
}

/// What a server is started from.
pub enum Start {
    /// Its entry's own command line.
    Entry(Launch),
    /// This file, as under `--config`, in this directory.
    File(Snapshot, PathBuf),
}

/// Set once a process has the variables of the entry that it works on.
const HAS_ENTRY_ENV: &str = "MECHA_HAS_ENTRY_ENV";

impl Launch {
    /// Replaces this process with one that has the same arguments and the entry's variables, unless
    /// it has those. `--env NAME` and much of `mecha-run` itself read them.
    pub fn take_variables(&self) -> Result<(), AdoptError> {
        if self.env.is_empty() || std::env::var_os(HAS_ENTRY_ENV).is_some() {
            return Ok(());
        }
        let failed =
            |error| AdoptError::Unmanaged(format!("cannot set the entry's variables: {error}"));
        let mut again = Command::new(std::env::current_exe().map_err(failed)?);
        again.args(std::env::args_os().skip(1)).envs(self.env.iter().cloned());
        Err(failed(again.env(HAS_ENTRY_ENV, "1").exec()))
    }

    pub(super) fn of(
        config: &Config,
        entry: &RawEntry,
        words: &[String],
    ) -> Result<Self, AdoptError> {
        Ok(Self {
            words: words.iter().map(|word| entry.expand(word)).collect::<Result<_, _>>()?,
            env: entry.variables()?,
            directory: config.start(entry),
        })
    }
}

impl Server {
    /// What to start it from, for a user who works in `here`.
    ///
    /// A project's file may be a stranger's. So unless the user has `consented`, it must be a
    /// trusted `mecha.toml`, or have an entry that this user's `protect` wrote.
    pub fn start(
        &self,
        loader: &Loader,
        here: &Path,
        consented: bool,
    ) -> Result<Start, AdoptError> {
        let config = self.config(loader, here)?;
        if self.dialect == Dialect::Mecha {
            let file = match self.project.is_some() && !consented {
                true => trust::read(loader, &self.file)?,
                false => config.snapshot,
            };
            let elsewhere = self.project.as_deref().filter(|project| !here.starts_with(project));
            return Ok(Start::File(file, elsewhere.unwrap_or(here).to_owned()));
        }
        let entry = self.entry(&config)?;
        if config.is_project() && !consented && !is_own_rewrite(&config, entry) {
            return Err(AdoptError::Unmanaged(format!(
                "server {:?} came with a project, which chose what it runs and is granted\n \
                 help: read `mecha-run explain` for it, and then add `--origin {}`",
                self.name,
                self.file.display()
            )));
        }
        match &entry.server {
            Ok(RawServer::Local(local)) if status::is_launcher(&local.command) => {
                // Such an entry's variables could act on `mecha-run`, outside the sandbox.
                if let Some(why) = self.protection.reason().filter(|_| config.is_project()) {
                    let (name, state) = (&self.name, self.protection.name());
                    return Err(AdoptError::Unmanaged(format!(
                        "server {name:?} is {state}: {why}"
                    )));
                }
                let words =
                    Vec::from_iter([&local.command].into_iter().chain(&local.args).cloned());
                Launch::of(&config, entry, &words).map(Start::Entry)
            }
            _ => {
                let directory = config.fixed_start(entry).unwrap_or_else(|| here.to_owned());
                Ok(Start::File(config.snapshot, directory))
            }
        }
    }

    pub(super) fn config(&self, loader: &Loader, here: &Path) -> Result<Config, AdoptError> {
        let loader = loader.clone().dialect(self.dialect).working_directory(here);
        Config::read(&loader, &self.opened, here)
    }

    pub(super) fn entry<'a>(&self, config: &'a Config) -> Result<&'a RawEntry, AdoptError> {
        let entry = config.outline.entries.iter().find(|entry| entry.key_path == self.keys);
        entry.ok_or_else(|| AdoptError::changed(&self.file))
    }

    /// The error for a server whose grants are not in its entry.
    pub(super) fn unmanaged(&self) -> AdoptError {
        let why = match &self.protection {
            Protection::Remote => "it is remote, so there is no process to confine".to_owned(),
            Protection::Protected => "its entry starts the servers of another file\n \
                help: name one of those; `mecha-run list` shows them"
                .to_owned(),
            Protection::Unprotected(why) | Protection::Broken(why) => why.clone(),
            Protection::Disabled => "it is disabled; enable it, and protect it".to_owned(),
        };
        AdoptError::Unmanaged(format!(
            "server {:?} of {} has no grants: {why}",
            self.name,
            self.place()
        ))
    }
}

/// Whether the backups lead from the file as it is to one where the entry was not yet rewritten.
fn is_own_rewrite(config: &Config, entry: &RawEntry) -> bool {
    let is_rewritten = |bytes: &[u8]| {
        Some(status::added(&Document::parse(bytes)?.line(&entry.key_path)?.words()).is_some())
    };
    let (now, state) = (config.snapshot.config(), mecha_config::dirs(&config.loader).state);
    let earlier = state.and_then(|state| Backups::of(config.path(), &state).before(now));
    is_rewritten(now) == Some(true) && earlier.and_then(|it| is_rewritten(&it)) == Some(false)
}
