//! Which requirements of a `uv run` line may be fetched.
//!
//! A server that can write its script or its project could otherwise have any private package
//! installed, and send names of its choice to an index. So a line keeps what it required at its
//! first start, and only [`Fetch::Accept`] adds to that. The state directory has a directory for
//! each line that has started, with an empty file for each set of requirements.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use mecha_runtimes::Missing;
use mecha_sandbox::{Fetch, Request};
use mecha_state::digest;

use crate::context::failure;
use crate::{Result, files};

const LINES: &str = "uv-run/v1";

/// Notes that the request's line starts in `cwd`, and gives what is to be fetched for it.
pub(super) fn filter(
    missing: Option<Missing>,
    cwd: &Path,
    Request { server, host, fetch, .. }: Request<'_>,
) -> Result<Option<Missing>> {
    let Some(line) = mecha_runtimes::identity_of_uv_run(cwd, &server.args) else { return Ok(None) };
    let dir = host.caller.dirs.state.as_ref().map(|state| state.join(LINES).join(hash(&line)));
    let name = hash(&missing.as_ref().map(choices).unwrap_or_default());
    let is_accepted = dir.as_ref().is_some_and(|dir| dir.join(&name).exists());
    let is_writable = missing.as_ref().is_some_and(|missing| missing.is_writable);
    let has_started = dir.as_deref().is_some_and(Path::exists);

    if is_writable && has_started && !is_accepted && fetch != Fetch::Accept {
        let Some(missing) = missing.filter(|missing| !missing.is_optional) else { return Ok(None) };
        let names = mecha_env::inert_line(&missing.requirements.join(", "));
        return Err(failure(format!(
            "what `uv run` requires has changed since its first start, in files that a server can \
             write: [{names:.500}]"
        ))
        .with_help("if that change is yours, fetch it with `mecha-run prepare` for this server"));
    }
    if !is_accepted && fetch != Fetch::Never {
        let noted =
            dir.as_deref().map_or(Err(io::ErrorKind::NotFound.into()), |it| note(it, &name));
        if let Err(error) = noted
            && is_writable
        {
            return Err(files::write_error(&dir.unwrap_or_else(|| PathBuf::from(LINES)), &error));
        }
    }
    Ok(missing)
}

fn note(dir: &Path, name: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    File::create(dir.join(name)).map(drop)
}

/// All that decides what is fetched. The versions in an environment that is only added to are left
/// out, since no server can write an environment that exists.
fn choices(missing: &Missing) -> Vec<String> {
    let Missing { label, flags, requirements, settings, base, .. } = missing;
    let settings = settings.iter().filter(|(key, _)| base.is_empty() || *key != "preferred");
    let mut all = vec![label.clone(), base.len().to_string()];
    all.extend(flags.iter().map(|(flag, value)| format!("{flag} {value}")));
    all.extend(requirements.iter().map(|requirement| format!("requires {requirement}")));
    all.extend(settings.map(|(key, value)| format!("{key} {value}")));
    all
}

fn hash(texts: &[String]) -> String {
    digest(&texts.iter().map(String::as_bytes).collect::<Vec<_>>())
}
