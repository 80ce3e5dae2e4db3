//! `mecha-run trust`. A project's `mecha.toml` runs programs and grants them access, so it is not
//! even parsed until the user has accepted its present content.

mod record;
mod summary;

use std::path::{Path, PathBuf};

use mecha::config::{Loader, Lock};
use mecha_config::Snapshot;

use self::record::Record;
use crate::failure::{Code, Failure};
use crate::{output, target};

const FILE_NAME: &str = "mecha.toml";

pub(crate) async fn run(revoke: bool) -> Result<Code, Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let path = nearest(&loader, &here).ok_or_else(|| {
        Failure::usage(format!("there is no project's {FILE_NAME} in or above {}", here.display()))
    })?;
    if revoke {
        Record::remove(&loader, &path)?;
        output::message("note", &format!("{} is not trusted now", path.display()));
        return Ok(Code::Success);
    }
    let snapshot = loader.read(&path)?;
    output::result(summary::of(&snapshot, &loader.parse(&snapshot)?)).await?;
    Record::of(&snapshot).save(&loader, snapshot.origin())?;
    output::message("note", &format!("{} is trusted until it or its lock changes", path.display()));
    Ok(Code::Success)
}

/// The nearest project file at or above `here`. The user's own file is none.
pub(crate) fn nearest(loader: &Loader, here: &Path) -> Option<PathBuf> {
    let users = loader.user_file().and_then(|file| file.parent()?.canonicalize().ok());
    let directory = here.ancestors().find(|dir| dir.join(FILE_NAME).is_file())?;
    (users.as_deref() != Some(directory)).then(|| directory.join(FILE_NAME))
}

/// The content of a project's file, if exactly that was accepted; else why not, and what to do.
pub(crate) fn accepted(loader: &Loader, path: &Path) -> Result<Snapshot, String> {
    let refusal = |why: &str| {
        format!(
            "{} {why}, so it is not used; read it, and then run `mecha-run trust`",
            path.display()
        )
    };
    let record = Record::load(loader, path).ok_or_else(|| refusal("is not trusted"))?;
    let snapshot = loader.read(path).map_err(|error| error.to_string())?;
    if !record.is_of_same_file(&Record::of(&snapshot)) {
        return Err(refusal("has changed since it was trusted"));
    }
    if !record.has_lock(snapshot.lock()) {
        return Err(refusal("has a changed mecha.lock"));
    }
    if record.expects(snapshot.lock()) {
        settle(loader, path, snapshot.lock());
    }
    Ok(snapshot)
}

/// Lets `pin` change the lock for the servers of `pinned`, and carries trust over that change. Trust
/// that had lapsed, by any other change to either file, stays lapsed.
pub(crate) fn carry_over(
    loader: &Loader,
    pinned: &Snapshot,
    change: impl FnOnce(&mut Lock),
) -> Result<(), Failure> {
    let project = pinned.origin().with_file_name(FILE_NAME);
    let update = loader.update_lock_announced(&pinned.lock_path(), change, |update| {
        let before = update.before.as_deref();
        Record::update(loader, &project, |record| {
            // Another file of the directory shares the lock, and its pins do not bear on this one.
            let same_config =
                pinned.origin() != project || record.is_of_same_file(&Record::of(pinned));
            let holds = same_config && record.has_lock(pinned.lock()) && record.has_lock(before);
            holds.then(|| record.with_locks(before, Some(&update.after)))
        })
    })?;
    settle(loader, &project, Some(&update.after));
    Ok(())
}

/// Once the lock that `pin` announced is there, the one before it is trusted no more.
fn settle(loader: &Loader, file: &Path, lock: Option<&[u8]>) {
    let settled = |record: Record| record.expects(lock).then(|| record.with_locks(lock, None));
    let _tried_again_at_the_next_use = Record::update(loader, file, settled);
}
