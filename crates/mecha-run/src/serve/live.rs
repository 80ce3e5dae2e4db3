//! What a gateway serves now: what it read, and each change that `allow` or `revoke` has sent since.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mecha::config::{Dialect, Loader, Snapshot};
use mecha_adopt::{Notice, Paths, remember_served};

use crate::args::ServeFlags;
use crate::failure::Failure;
use crate::target::{Target, state_dir};
use crate::{manage, named};

pub(super) struct Live {
    here: PathBuf,
    /// The `--origin` and the `--entry`, if it serves one.
    entry: Option<(PathBuf, String)>,
    state: Mutex<State>,
}

struct State {
    flags: Arc<ServeFlags>,
    /// The command line that says `flags`.
    words: Vec<String>,
    /// The config files as they were read.
    read: Vec<Snapshot>,
    /// The same with the changes, once there are any.
    edited: Option<Vec<Snapshot>>,
    /// How many changes there have been.
    version: u64,
}

impl Live {
    pub(super) fn new(flags: Arc<ServeFlags>, target: &Target) -> Self {
        let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let entry = entry_of(target).filter(|_| flags.target.entry.is_given());
        let state = Mutex::new(State { flags, words, read: Vec::new(), edited: None, version: 0 });
        let live = Self { here: target.here.clone(), entry, state };
        live.has_read(target);
        live
    }

    /// The flags with the changes, so that a reload does not bring back what was revoked.
    pub(super) fn flags(&self) -> Arc<ServeFlags> {
        self.state().flags.clone()
    }

    /// Starts again from the files of `target`, and lets `allow` find them from any directory.
    pub(super) fn has_read(&self, target: &Target) {
        let files = || target.sources.iter().map(|source| &source.snapshot);
        if let Ok(state) = state_dir(&Loader::from_env()) {
            for origin in files().map(Snapshot::origin).chain(self.entry.iter().map(|it| &*it.0)) {
                remember_served(&state, origin);
            }
        }
        // A client's file has no grants to change, and may be large.
        let is_json = |file: &Snapshot| file.origin().extension().is_some_and(|it| it == "json");
        let mut state = self.state();
        (state.read, state.edited) = (files().filter(|it| !is_json(it)).cloned().collect(), None);
    }

    /// The target after the change, if that is to one of its servers.
    pub(super) fn apply(&self, notice: &Notice) -> Result<Option<Target>, Failure> {
        let after = match notice.is_for_entry {
            true => self.change_entry(notice)?,
            false => self.change_file(notice)?,
        };
        self.state().version += u64::from(after.is_some());
        Ok(after)
    }

    /// Changes with each change, which a reload that began earlier would undo.
    pub(super) fn version(&self) -> u64 {
        self.state().version
    }

    fn change_entry(&self, notice: &Notice) -> Result<Option<Target>, Failure> {
        let meant = Some((notice.origin.clone(), notice.name.clone()));
        if self.entry != meant || !notice.holds_in(&self.here) {
            return Ok(None);
        }
        let mut state = self.state();
        let resolve = |flags: &ServeFlags| {
            let target = Target::resolve_in(&flags.target, None, self.here.clone())?;
            // Its relative paths would mean others.
            (entry_of(&target) == meant)
                .then_some(target)
                .ok_or_else(|| Failure::other("its project has changed"))
        };
        let before = resolve(&state.flags)?;
        let base = state.flags.target.entry.base(&self.here)?;
        let paths = Paths { base, home: std::env::home_dir(), is_portable: false };
        let words = notice.apply_to_words(&state.words, &paths).map_err(Failure::other)?;
        let flags = named::serve_flags(&words)?;
        let mut after = resolve(&flags)?;
        manage::repin(&before, &mut after)?;
        (state.flags, state.words) = (Arc::new(flags), words);
        Ok(Some(after))
    }

    fn change_file(&self, notice: &Notice) -> Result<Option<Target>, Failure> {
        let mut state = self.state();
        let Some(at) = state.read.iter().position(|file| file.origin() == notice.origin) else {
            return Ok(None);
        };
        let ServeFlags { target: flags, only, .. } = &*state.flags;
        let resolve = |files| {
            Target::of_files(flags, only.as_deref(), files, Dialect::Mecha, self.here.clone())
        };
        let before = resolve(state.read.clone())?;
        let mut servers = before.definitions().map(|definition| &definition.server);
        if !servers.any(|it| it.name == notice.name && it.origin.as_ref() == Some(&notice.origin)) {
            return Ok(None);
        }
        let mut edited = state.edited.as_ref().unwrap_or(&state.read).clone();
        edited[at] = notice.apply_to_file(&before.loader, &edited[at])?;
        let mut after = resolve(edited.clone())?;
        manage::repin(&before, &mut after)?;
        state.edited = Some(edited);
        Ok(Some(after))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn entry_of(target: &Target) -> Option<(PathBuf, String)> {
    let server = &target.definitions().next()?.server;
    Some((mecha_config::origin(server.origin.as_ref()?).ok()?, server.name.clone()))
}
