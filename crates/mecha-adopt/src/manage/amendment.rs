//! A change to a server's entry in its file: working out the new text.

use std::path::Path;

use mecha_config::{Dialect, Loader, RawEntry, Snapshot};

use super::change::Outcome;
use super::gateways::Notice;
use super::{Change, Flag, Launch, Paths, Server, sandbox_table};
use crate::text::Document;
use crate::{AdoptError, Config};

/// What a [`Change`] would do to a server's file. Nothing is written until it is
/// [stored](Self::store).
#[non_exhaustive]
pub struct Amendment {
    /// The flags that the server gets, as they will be written.
    pub added: Vec<Flag>,
    /// The flags that it loses, as they are written.
    pub removed: Vec<Flag>,
    /// Those that it has already, or for a revocation, that it does not have.
    pub idle: Vec<Flag>,
    /// Those that stay, because they are the defaults of all servers in `mecha.toml`.
    pub defaults: Vec<Flag>,
    /// The file now, and after the change.
    pub(super) files: [Snapshot; 2],
    /// How the client starts the server now, and after the change, if that can be known here.
    pub launches: Option<[Launch; 2]>,
    /// The policy flags of an entry of a client's file, now and after the change.
    pub(super) entry_flags: Option<[Vec<Flag>; 2]>,
    /// What to tell the gateways that are running.
    pub(super) notice: Notice,
    pub(super) config: Config,
    pub(super) server: Server,
}

impl Server {
    /// Works out `change`, for a user who works in `here`.
    pub fn amend(
        &self,
        loader: &Loader,
        here: &Path,
        change: Change,
    ) -> Result<Amendment, AdoptError> {
        let config = self.config(loader, here)?;
        let before = config.snapshot.clone();
        let mut amendment = Amendment {
            added: Vec::new(),
            removed: Vec::new(),
            idle: Vec::new(),
            defaults: Vec::new(),
            files: [before.clone(), before],
            launches: None,
            entry_flags: None,
            notice: Notice::new(self, change),
            config,
            server: self.clone(),
        };
        match self.dialect {
            Dialect::Mecha => amendment.edit_table()?,
            _ => amendment.edit_entry()?,
        }
        Ok(amendment)
    }
}

impl Amendment {
    /// Whether the file stays as it is.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Says that the server which this process runs has the change already, and needs no restart.
    pub fn mark_in_force_here(&mut self) {
        self.notice.in_force_at = Some(std::process::id());
    }

    fn edit_table(&mut self) -> Result<(), AdoptError> {
        let Config { loader, snapshot, .. } = &self.config;
        let edited = sandbox_table::edit(loader, snapshot, &self.server.name, &self.notice.change)?;
        (self.added, self.removed) = (edited.added, edited.removed);
        (self.idle, self.defaults, self.files[1]) = (edited.idle, edited.defaults, edited.file);
        Ok(())
    }

    fn edit_entry(&mut self) -> Result<(), AdoptError> {
        let (config, server) = (&self.config, &self.server);
        let entry = server.entry(config)?;
        let mut document =
            Document::parse(config.snapshot.config()).ok_or_else(|| config.not_editable())?;
        let line = document.line(&entry.key_path).ok_or_else(|| server.unmanaged())?;
        let mut words = Vec::from_iter(line.words().into_iter().map(str::to_owned));
        let flags = Flag::all_in(&line.words()).ok_or_else(|| server.unmanaged())?;
        let expanded = |flag: &Flag| {
            let value =
                flag.value.as_ref().map(|it| entry.expand(it).unwrap_or_else(|_| it.clone()));
            Flag { value, ..flag.clone() }
        };
        let present = Vec::from_iter(flags.iter().map(|(flag, _)| (flag.clone(), expanded(flag))));
        let outcome = self.notice.change.outcome(&present, &paths(config, entry, &present));
        let Outcome { removed, added, idle } = outcome;
        let is_literal = |word: &String| entry.expand(word).ok().as_ref() == Some(word);
        if let Some((flag, _)) = added.iter().find(|(it, _)| !it.value.iter().all(is_literal)) {
            let why = format!("{} would take `{flag}` for a variable", server.dialect);
            return Err(AdoptError::Unmanaged(why));
        }

        // One word at a time, so that a comment between two of them stays.
        let before = Launch::of(config, entry, &words);
        for at in removed.iter().rev().flat_map(|place| flags[*place].1.clone().rev()) {
            let edit = document.line(&entry.key_path).and_then(|line| line.remove(at));
            document =
                edit.and_then(|it| document.with(vec![it])).ok_or_else(|| config.not_editable())?;
            words.remove(at);
        }
        for (flag, _) in &added {
            let at = words.iter().position(|word| word == "--").unwrap_or_default();
            let edit = document.line(&entry.key_path).and_then(|it| it.insert(at, &flag.words()));
            document =
                edit.and_then(|it| document.with(vec![it])).ok_or_else(|| config.not_editable())?;
            words.splice(at..at, flag.words());
        }
        if document.line(&entry.key_path).is_none_or(|line| line.words() != words) {
            return Err(config.not_editable());
        }

        self.notice.aim(config, entry, &present, &removed);
        self.launches = before.ok().zip(Launch::of(config, entry, &words).ok()).map(Into::into);
        self.entry_flags = Some([flags.clone(), Flag::of_process(&words)].map(|flags| {
            flags.into_iter().map(|(flag, _)| flag).filter(Flag::is_policy).collect()
        }));
        self.files[1] = config.snapshot.with_config(document.bytes());
        self.added = added.into_iter().map(|(flag, _)| flag).collect();
        self.removed = removed.into_iter().map(|place| flags[place].0.clone()).collect();
        self.idle = idle;
        Ok(())
    }
}

/// An entry with a relative `--origin` is one that a team shares, and its paths start at its project.
fn paths(config: &Config, entry: &RawEntry, flags: &[(Flag, Flag)]) -> Paths {
    let origin = flags.iter().find(|(flag, _)| flag.name == "origin");
    let is_relative =
        origin.and_then(|(_, it)| it.value.as_ref()).is_some_and(|it| !it.starts_with('/'));
    let project = config.project.clone().filter(|_| is_relative);
    Paths {
        is_portable: project.is_some(),
        base: project.unwrap_or_else(|| config.start(entry)),
        home: config.loader.home().map(Path::to_owned),
    }
}
