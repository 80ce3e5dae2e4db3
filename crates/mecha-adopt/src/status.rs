//! Which entries are to be rewritten, and which were.

use std::fmt;
use std::path::Path;

use mecha_config::{RawCommand, RawEntry, RawServer};
use mecha_env::inert_line;

use crate::catalogue::file_name;
use crate::translate::docker_run::DockerRun;

/// The launcher's file name starts with this.
pub(crate) const LAUNCHER: &str = "mecha-run";

const ENGINES: [&str; 4] = ["docker", "docker-compose", "podman", "nerdctl"];

/// Why an entry stays as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skip {
    /// It starts through `mecha-run` already. In a project's file, these are its flags.
    Protected(Vec<String>),
    /// The file has it switched off.
    Disabled,
    /// It runs on another machine.
    Remote,
    /// It starts a container of its own.
    Container,
    /// An editor's extension starts it.
    Extension,
    /// It only changes an entry of another file.
    Override,
    /// It starts through a `mecha-run` that is no longer at this path.
    LauncherGone(String),
    /// It runs unconfined, and cannot be rewritten for this reason.
    Unprotected(String),
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Protected(flags) if flags.is_empty() => f.write_str("already protected"),
            Self::Protected(flags) => {
                write!(f, "already protected, with {}", inert_line(&flags.join(" ")))
            }
            Self::Disabled => f.write_str("left: it is disabled; protect it once you enable it"),
            Self::Override => f.write_str("left: it only changes an entry of another file"),
            Self::LauncherGone(program) => write!(
                f,
                "it cannot start: {program} is gone\n \
                 help: run `mecha-run protect --undo`, and protect it again"
            ),
            Self::Remote => f.write_str("left: it is remote, so there is no process to confine"),
            Self::Container => {
                f.write_str("left: it starts a container, which only its own flags confine")
            }
            Self::Extension => f.write_str("left: an extension starts it, with no command here"),
            Self::Unprotected(why) => write!(f, "UNPROTECTED: {why}"),
        }
    }
}

/// The command of an entry that the client starts without a sandbox.
pub(crate) fn unconfined(entry: &RawEntry) -> Result<&RawCommand, Skip> {
    let command = match &entry.server {
        _ if !entry.enabled => return Err(Skip::Disabled),
        Ok(RawServer::Local(command)) => command,
        Ok(RawServer::Remote) => return Err(Skip::Remote),
        Ok(RawServer::Extension) => return Err(Skip::Extension),
        Ok(RawServer::Override { .. }) => return Err(Skip::Override),
        Err(error) => return Err(Skip::Unprotected(error.to_string())),
    };
    let program = entry.expand(&command.command).unwrap_or_else(|_| command.command.clone());
    let words: Vec<_> = [&program].into_iter().chain(&command.args).map(String::as_str).collect();
    if ENGINES.contains(&file_name(&program)) && DockerRun::parse(&words).is_none() {
        return Err(Skip::Container);
    }
    if !is_launcher(&program) {
        return Ok(command);
    }
    let expand = |arg: &String| entry.expand(arg).unwrap_or_else(|_| arg.clone());
    let args: Vec<_> = command.args.iter().map(expand).collect();
    let flags: Vec<_> = args.iter().map(String::as_str).take_while(|arg| *arg != "--").collect();
    if flags.contains(&"--backend=none") || flags.windows(2).any(|two| two == ["--backend", "none"])
    {
        return Err(Skip::Unprotected("it has `--backend none`; remove that".to_owned()));
    }
    if program.contains('/') && !Path::new(&program).exists() {
        return Err(Skip::LauncherGone(program));
    }
    Err(Skip::Protected(Vec::new()))
}

/// How many of an entry's words a rewrite put there.
pub(crate) fn added(words: &[&str]) -> Option<usize> {
    let count = words.iter().position(|word| *word == "--")? + 1;
    let is_ours = matches!(words, [program, "serve", ..] if is_launcher(program))
        && words[..count].iter().any(|word| word.split('=').next() == Some("--entry"));
    (is_ours && count < words.len()).then_some(count)
}

/// A relative path would be a project's own program of that name.
pub(crate) fn is_launcher(program: &str) -> bool {
    program == LAUNCHER || (program.starts_with('/') && file_name(program).starts_with(LAUNCHER))
}
