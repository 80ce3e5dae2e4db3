//! Following a command to everything that it executes: shims, links, interpreters and wrappers.

use std::path::{Path, PathBuf};

use mecha_state::SandboxError;

use crate::header::Header;
use crate::interpreter::{self, Code, Language};
use crate::trace::{Candidate, Decision, Origin, Resolved, Trace};
use crate::{
    Query, npm, prefix, project, python, read, safe_path, search, shell, shim, uv, wrapper,
};

/// How many interpreters and wrapper scripts may be nested.
const MAX_DEPTH: usize = 12;

/// What runs a command line: the user, a `#!` line or a wrapper script.
#[derive(Clone)]
pub(super) struct Invoker {
    /// Who wrote the command line.
    pub(super) origin: Origin,
    pub(super) cwd: PathBuf,
    pub(super) depth: usize,
}

impl Invoker {
    /// The invoker of a command line that is written in the file at `resolved`.
    fn within(&self, resolved: &Resolved) -> Self {
        Self { origin: resolved.origin.clone(), ..self.deeper() }
    }

    /// The invoker of the code that the arguments name.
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
    invoker: &Invoker,
    command: &str,
    args: &[String],
) -> Result<PathBuf, SandboxError> {
    if invoker.depth > MAX_DEPTH || trace.count_step().is_none() {
        return Ok(command.into());
    }
    let found = search::find(trace.query, &invoker.cwd, command)?;
    let candidate = shim::resolve(trace, invoker.origin.chose(found))?;
    let Some(resolved) = trace.resolve(&candidate) else { return Ok(candidate.path) };
    let names = [read::name(&candidate.path), read::name(&resolved.real)];
    let language = names.into_iter().find_map(Language::of);

    npm::mount_enclosing_modules(trace, &candidate.path, language);
    let decision = trace.decide(&resolved);
    if decision != Decision::Denied {
        follow_header(trace, invoker, &candidate, &resolved, decision)?;
    }
    if names[0] == "env" {
        if let Some((command, args)) = interpreter::behind_env(args).split_first() {
            // The user's own `env` line may set another `PATH`, so only a `#!` line's error counts.
            let result = follow(trace, &invoker.of_arguments(trace.query).deeper(), command, args);
            if invoker.depth > 0 {
                result?;
            }
        }
    } else if let Some(run) = uv::Run::of(trace.query, &invoker.cwd, command, args) {
        run.follow_through_uv(trace, &invoker.of_arguments(trace.query).deeper());
    } else if let Some(script) = served_script(names[0], args) {
        follow_script(trace, &invoker.of_arguments(trace.query), Language::Python, script);
    } else if let Some(language) = language {
        // If the command is an interpreter only through a link, such as `cat -> python`, then the
        // link's author has turned the arguments into code, and is their origin.
        let origin =
            if Language::of(names[0]).is_some() { &invoker.origin } else { &resolved.origin };
        let invoker =
            Invoker { origin: origin.clone(), ..invoker.clone() }.of_arguments(trace.query);
        if language == Language::JavaScript {
            npm::refuse_self_reference(&invoker.cwd, args)?;
        }
        let module = follow_arguments(trace, &invoker, language, args);
        if language == Language::Python && decision != Decision::Denied {
            trace.needs_safe_path |= safe_path::is_needed(args, invoker.depth > 0);
            // The module decides which editable install is mounted.
            let module = module.filter(|_| !invoker.origin.is_planted());
            python::follow(trace, &candidate, &resolved, module.as_deref());
        }
    }
    Ok(candidate.path)
}

/// The file in `mcp run FILE` and `fastmcp run FILE:OBJECT`, which the SDKs' installers write.
fn served_script<'a>(program: &str, args: &'a [String]) -> Option<&'a str> {
    let is_served = matches!(program, "mcp" | "fastmcp") && args.first()? == "run";
    let file = |arg: &'a String| arg.split(':').next().filter(|file| file.ends_with(".py"));
    args.iter().filter(|_| is_served).find_map(file)
}

