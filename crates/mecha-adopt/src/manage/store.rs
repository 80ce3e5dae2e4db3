//! Storing a change in the file, the running gateways, the trust record and the pin.

use std::path::{Path, PathBuf};

use mecha::sandbox::Sandbox;
use mecha::trust::{self, TrustError};
use mecha_config::{Definition, Dialect, Loader, Snapshot};

use super::{Amendment, Launch, changed};
use crate::disk::{Backups, replace, served};
use crate::{AdoptError, Config, Proposal};

/// The server that an entry's command line says, as `mecha-run` reads that.
pub type Resolve = fn(&Launch) -> Result<Definition, String>;

/// What became of a change.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Stored {
    /// The file as it was, if it has changed.
    pub backup: Option<PathBuf>,
    /// How many running gateways have applied it.
    pub applied: usize,
    /// The process of each that has the server and could not, and why.
    pub refused: Vec<(i32, String)>,
    /// The process of each that did not answer, which may well have other servers.
    pub silent: Vec<i32>,
}

impl Amendment {
    /// Refuses new flags with which the server could no longer start.
    pub async fn check(&self, resolve: Resolve) -> Result<(), AdoptError> {
        let Some([before, after]) = self.definitions(resolve).filter(|_| !self.added.is_empty())
        else {
            return Ok(());
        };
        let start = self.launches.as_ref().map(|[now, _]| &now.directory);
        let start = start.or(self.server.project.as_ref()).unwrap_or(&self.config.here);
        match plan(after, start).await {
            Err(why) if plan(before, start).await.is_ok() => {
                Err(AdoptError::Unmanaged(format!("nothing was changed: {why}")))
            }
            _ => Ok(()),
        }
    }

    /// Stores it, without asking. A gateway is told even if the file stays as it is, since it may
    /// have read an earlier one.
    pub async fn store(mut self, resolve: Resolve) -> Result<Stored, AdoptError> {
        let state = mecha_config::dirs(&self.config.loader).state.ok_or(TrustError::NoStateDir)?;
        let mut stored = Stored::default();
        if !self.is_empty() {
            let (state, file) = (state.clone(), self.server.file.clone());
            // It may wait for a lock, and a gateway must go on meanwhile.
            let written = tokio::task::spawn_blocking(move || self.write(&state)).await;
            (self, stored.backup) =
                written.map_err(|error| AdoptError::unwritable(&file, error))??;
        }
        // Before the rest, so that no failure of that leaves a revoked grant in use.
        for (process, reply) in self.notice.send(&state).await {
            match reply {
                Some(Ok(has_it)) => stored.applied += usize::from(has_it),
                Some(Err(why)) => stored.refused.push((process, why)),
                None => stored.silent.push(process),
            }
        }
        // A gateway has updated its entry's pin, and knows the client's variables better.
        if !self.is_empty() && (stored.applied == 0 || self.notice.is_for_table) {
            self.record(resolve)?;
        }
        Ok(stored)
    }

    /// Keeps what the client has saved since the file was read, unless that changes this server.
    fn write(self, state: &Path) -> Result<(Self, Option<PathBuf>), AdoptError> {
        let _lock = Backups::lock(state)?;
        let Self { server, config, notice, .. } = &self;
        let now = server.amend(&config.loader, &config.here, notice.change.clone())?;
        let (path, [before, after]) = (&server.file, now.files.each_ref().map(Snapshot::config));
        if (&now.added, &now.removed, &now.launches) != (&self.added, &self.removed, &self.launches)
        {
            return Err(AdoptError::changed(path));
        }
        if let Some(flags) = &now.entry_flags {
            changed::remember(state, server, flags)
                .map_err(|error| AdoptError::unwritable(state, error))?;
        }
        let backups = Backups::of(path, state);
        let backup = backups.save(server.dialect.id().to_owned(), before, after)?;
        replace(path, before, after).inspect_err(|_| backups.discard(&backup))?;
        served::remember(state, path);
        Ok((Self { files: now.files, ..self }, Some(backup.path)))
    }

    /// The user has seen this change and no other, so only this one is trusted and pinned.
    fn record(&self, resolve: Resolve) -> Result<(), TrustError> {
        let Some([Ok(before), Ok(mut after)]) = self.definitions(resolve) else { return Ok(()) };
        let (loader, [old, new]) = (&self.config.loader, &self.files);
        if let Some([_, launch]) = &self.launches {
            return repin_command(loader, &launch.directory, &before, &mut after);
        }
        trust::accept_edit(loader, old, new)?;
        if before.pin == mecha_pins::regranted(&before, &after) {
            return Ok(());
        }
        trust::update_lock(loader, new, |lock| {
            let pins = lock.configs.entry(new.name()).or_default();
            after.pin = pins.remove(&self.server.name);
            pins.extend(
                mecha_pins::regranted(&before, &after).map(|pin| (self.server.name.clone(), pin)),
            );
        })
    }

    /// The server before and after, unless only its client can tell.
    fn definitions(&self, resolve: Resolve) -> Option<[Result<Definition, String>; 2]> {
        if self.server.dialect != Dialect::Mecha {
            return Some(self.launches.as_ref()?.each_ref().map(resolve));
        }
        let read = |file: &Snapshot| {
            let mut entries = self.config.loader.parse(file).ok()?.entries.into_iter();
            entries.find(|entry| entry.name == self.server.name)?.definition.ok()
        };
        Some([Ok(read(&self.files[0])?), Ok(read(&self.files[1])?)])
    }
}

impl Config {
    /// Gives the entries that were just protected with `proposals` the grants that the user was shown,
    /// where one has a pin from an earlier time. Its tools and its code stay pinned.
    pub fn repin(&self, proposals: &[Proposal], resolve: Resolve) -> Result<(), AdoptError> {
        for proposal in proposals {
            let entry = self.outline.entries.iter().find(|entry| entry.key_path == proposal.keys);
            let launch = entry.and_then(|entry| Launch::of(self, entry, &proposal.words()).ok());
            let Some((Ok(mut server), launch)) = launch.map(|it| (resolve(&it), it)) else {
                continue;
            };
            // This process lacks the variables that the client sets.
            let is_passed = |name: &String| {
                launch.words.windows(2).any(|it| it[0] == "--env" && it[1] == *name)
            };
            let names = launch.env.iter().map(|(name, _)| name.clone());
            server.server.env_passthrough.extend(names.filter(is_passed));
            if let Some(pin) = mecha_pins::with_own_grants(&server) {
                trust::save_command_pin(&self.loader, &server, &launch.directory, pin)?;
            }
        }
        Ok(())
    }
}

async fn plan(definition: Result<Definition, String>, start: &Path) -> Result<(), String> {
    let Definition { server, sandbox, .. } = definition?;
    if server.remote.is_some() {
        return Ok(());
    }
    Sandbox::new(sandbox).plan(&server, start).await.map(drop).map_err(|error| error.to_string())
}

/// Gives the pin of a command that starts in `here` the change of grants, and stores it.
pub(super) fn repin_command(
    loader: &Loader,
    here: &Path,
    before: &Definition,
    after: &mut Definition,
) -> Result<(), TrustError> {
    let Some(pin) =
        mecha_pins::regranted(before, after).filter(|it| after.pin.as_ref() != Some(it))
    else {
        return Ok(());
    };
    after.set_pin(Some(pin.clone()));
    trust::save_command_pin(loader, after, here, pin)
}
