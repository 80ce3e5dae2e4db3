//! How a server is started, where that differs from its command line.

use std::ffi::OsString;
use std::path::PathBuf;

use mecha_state::SandboxError;

use crate::command::{self, Invoker};
use crate::trace::{Origin, Trace};
use crate::{Installation, Query, safe_path, uv, wrapper};

/// A command line as it is executed, and what the sandbox adds for it. Each variable has its reason.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Start {
    pub(super) command: String,
    /// The arguments.
    pub args: Vec<String>,
    /// The real directory that the line changes to.
    pub cwd: Option<PathBuf>,
    /// Variables to set, unless the user did.
    pub variables: Vec<(&'static str, OsString, &'static str)>,
    /// Directories to put at the front of search paths.
    pub search_first: Vec<(&'static str, PathBuf, &'static str)>,
    /// A read-only file to add: its path, its content and the reason.
    pub file: Option<(&'static str, &'static [u8], &'static str)>,
    pub(super) notes: Vec<String>,
}

impl Start {
    pub(super) fn unchanged(query: &Query<'_>) -> Self {
        Self { command: query.command.into(), args: query.args.into(), ..Self::default() }
    }
}

/// Locates the command on this machine, and finds what it needs.
pub fn discover(query: &Query<'_>) -> Result<Installation, SandboxError> {
    let mut trace = Trace::new(query);
    let user = Invoker { origin: Origin::User, cwd: query.cwd.into(), depth: 0 };
    let run =
        uv::Run::of(query, query.cwd, query.command, query.args).filter(|run| !run.needs_uv());
    let mut program = match &run {
        Some(run) => {
            run.replace(query, &mut trace.found.start)?;
            run.check(query, &trace.found.start.command)?;
            run.follow(&mut trace, &user.of_arguments(query))?
        }
        None => command::follow(&mut trace, &user, query.command, query.args)?,
    };
    safe_path::run_first(&mut trace.found.start);
    if let Some(run) = run.filter(uv::Run::has_env_files) {
        program = command::follow(&mut trace, &user, query.command, &[])?;
        run.load_env_files(query, &mut trace.found.start);
    } else if trace.needs_safe_path {
        safe_path::import_at_start_up(&mut trace.found.start);
    }
    let in_arguments = || query.args.iter().find_map(|arg| wrapper::runner_in_commands(arg));
    trace.found.runner = trace.found.runner.or_else(in_arguments);
    Ok(trace.finish(program))
}

/// In a container the command is the image's to find, and nothing is mounted for it. `image_line` is
/// what the image runs when no command is given.
pub fn in_image(
    query: &Query<'_>,
    image_line: &[String],
    is_python_package: bool,
) -> Result<Installation, SandboxError> {
    let mut start = Start::unchanged(query);
    let is_granted = |path: &std::path::Path| query.granted.iter().any(|dir| path.starts_with(dir));
    let run = uv::Run::of(query, query.cwd, query.command, query.args);
    let mut loads_env_files = false;
    match run.filter(|run| run.environment().is_some_and(is_granted)) {
        Some(run) if run.needs_uv() || run.existing().is_none() => {
            run.protect_environment(false, &mut start)
        }
        Some(run) => {
            run.replace(query, &mut start)?;
            start.notes.extend(run.note_on_image());
            safe_path::run_first(&mut start);
            loads_env_files = run.has_env_files();
            if loads_env_files {
                run.load_env_files(query, &mut start);
            }
        }
        None => safe_path::run_first(&mut start),
    }
    let first =
        if query.command.is_empty() { image_line.to_vec() } else { vec![query.command.into()] };
    let is_needed =
        is_python_package || safe_path::is_needed_in_image(&[&first, query.args].concat());
    if is_needed && !loads_env_files {
        safe_path::import_at_start_up(&mut start);
    }
    let (program, notes) = (start.command.clone().into(), start.notes.clone());
    Ok(Installation { program, start, notes, ..Installation::default() })
}