fn follow_header(
    trace: &mut Trace<'_>,
    invoker: &Invoker,
    candidate: &Candidate,
    resolved: &Resolved,
    decision: Decision,
) -> Result<(), SandboxError> {
    if decision == Decision::Mount {
        trace.mount(&resolved.real, "the command");
    }
    match Header::of(&resolved.real) {
        Header::Script { interpreter, argument } => {
            let is_crlf = argument.as_ref().unwrap_or(&interpreter).ends_with('\r');
            let interpreter = invoker.cwd.join(interpreter);
            let args: Vec<String> = argument
                .into_iter()
                .chain([candidate.path.to_string_lossy().into_owned()])
                .collect();
            follow(trace, &invoker.within(resolved), &interpreter.to_string_lossy(), &args)
                .map_err(|error| without_interpreter(&candidate.path, is_crlf, &error))?;
        }
        Header::Binary { loader } if decision == Decision::Mount => {
            prefix::mount_libraries(trace, &resolved.real);
            npm::mount_tree_around(trace, &resolved.real);
            // A binary that was built with Nix or Homebrew names its loader there.
            let loader = loader.filter(|path| !trace.is_always_visible(path));
            if let Some(loader) =
                loader.and_then(|path| trace.resolve(&resolved.origin.chose(path)))
                && trace.decide(&loader) == Decision::Mount
            {
                trace.mount(&loader.real, "the command's dynamic loader");
            }
        }
        Header::Binary { .. } if decision == Decision::FileOnly => {
            npm::mount_tree_around(trace, &resolved.real);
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
    invoker: &Invoker,
    language: Language,
    args: &[String],
) -> Option<String> {
    let mut module = None;
    for code in language.code(args) {
        match code {
            Code::Module(name) => module = name.split('.').next().map(str::to_owned),
            Code::Commands(text) => {
                follow_commands(trace, invoker.deeper(), &shell::commands(text))
            }
            Code::Preload(path) => _ = follow_script(trace, invoker, language, path),
            Code::Script(path) => match (follow_script(trace, invoker, language, path), language) {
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
    invoker: &Invoker,
    language: Language,
    path: &str,
) -> Option<Resolved> {
    let mut candidate = invoker.origin.chose(invoker.cwd.join(path));
    if language == Language::JavaScript && !candidate.path.exists() {
        candidate.path.as_mut_os_string().push(".js");
    }
    let resolved = trace.resolve(&candidate)?;
    npm::mount_enclosing_modules(trace, &candidate.path, Some(language));
    match trace.decide(&resolved) {
        Decision::Denied => return None,
        Decision::Mount => project::mount_script(trace, &resolved.real, language),
        Decision::FileOnly => project::mount_packages_only(trace, &resolved.real, language),
        Decision::AlreadyVisible => {}
    }
    // Installed code is large, and names `npx` in its help.
    let is_installed = resolved.real.iter().any(|part| part == "node_modules");
    if let Some(text) = (!is_installed).then(|| read::text(&resolved.real)).flatten() {
        trace.found.runner = trace.found.runner.or_else(|| match language {
            Language::Shell => wrapper::runner_in_commands(&text),
            Language::Java => None,
            _ => wrapper::runner_in_strings(&text),
        });
    }
    match language {
        Language::JavaScript => npm::follow_linked_dependencies(trace, &resolved),
        Language::Shell if trace.first_visit("wrapper", &resolved.real) => {
            let exec_commands =
                shell::exec_commands(&read::text(&resolved.real)?, &candidate.path, &resolved.real);
            follow_commands(trace, invoker.within(&resolved), &exec_commands);
        }
        _ => {}
    }
    Some(resolved)
}

fn follow_commands(trace: &mut Trace<'_>, mut invoker: Invoker, commands: &[Vec<String>]) {
    for (program, args) in commands.iter().filter_map(|words| shell::program_and_arguments(words)) {
        match (program.as_str(), args) {
            ("cd", [dir]) => invoker.cwd.push(dir),
            // A script may never reach this line, so a program that is missing is no error.
            _ => _ = follow(trace, &invoker, program, args),
        }
    }
}
