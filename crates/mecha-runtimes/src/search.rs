//! Looking a command up on `PATH`, and saying what to do when it is not there.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use mecha_rules::rules::system::DEFAULT_PATH;
use mecha_state::walk::{Tainted, Walk};
use mecha_state::{SandboxError, SandboxErrorKind};

use crate::{Query, read};

/// Where installers put commands, from the home. `*` stands for each installed version.
const USUAL_DIRECTORIES: &[&str] = &[
    ".local/bin",
    ".cargo/bin",
    ".volta/bin",
    ".bun/bin",
    ".deno/bin",
    ".pyenv/shims",
    ".asdf/shims",
    ".local/share/mise/shims",
    ".nvm/versions/node/*/bin",
    ".config/nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    ".fnm/node-versions/*/installation/bin",
    ".local/share/pnpm",
    ".npm-global/bin",
    ".nix-profile/bin",
    "miniforge3/bin",
    "miniconda3/bin",
    "anaconda3/bin",
    "go/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/opt/homebrew/bin",
    "/usr/local/bin",
];

/// The directories of `PATH`. A relative or empty entry would mean the workspace, so it is skipped.
pub(super) fn directories(query: &Query<'_>) -> Vec<PathBuf> {
    let path = query.path.unwrap_or(DEFAULT_PATH.as_ref());
    std::env::split_paths(path).filter(|dir| dir.is_absolute()).collect()
}

/// Reorders `path` so that a command that a server planted cannot shadow an installed one: relative
/// entries are dropped, and those that a server can write move to the end. There is a note if that
/// changes which file a name runs. Returns `None` if nothing changes.
pub fn without_planted_commands(
    path: &OsStr,
    tainted: &Tainted,
    home: Option<&Path>,
) -> Option<(OsString, Option<String>)> {
    // A server that is granted the whole home has everything already.
    let areas = || tainted.0.iter().filter(|area| !home.is_some_and(|home| home.starts_with(area)));
    let is_read_only =
        |dir: &Path| dir.ends_with("node_modules") || dir.join("pyvenv.cfg").exists();
    let is_writable = |path: &Path| {
        areas().any(|area| path.starts_with(area)) && !path.ancestors().any(is_read_only)
    };
    let can_be_planted = |dir: &PathBuf| {
        let Ok(Walk { real, links }) = Walk::of_future(dir) else { return true };
        is_writable(&real) || links.iter().any(|link| is_writable(&link.path))
    };
    let absolute = std::env::split_paths(path).filter(|dir| dir.is_absolute());
    let (last, first): (Vec<PathBuf>, Vec<PathBuf>) = absolute.partition(can_be_planted);
    let ordered = std::env::join_paths(first.iter().chain(&last)).ok().filter(|new| new != path)?;
    let ordered = if ordered.is_empty() { DEFAULT_PATH.into() } else { ordered };
    let is_installed = |name: &String| first.iter().any(|dir| read::is_executable(&dir.join(name)));
    let note = last.iter().find_map(|dir| {
        let own = dir.join(read::names(dir).into_iter().find(is_installed)?);
        Some(format!(
            "{dir:?} comes last on PATH, since a server can write there; \
             to run {own:?}, give its full path, or pass --env PATH"
        ))
    });
    Some((ordered, note))
}

/// The absolute path of `command`, with links left as they are.
pub(super) fn find(query: &Query<'_>, cwd: &Path, command: &str) -> Result<PathBuf, SandboxError> {
    if command.is_empty() {
        return Err(SandboxError::new(SandboxErrorKind::NotFound, "the command is empty"));
    }
    let candidates: Vec<PathBuf> = if command.contains('/') {
        vec![cwd.join(command).components().collect()]
    } else {
        directories(query).iter().map(|dir| dir.join(command)).collect()
    };
    if let Some(found) = candidates.iter().find(|path| read::is_executable(path)) {
        return Ok(found.clone());
    }
    // As in a shell, a directory on `PATH` is no match, but one that was named outright is.
    let counts = |path: &&PathBuf| {
        path.symlink_metadata().is_ok() && (command.contains('/') || !path.is_dir())
    };
    Err(match candidates.iter().find(counts) {
        Some(path) => unusable(path),
        None => not_found(query, cwd, command),
    })
}

fn unusable(path: &Path) -> SandboxError {
    use SandboxErrorKind::{NotExecutable, NotFound};
    match path.metadata() {
        Err(error) => SandboxError::new(NotFound, format!("the link {path:?} is broken: {error}"))
            .with_help("what it led to was removed or upgraded; install the command again"),
        Ok(found) if found.is_file() => {
            SandboxError::new(NotExecutable, format!("{path:?} is not executable"))
                .with_help("allow it with `chmod +x`, or name its interpreter as the command")
        }
        Ok(_) => SandboxError::new(NotExecutable, format!("{path:?} is not a file")),
    }
}

fn not_found(query: &Query<'_>, cwd: &Path, command: &str) -> SandboxError {
    let error = |cause| SandboxError::new(SandboxErrorKind::NotFound, cause);
    // What follows a space may be arguments, and those may be secrets.
    if let Some((first, _)) = command.trim_start().split_once(char::is_whitespace) {
        let first = first.split_inclusive('=').next().unwrap_or(first);
        return error(format!("the command that starts with {first:?} was not found")).with_help(
            "no shell reads the command, so all of it was taken as one file name; \
             give the program alone, and each argument separately",
        );
    }
    if command.contains('/') {
        let error = error(format!("{:?} was not found", cwd.join(command)));
        return match command.starts_with(['~', '$']) {
            true => error.with_help("no shell expands the command; give its full path"),
            false => error.with_help("check the path; a relative one starts at the workspace"),
        };
    }
    let searched: Vec<String> = directories(query).iter().map(|dir| format!("{dir:?}")).collect();
    let searched = match searched.is_empty() {
        true => "PATH, which names no absolute directory".to_owned(),
        false => searched.join(", "),
    };
    let help = match installed_in(query.home, command) {
        Some(dir) => format!(
            "it is in {dir:?}; add that directory to the PATH that the client starts it with \
             (a desktop client does not read your shell's profile)"
        ),
        None => "install it, give its full path, or add its directory to PATH".to_owned(),
    };
    error(format!("{command:?} was not found in {searched}")).with_help(help)
}

/// The first of the usual places that has `command`, in the newest version that has it.
fn installed_in(home: Option<&Path>, command: &str) -> Option<PathBuf> {
    let home = home.unwrap_or(Path::new("/"));
    let expand = |pattern: &&str| match pattern.split_once("/*/") {
        None => vec![home.join(pattern)],
        Some((versions, bin)) => {
            let versions = home.join(versions);
            let names = super::shim::newest_first(read::names(&versions));
            names.iter().map(|version| versions.join(version).join(bin)).collect()
        }
    };
    USUAL_DIRECTORIES.iter().flat_map(expand).find(|dir| read::is_executable(&dir.join(command)))
}
