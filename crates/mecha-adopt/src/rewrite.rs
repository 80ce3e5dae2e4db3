//! Writing proposals into a file, and taking them out again.

use std::path::{Path, PathBuf};

use mecha_config::RawEntry;
use mecha_state::AtomicFile;

use crate::config::label;
use crate::disk::{Backups, replace};
use crate::text::{Document, Line};
use crate::{AdoptError, Config, Proposal, status};

/// How often a file is read again because its client saved it in between.
const MAX_ATTEMPTS: usize = 3;

/// What undoing did, or would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Undo {
    /// The entries that start without `mecha-run` again.
    pub servers: Vec<String>,
    /// The change to them, without their arguments.
    pub diff: String,
    /// The file has its original bytes. Otherwise it was edited since, and those edits stay.
    pub is_exact: bool,
}

impl Config {
    /// Rewrites the entries of `proposals`, and gives the path of the backup under `state`.
    ///
    /// What the client has saved since the file was read is kept, unless it changes those entries.
    pub fn protect(&self, proposals: &[Proposal], state: &Path) -> Result<PathBuf, AdoptError> {
        let _lock = Backups::lock(state)?;
        let backups = Backups::of(self.path(), state);
        self.retrying(|now| {
            let after = now.wrapped(proposals)?;
            let before = now.snapshot.config();
            let backup = backups.save(self.dialect().id().to_owned(), before, &after)?;
            replace(self.path(), before, &after).inspect_err(|_| backups.discard(&backup))?;
            Ok(backup.path)
        })
    }

    /// Takes out every rewrite, with a backup under `state` or without one.
    pub fn undo(&self, state: &Path) -> Result<Undo, AdoptError> {
        // An undo must work where `state` cannot be written, or the lock is never released.
        let _lock = Backups::lock(state).ok();
        let backups = Backups::of(self.path(), state);
        self.retrying(|now| {
            let (undo, original) = now.unwrapped(&backups)?;
            if !undo.servers.is_empty() {
                replace(self.path(), now.snapshot.config(), &original)?;
            }
            if undo.is_exact || (undo.servers.is_empty() && backups.are_left_over(&original)) {
                backups.remove();
            }
            Ok(undo)
        })
    }

    /// Removes the copy of the file that a rewrite or an undo leaves beside it if it is killed.
    pub fn remove_stale_files(&self) {
        if let Ok(real) = self.path().canonicalize() {
            AtomicFile::sweep_beside(&real);
        }
    }

    /// What [`undo`](Self::undo) would do.
    pub fn preview_undo(&self, state: &Path) -> Result<Undo, AdoptError> {
        Ok(self.unwrapped(&Backups::of(self.path(), state))?.0)
    }

    fn retrying<T>(
        &self,
        attempt: impl Fn(&Self) -> Result<T, AdoptError>,
    ) -> Result<T, AdoptError> {
        let loader = self.loader.clone().dialect(self.dialect());
        for _ in 0..MAX_ATTEMPTS {
            match attempt(&Self::read(&loader, self.path(), &self.here)?) {
                Err(AdoptError::Changed(_)) => {}
                done => return done,
            }
        }
        Err(AdoptError::changed(self.path()))
    }

    fn wrapped(&self, proposals: &[Proposal]) -> Result<Vec<u8>, AdoptError> {
        let document =
            Document::parse(self.snapshot.config()).ok_or_else(|| self.not_editable())?;
        let mut edits = Vec::new();
        for proposal in proposals {
            let entry = self.outline.entries.iter().find(|entry| proposal.is_for(entry));
            let line = entry.and_then(|entry| document.line(&entry.key_path));
            let line = line.ok_or_else(|| AdoptError::changed(self.path()))?;
            edits.extend(line.wrap(&proposal.launcher, &proposal.flags()));
            edits.extend(line.add_env_vars(&proposal.env_vars));
        }
        // Read back before anything is written.
        let after = document.edited(edits).ok_or_else(|| self.not_editable())?;
        let check = Document::parse(&after).ok_or_else(|| self.not_editable())?;
        let holds = |proposal: &Proposal| {
            check.line(&proposal.keys).is_some_and(|line| line.words() == proposal.words())
        };
        proposals.iter().all(holds).then_some(after).ok_or_else(|| self.not_editable())
    }

    fn unwrapped(&self, backups: &Backups<'_>) -> Result<(Undo, Vec<u8>), AdoptError> {
        let now = self.snapshot.config();
        let document = Document::parse(now).ok_or_else(|| self.not_editable())?;
        let mut undo = Undo::default();
        for (entry, line, count) in self.rewrites(&document) {
            let words = line.words();
            undo.servers.push(label(entry));
            undo.diff += &line.diff(&label(entry), (&words, count + 1), (&words[count..], 1));
        }
        // A backup can itself hold rewrites, if the file was edited between two of them.
        let earlier = backups.before(now);
        let document = earlier.as_deref().and_then(Document::parse).unwrap_or(document);
        let mut edits = Vec::new();
        for (entry, line, count) in self.rewrites(&document) {
            let unwrapped = line.unwrap(count, !had_list(backups, &entry.key_path));
            edits.extend(unwrapped.ok_or_else(|| self.not_editable())?);
        }
        undo.is_exact = earlier.is_some() && edits.is_empty();
        let original = document.edited(edits).filter(|bytes| Document::parse(bytes).is_some());
        Ok((undo, original.ok_or_else(|| self.not_editable())?))
    }

    /// Each rewritten entry, and how many of its words were added.
    fn rewrites<'a>(
        &'a self,
        document: &'a Document,
    ) -> impl Iterator<Item = (&'a RawEntry, Line<'a>, usize)> {
        self.outline.entries.iter().filter_map(|entry| {
            let line = document.line(&entry.key_path)?;
            let count = status::added(&line.words())?;
            Some((entry, line, count))
        })
    }

    pub(crate) fn not_editable(&self) -> AdoptError {
        AdoptError::not_editable(self.path())
    }
}

/// Whether the entry had `args` before it was rewritten, as far as the backups tell.
fn had_list(backups: &Backups<'_>, keys: &[String]) -> bool {
    let in_backup = |bytes: Vec<u8>| {
        let document = Document::parse(&bytes)?;
        let line = document.line(keys)?;
        status::added(&line.words()).is_none().then(|| line.has_list())
    };
    backups.contents().find_map(in_backup).unwrap_or(false)
}
