//! The mounts and variables of `--browser`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mecha_browser::{DIRECTORY, FONT_CACHE, OUTPUT_VARIABLES, PLAYWRIGHT_CACHE, VARIABLES};

use crate::{Host, Mount, MountKind, Planner, Program, SandboxError};

const REASON: &str = "--browser";

#[derive(Default)]
pub(crate) struct Browser {
    /// Its program, on the host.
    pub(crate) program: Option<PathBuf>,
    pub(crate) mounts: Vec<Mount>,
}

impl Browser {
    pub(super) fn find(planner: &Planner<'_>, program: &Program) -> Result<Self, SandboxError> {
        // In a nested user namespace, a server could enter the directory that holds the mounts of
        // the fallback. And only the supervisor can write that namespace's id maps.
        if let Some(why) = planner.platform().no_supervisor {
            let cause = format!("--browser needs the seccomp supervisor, which cannot run: {why}");
            return Err(SandboxError::confinement(cause));
        }
        let host = planner.request.host;
        let home = host.caller.home.as_deref();
        let found = mecha_browser::Browser::find(&host.env, home, &host.paths.tainted)?;
        let source = found.program.with_file_name("").components().collect();
        let mut mounts = vec![
            Mount::new(DIRECTORY, MountKind::Bind { source, writable: false }, REASON),
            Mount::new(PLAYWRIGHT_CACHE, MountKind::Scratch, REASON),
        ];
        if Path::new(FONT_CACHE).canonicalize().is_ok_and(|real| real == Path::new(FONT_CACHE)) {
            mounts.push(Mount::bind(FONT_CACHE, false, REASON));
        }
        let pem = program.certificates.mounts.iter().filter_map(|mount| match &mount.kind {
            MountKind::Generated(pem) => str::from_utf8(pem).ok(),
            _ => None,
        });
        for (path, text) in found.files(program.package_dir(), &pem.collect::<String>()) {
            // The first holds where the server sees the host's files, and the second elsewhere.
            let kinds = [MountKind::Masked, MountKind::Generated];
            mounts.extend(kinds.map(|kind| Mount::new(&path, kind(text.clone().into()), REASON)));
        }
        Ok(Self { program: Some(found.program), mounts })
    }
}

pub(super) fn variables(host: &Host) -> impl Iterator<Item = (String, OsString, &'static str)> {
    let is_writable = host.paths.workspace.as_ref().is_some_and(|dir| dir.writable);
    let output = OUTPUT_VARIABLES.into_iter().filter(move |_| !is_writable);
    VARIABLES.into_iter().chain(output).map(|(name, value)| (name.into(), value.into(), REASON))
}
