//! Following a command to everything that it executes: shims, links, interpreters and wrappers.

use std::path::{Path, PathBuf};

use mecha_state::SandboxError;

use super::header::Header;
use super::interpreter::{self, Code, Language};
use super::trace::{Lead, Origin, Place, Trace, Verdict};
use super::{Query, npm, prefix, project, python, read, safe_path, search, shell, shim, uv};

/// Interpreters of interpreters, and wrappers of wrappers.
const MAX_DEPTH: usize = 12;

/// Where a command line was found.
#[derive(Clone)]
pub(super) struct Caller {
    /// Who wrote the command line.
    pub(super) origin: Origin,
    pub(super) cwd: PathBuf,
    pub(super) depth: usize,
}

impl Caller {
    /// The caller of a command line that is written in the file at `place`.
    fn within(&self, place: &Place) -> Self {
        Self { origin: place.origin.clone(), ..self.deeper() }
    }

    /// The caller of what the arguments name.
    pub(super) fn of_arguments(&self, query: &Query<'_>) -> Self {
        match query.untrusted_args && self.depth == 0 {
            true => Self { origin: Origin::Planted(PathBuf::new()), ..self.clone() },
            false => self.clone(),
        }
    }

    fn deeper(&self) -> Self {
        Self { depth: self.depth + 1, ..self.clone() }
    }
}

/// Finds what a command line needs, and returns the path to execute.
pub(super) fn follow(
    trace: &mut Trace<'_>,
    caller: &Caller,
    command: &str,
    args: &[String],
) -> Result<PathBuf, SandboxError> {
    if caller.depth > MAX_DEPTH || trace.step().is_none() {
        return Ok(command.into());
    }
    let found = search::find(trace.query, &caller.cwd, command)?;
    let lead = shim::see_through(trace, caller.origin.leads_to(found))?;
    let Some(place) = trace.resolve(&lead) else { return Ok(lead.path) };
    let names = [read::name(&lead.path), read::name(&place.real)];
    let language = names.into_iter().find_map(Language::of);

    npm::mount_enclosing_modules(trace, &lead.path, language);
    let verdict = trace.admit(&place);
    if verdict != Verdict::LeftOut {
        follow_header(trace, caller, &lead, &place, verdict)?;
    }
    if names[0] == "env" {
        if let Some((command, args)) = interpreter::behind_env(args).split_first() {
            // The user's own `env` line may set another `PATH`; a `#!` line's failure is certain.
            let result = follow(trace, &caller.of_arguments(trace.query).deeper(), command, args);
            result
                .map(drop)
                .or_else(|error| if caller.depth == 0 { Ok(()) } else { Err(error) })?;
        }
    } else if let Some(run) = uv::Run::of(trace.query, &caller.cwd, command, args) {
        run.follow_behind_uv(trace, &caller.of_arguments(trace.query).deeper());
    } else if let Some(language) = language {
        // If only a link makes this an interpreter, whoever wrote the link makes the arguments code.
        let origin = if Language::of(names[0]).is_some() { &caller.origin } else { &place.origin };
        let caller = Caller { origin: origin.clone(), ..caller.clone() }.of_arguments(trace.query);
        if language == Language::JavaScript {
            npm::refuse_self_reference(&caller.cwd, args)?;
        }
        let module = follow_arguments(trace, &caller, language, args);
        if language == Language::Python && verdict != Verdict::LeftOut {
            trace.needs_safe_path |= safe_path::is_needed(args, caller.depth > 0);
            // The module decides which editable install is mounted.
            let module = module.filter(|_| !caller.origin.is_planted());
            python::follow(trace, &lead, &place, module.as_deref());
        }
    }
    Ok(lead.path)
}

