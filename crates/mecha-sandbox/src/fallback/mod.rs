//! Protected and secret names where no seccomp supervisor can run: [`crate::Protection::Watcher`].
//!
//! `cover` searches the grants and puts a mount on all that it finds. A [`Watcher`] then ends the
//! server if more appears. Both ask `mecha-rules`, as that supervisor does.

mod covered;
mod inotify;
mod mounts;
mod spellings;
mod watcher;

use std::path::Path;
use std::time::{Duration, Instant};

use mecha_rules::search::{Finding, Findings, MAX_ENTRIES, Search};
use mecha_rules::{Cause, Denial};

pub use self::covered::Covered;
use self::spellings::ignores_case;
pub use self::watcher::Watcher;
use crate::host::Paths;
use crate::{Mount, MountKind, Plan, SandboxError, plan};

/// An engine takes some milliseconds for each mount, and more the more there are.
const MAX_MOUNTS: usize = 2000;
/// A search that takes longer is announced.
const QUIET_TIME: Duration = Duration::from_secs(2);
const NARROWER: &str = "grant a smaller directory, or leave parts of it out with --hide";

/// The `bare` plan with a mount on every protected and secret path. `replan` plans with more mounts.
pub(crate) fn cover(
    bare: Plan,
    paths: &Paths,
    replan: impl FnOnce(Vec<Mount>) -> Result<Plan, SandboxError>,
) -> Result<Plan, SandboxError> {
    let found = search(&bare);
    found.iter().try_for_each(|(path, finding)| refuse(path, finding))?;
    found.keys().try_for_each(|path| refuse_commondir(path, paths))?;
    let mut plan = replan(mounts::of(&found).collect())?;
    refuse_too_many(&plan.mounts)?;
    spellings::refuse_readable(&plan.mounts)?;
    mounts::keep_placeholders_from_git(&found, &mut plan.mounts);
    plan.gaps.extend(plan::gaps_of_search(&found, found.keys().any(|path| ignores_case(path))));
    // The watcher goes by the rules that the search had.
    (plan.details.rules, plan.details.found) = (bare.details.rules, found);
    Ok(plan)
}

fn search(plan: &Plan) -> Findings {
    let mut began = Some(Instant::now());
    Search::new(plan.details.rules.clone()).everywhere(&mut |dir| {
        if began.take_if(|began| began.elapsed() > QUIET_TIME).is_some() {
            tracing::warn!(
                "server {:?}: still searching its grants for protected and secret files, now in \
                 {dir:?}; to start sooner, {NARROWER}",
                plan.server
            );
        }
    })
}

fn refuse(path: &Path, finding: &Finding) -> Result<(), SandboxError> {
    match finding {
        Finding::Unreadable => {
            Err(SandboxError::confinement(Denial::new(path, Cause::Unreadable).to_string()))
        }
        Finding::TooLarge => Err(SandboxError::confinement(format!(
            "{path:?} holds over {MAX_ENTRIES} files, too many to search for protected and secret ones"
        ))
        .with_help(NARROWER)),
        _ => Ok(()),
    }
}

/// Git writes one only in `worktrees`. It would lead the search away from the real config, and so
/// from the hooks which that names.
fn refuse_commondir(found: &Path, paths: &Paths) -> Result<(), SandboxError> {
    let path = found.join("commondir");
    if !found.ends_with(".git") || path.symlink_metadata().is_err() || !paths.shows(&path) {
        return Ok(());
    }
    Err(SandboxError::confinement(format!(
        "{path:?} makes git take its hooks and config from elsewhere, and a server may have planted it"
    ))
    .with_help("remove it; or if it is yours, name it with --hide"))
}

fn refuse_too_many(mounts: &[Mount]) -> Result<(), SandboxError> {
    use MountKind::{Cache, Masked, Pinned, Protected};
    let is_cover = |mount: &&Mount| matches!(mount.kind, Protected | Pinned | Masked(_) | Cache);
    let covered: Vec<_> = mounts.iter().filter(is_cover).collect();
    if covered.len() <= MAX_MOUNTS {
        return Ok(());
    }
    let (count, typical) = (covered.len(), &covered[covered.len() / 2].path);
    Err(SandboxError::confinement(format!(
        "its protected and secret files, such as {typical:?}, need {count} mounts, and {MAX_MOUNTS} is the limit"
    ))
    .with_help(NARROWER))
}
