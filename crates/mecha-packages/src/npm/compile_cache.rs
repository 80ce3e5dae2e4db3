//! V8's compile cache, which spares a server the parsing of its modules at each start.
//!
//! It is code, so it is part of the installation, and no server can write it. Node fills it only with
//! what it loads. So the command is run once, with no argument, variable, file or host of the user's.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use mecha_config::SandboxConfig;
use mecha_sandbox::Request;

use crate::context::{InstallContext, Step};
use crate::{Result, files};

const NAME: &str = "compile-cache";
const FILL_TIMEOUT: Duration = Duration::from_secs(20);

/// The cache of the installation in `dir`, if it has one.
pub(crate) fn of(dir: &Path) -> Option<PathBuf> {
    Some(dir.join(NAME)).filter(|cache| cache.symlink_metadata().is_ok_and(|it| it.is_dir()))
}

/// Gives the installation a cache for `program`. If that fails, its servers only start slower.
pub(super) async fn fill(context: &InstallContext<'_>, program: &Path) -> Result<()> {
    // Node's cache is for one user, and a container's is not the one who installs.
    if context.is_in_image() || !context.backend.platform.confines() {
        return Ok(());
    }
    let cache = context.make_dir(&context.scratch.join(NAME))?;
    let preload = context.scratch.join("exit_when_idle.cjs");
    files::write(&preload, include_bytes!("exit_when_idle.cjs"))?;
    let [preload_arg, program] = [&preload, &context.dir.join(program)].map(|it| files::to_arg(it));
    let step = Step {
        action: "compiling",
        command: vec!["node".into(), "--require".into(), preload_arg, program],
        env: [("NODE_COMPILE_CACHE".into(), files::to_arg(&cache))].into(),
        writable: vec![cache.clone()],
        readable: vec![context.dir.to_owned(), preload],
        runs_package_code: true,
        ..Step::default()
    };
    let granted = context.request.policy.clone();
    let policy = &SandboxConfig { network: false, allow_hosts: Vec::new(), ..granted };
    let request = Request { policy, ..context.request };
    let offline = InstallContext { request, cutoff: None, undated: Once::new(), ..*context };
    // A server that lacks its arguments or its key fails, but has loaded its modules by then.
    let ended = tokio::time::timeout(FILL_TIMEOUT, offline.build(step)).await;
    if matches!(ended, Ok(Ok(_))) && !files::entries(&cache).is_empty() {
        let _only_slower_without = fs::rename(cache, context.dir.join(NAME));
    }
    Ok(())
}
