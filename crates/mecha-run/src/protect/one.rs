//! Protecting an entry for `allow`, where it could not start without the grants that are allowed.

use mecha::config::Loader;
use mecha_adopt::{Config, Proposal, Server};

use super::{Run, empty_project};
use crate::args::{ChangeFlags, ProtectFlags};
use crate::failure::Failure;
use crate::target;

/// Proposes, asks, tries and rewrites as `protect` does, with `grants` added for the trial alone.
/// An entry that `protect` would not take is left for the caller to refuse.
pub(crate) async fn before_allowing(
    server: &Server,
    flags: &ChangeFlags,
    grants: Vec<String>,
) -> Result<(), Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let files = Vec::from_iter(flags.origin.clone());
    let flags = ProtectFlags { files, yes: flags.yes, ..ProtectFlags::default() };
    let mut run = Run { trial_flags: grants, ..Run::new(flags, target::state_dir(&loader)?)? };
    let empty = empty_project(&here)?;
    let here = server.project.as_deref().or(empty.as_ref().map(AsRef::as_ref)).unwrap_or(&here);
    let loader = loader.working_directory(here).dialect(server.dialect);
    let config = Config::read(&loader, &server.file, here)?;
    let mut entries = config.propose(&run.launcher);
    entries.retain(|(_, it)| it.as_ref().is_ok_and(|it: &Proposal| it.is_of(server)));
    if entries.is_empty() {
        return Ok(());
    }
    run.protect(&config, entries).await
}
