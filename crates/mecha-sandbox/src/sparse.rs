//! Giving a server in a subdirectory of a repository its [own git directory](mecha_git::SparseCheckout).

use std::path::Path;

use mecha_git::{SyncGuard, literal_pattern, quote};

use crate::host::Enclosing;
use crate::{Files, Mount, MountKind, Plan};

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
    let dir = &enclosing.checkout.dir;
    let bind = |name| Mount::bind(dir.join(name), false, "of the repository above the workspace");
    let binds: Vec<_> = enclosing.checkout.mounted.iter().map(bind).collect();
    let is_in_bind =
        |path: &Path| binds.iter().any(|it| path != it.path && path.starts_with(&it.path));
    plan.mounts.retain(|mount| !mount.path.starts_with(dir) || is_in_bind(&mount.path));
    let copy = MountKind::Bind { source: enclosing.copies.clone(), writable: false };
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

/// Makes the copy, and puts it into the plan. Failing that, the server starts without the repository.
pub(crate) fn start(plan: &mut Plan) -> Option<SyncGuard> {
    let Enclosing { top, repository, checkout, copies } = plan.details.enclosing.take()?;
    let server = plan.server.clone();
    let warn = move |what: String| tracing::warn!("server {server:?}: {what}");
    match checkout.start(&copies, warn.clone()) {
        Ok((copy, guard)) => {
            plan.replace_source(&copies, &copy);
            Some(guard)
        }
        Err(error) => {
            warn(format!("git will not work, since {copies:?} cannot be written: {error}"));
            let dirs = [top.join(".git"), repository.common];
            plan.mounts.retain(|mount| !dirs.iter().any(|dir| mount.path.starts_with(dir)));
            None
        }
    }
}
