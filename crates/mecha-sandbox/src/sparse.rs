//! Giving a server in a subdirectory of a repository its [own git directory](mecha_git::SparseCopy).

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mecha_git::{SparseCopy, literal_pattern, quote};
use mecha_state::{file_lock, remove};

use crate::host::{Enclosing, GIT_DIRECTORIES};
use crate::{Files, Mount, MountKind, Plan, SandboxError};

/// How often the two git directories are compared.
const INTERVAL: Duration = Duration::from_millis(50);
/// How often the last changes are tried, while the user's git holds a lock.
const MAX_LAST_TRIES: usize = 40;

/// Settings for the server's git, which hold in this repository alone.
pub(crate) const CONFIG: (&str, &str) = ("/mecha/gitsparse", mecha_git::SPARSE_CONFIG);

/// Names, values and reasons.
pub(crate) type Variables = &'static [(&'static str, &'static str, &'static str)];

pub(crate) fn variables(files: &Files) -> Variables {
    const REASON: &str = "the repository is above the workspace, in another mount";
    if files.enclosing.is_some() {
        &[("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1", REASON)]
    } else {
        &[]
    }
}

/// What the server's git config needs for that.
pub(crate) fn git_config(Enclosing { top, checkout, .. }: &Enclosing) -> String {
    let condition = quote(&format!("gitdir:{}", literal_pattern(&checkout.dir)));
    let top = quote(&top.to_string_lossy());
    format!("[safe]\n\tdirectory = {top}\n[includeIf {condition}]\n\tpath = {}\n", CONFIG.0)
}

/// Puts the copy in the place of the git directory. The rules on names stay those of the real one.
pub(crate) fn plan(plan: &mut Plan, files: &Files) {
    // Where the system's mounts hold the repository, as in `/usr`, they hold its work tree too.
    let is_mounted =
        |it: &Enclosing| plan.mounts.iter().any(|mount| mount.path == it.top.join(".git"));
    let Some(enclosing) = files.enclosing.clone().filter(is_mounted) else { return };
    let (dir, writable) = (&enclosing.checkout.dir, enclosing.checkout.writable);
    let mounted =
        GIT_DIRECTORIES.iter().filter(|(name, _)| enclosing.checkout.mounted.contains(name));
    let bind = |(name, opens): &(&str, bool)| {
        Mount::bind(dir.join(name), writable && *opens, "of the repository above the workspace")
    };
    let binds: Vec<_> = mounted.map(bind).collect();
    let is_in_bind =
        |path: &Path| binds.iter().any(|it| path != it.path && path.starts_with(&it.path));
    plan.mounts.retain(|mount| !mount.path.starts_with(dir) || is_in_bind(&mount.path));
    let copy = MountKind::Bind { source: enclosing.copies.clone(), writable };
    let reason =
        "the repository above the workspace, as a sparse checkout; its whole history is readable";
    plan.mounts.extend(binds.into_iter().chain([Mount::new(dir, copy, reason)]));
    plan.mounts.sort_by(|a, b| a.path.cmp(&b.path));
    plan.gaps.push(format!(
        "it can read the whole history of {}, also of the files outside the workspace; --hide {} prevents that",
        enclosing.top.display(),
        mecha_rules::shell_word(&enclosing.top.join(".git").to_string_lossy()),
    ));
    plan.details.enclosing = Some(enclosing);
}

/// Keeps the copy in step. Dropping it carries the last changes over, and removes the copy.
pub(crate) struct SyncGuard(Option<(Sender<()>, JoinHandle<()>)>);

impl Drop for SyncGuard {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _panicked = thread.join();
        }
    }
}

/// Makes the copy, and puts it into the plan.
pub(crate) fn start(plan: &mut Plan) -> Result<Option<SyncGuard>, SandboxError> {
    let Some(Enclosing { top, checkout, copies, .. }) = plan.details.enclosing.take() else {
        return Ok(None);
    };
    let failed = |error: io::Error| {
        let (top, copies) = (top.display(), copies.display());
        SandboxError::confinement(format!(
            "its view of the repository {top} could not be made in {copies}: {error}"
        ))
        .with_help(format!("make room there, or do without git: --hide {top}/.git"))
    };
    let (dir, lock) = claim_directory(&copies).map_err(failed)?;
    let copy = SparseCopy::create(checkout, dir.join("git")).map_err(failed)?;
    plan.replace_source(&copies, &dir.join("git"));
    let ((stop, stopped), server) = (mpsc::channel(), plan.server.clone());
    let run = move || {
        keep_in_step(copy, &server, || {
            stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout)
        });
        let _swept_later = remove(&dir);
        drop(lock);
    };
    let thread = thread::Builder::new().name("git".into()).spawn(run).map_err(failed)?;
    Ok(Some(SyncGuard(Some((stop, thread)))))
}

fn keep_in_step(mut copy: SparseCopy, server: &str, wait: impl Fn() -> bool) {
    let mut reported = None;
    loop {
        if let Some(why) = copy.problem().filter(|why| reported != Some(*why)) {
            tracing::warn!("server {server:?}: git does not work for it while {why}");
        }
        reported = copy.problem();
        if !wait() {
            break;
        }
        let _tried_again = copy.sync();
    }
    for tries in 1..=MAX_LAST_TRIES {
        match copy.sync() {
            Ok(()) => return,
            Err(_) if tries < MAX_LAST_TRIES => thread::sleep(INTERVAL),
            Err(error) => tracing::warn!(
                "server {server:?}: your git index may lack its last changes ({error}); see `git status`"
            ),
        }
    }
}

/// A new directory in `copies`, and its lock. Those of launchers that were killed are removed.
fn claim_directory(copies: &Path) -> io::Result<(PathBuf, File)> {
    DirBuilder::new().recursive(true).mode(0o700).create(copies)?;
    let all = File::open(copies)?;
    file_lock::lock(&all, file_lock::TIMEOUT)?;
    for dir in fs::read_dir(copies)?.flatten().map(|entry| entry.path()) {
        if File::open(&dir).is_ok_and(|dir| dir.try_lock().is_ok()) {
            let _swept_later = remove(&dir);
        }
    }
    let mut names = (1u64..).map(|number| copies.join(number.to_string()));
    let dir = names.find(|dir| !dir.exists()).unwrap_or_default();
    fs::create_dir(&dir)?;
    let lock = File::open(&dir)?;
    lock.lock().map(|()| (dir, lock))
}