fn follow_header(
    trace: &mut Trace<'_>,
    caller: &Caller,
    lead: &Lead,
    place: &Place,
    verdict: Verdict,
) -> Result<(), SandboxError> {
    if verdict == Verdict::Mount {
        trace.mount(&place.real, "the command");
    }
    match Header::of(&place.real) {
        Header::Script { interpreter, argument } => {
            let is_crlf = argument.as_ref().unwrap_or(&interpreter).ends_with('\r');
            let interpreter = caller.cwd.join(interpreter);
            let args: Vec<String> =
                argument.into_iter().chain([lead.path.to_string_lossy().into_owned()]).collect();
            follow(trace, &caller.within(place), &interpreter.to_string_lossy(), &args)
                .map_err(|error| without_interpreter(&lead.path, is_crlf, &error))?;
        }
        Header::Binary { loader } if verdict == Verdict::Mount => {
            prefix::mount_libraries(trace, &place.real);
            npm::mount_tree_around(trace, &place.real);
            // A binary that was built with Nix or Homebrew names its loader there.
            let loader = loader.filter(|path| !trace.is_given(path));
            if let Some(loader) =
                loader.and_then(|path| trace.resolve(&place.origin.leads_to(path)))
                && trace.admit(&loader) == Verdict::Mount
            {
                trace.mount(&loader.real, "the command's dynamic loader");
            }
        }
        Header::Binary { .. } if verdict == Verdict::Alone => {
            npm::mount_tree_around(trace, &place.real);
        }
        Header::Binary { .. } | Header::Other => {}
    }
    Ok(())
}

fn without_interpreter(script: &Path, is_crlf: bool, error: &SandboxError) -> SandboxError {
    if error.cause().contains("needs an interpreter") {
        return error.clone();
    }
    let cause = format!("{script:?} needs an interpreter: {}", error.cause());
    let help = match error.help() {
        _ if is_crlf => "its first line ends in CRLF; convert it to LF",
        Some(help) if help.contains("PATH") => help,
        _ => "its first line names one that is gone or unusable; install the command again",
    };
    SandboxError::new(error.kind(), cause).with_help(help)
}

/// Follows the code that `args` name. Returns the Python module that it starts with, if known.
fn follow_arguments(
    trace: &mut Trace<'_>,
    caller: &Caller,
    language: Language,
    args: &[String],
) -> Option<String> {
    let mut module = None;
    for code in language.code(args) {
        match code {
            Code::Module(name) => module = name.split('.').next().map(str::to_owned),
            Code::Commands(text) => follow_commands(trace, caller.deeper(), &shell::commands(text)),
            Code::Preload(path) => _ = follow_script(trace, caller, language, path),
            Code::Script(path) => match (follow_script(trace, caller, language, path), language) {
                (Some(script), Language::JavaScript) => npm::name_package(trace, &script),
                // The module decides which editable install is mounted.
                (Some(script), Language::Python) if script.origin == Origin::User => {
                    module = python::entry_module(&script.real);
                }
                _ => {}
            },
        }
    }
    module
}

fn follow_script(
    trace: &mut Trace<'_>,
    caller: &Caller,
    language: Language,
    path: &str,
) -> Option<Place> {
    let mut lead = caller.origin.leads_to(caller.cwd.join(path));
    if language == Language::JavaScript && !lead.path.exists() {
        lead.path.as_mut_os_string().push(".js");
    }
    let place = trace.resolve(&lead)?;
    npm::mount_enclosing_modules(trace, &lead.path, Some(language));
    match trace.admit(&place) {
        Verdict::LeftOut => return None,
        Verdict::Mount => project::mount_script(trace, &place.real, language),
        Verdict::Alone => project::mount_packages_only(trace, &place.real, language),
        Verdict::Visible => {}
    }
    match language {
        Language::JavaScript => npm::follow_linked_dependencies(trace, &place),
        Language::Shell if trace.is_first("wrapper", &place.real) => {
            let handovers = shell::handovers(&read::text(&place.real)?, &lead.path, &place.real);
            follow_commands(trace, caller.within(&place), &handovers);
        }
        _ => {}
    }
    Some(place)
}

fn follow_commands(trace: &mut Trace<'_>, mut caller: Caller, commands: &[Vec<String>]) {
    for (program, args) in commands.iter().filter_map(|words| shell::program_and_arguments(words)) {
        match (program.as_str(), args) {
            ("cd", [dir]) => caller.cwd.push(dir),
            // A script may never reach this line, so a program that is missing is no error.
            _ => _ = follow(trace, &caller, program, args),
        }
    }
}
