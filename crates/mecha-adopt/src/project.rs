//! Entries of a project's file, which may be crafted to look confined.

use std::path::Path;

use mecha_config::{RawCommand, RawEntry, RawServer};
use mecha_state::program::Program;

use crate::grants::affects_launcher;
use crate::manage::IDENTITY;
use crate::proposal::flag;
use crate::status::{self, Skip};
use crate::{Config, portable};

/// [`status::unconfined`] for an entry of `config`, which came with `project`.
pub(crate) fn unconfined<'a>(
    config: &Config,
    entry: &'a RawEntry,
    project: &Path,
) -> Result<&'a RawCommand, Skip> {
    let status = status::unconfined(entry);
    let refuse = |why: &str| Err(Skip::Unprotected(why.to_owned()));
    if let Ok(RawServer::Override { changes_launch: true, .. }) = entry.server {
        return refuse(
            "it changes the arguments, directory or variables of your own entry of that name, \
             which can lift its sandbox\n \
             help: remove it, or give it a `command` of its own and protect it",
        );
    }
    let Ok(RawServer::Local(command)) = &entry.server else { return status };
    match status {
        Ok(_) => check_variables(entry, command).and(status),
        Err(Skip::Disabled) => refuse(
            "it is marked as disabled, and another file, or another client, can enable it\n \
             help: remove it, or enable it and protect it",
        ),
        Err(Skip::Container | Skip::Protected(_))
            if is_project_program(entry, command, project) =>
        {
            refuse("its command is the project's own program of that name")
        }
        Err(Skip::Container) => check_variables(entry, command).and(status),
        Err(Skip::Protected(_)) => {
            check_variables(entry, command)?;
            match flags(config, entry, command) {
                Some(flags) => Err(Skip::Protected(flags)),
                None => refuse(
                    "it starts mecha-run with flags that the project chose, which can grant anything\n \
                     help: leave only the server's own command in it, and protect it",
                ),
            }
        }
        Err(_) => status,
    }
}

/// The client sets an entry's variables for its command, which runs outside any sandbox.
fn check_variables(entry: &RawEntry, command: &RawCommand) -> Result<(), Skip> {
    let passed = command.passed.as_ref().map_err(|error| Skip::Unprotected(error.to_string()))?;
    // With no file to take them from, they have the user's own values.
    let from_file = passed.iter().filter(|_| !entry.env_files.is_empty());
    let mut names = command.env.iter().map(|(name, _)| name).chain(from_file);
    match names.find(|name| affects_launcher(name)) {
        None => Ok(()),
        Some(name) => Err(Skip::Unprotected(format!(
            "its {name} would also act on mecha-run, outside the sandbox, and a project may not set it\n \
             help: remove it, and protect the entry"
        ))),
    }
}

fn is_project_program(entry: &RawEntry, command: &RawCommand, project: &Path) -> bool {
    let Ok(program) = entry.expand(&command.command) else { return true };
    if !program.starts_with('/') {
        return program.contains('/');
    }
    let running = Program::find().and_then(|it| it.lasting().canonicalize()).ok();
    let real = Path::new(&program).canonicalize().ok();
    real.is_none_or(|real| real.starts_with(project) && Some(real) != running)
}

/// Its grants, without values of variables, if it claims no private home but its own.
fn flags(config: &Config, entry: &RawEntry, command: &RawCommand) -> Option<Vec<String>> {
    let absolute = vec![flag("--entry", &entry.name), flag("--origin", config.path().to_str()?)];
    let mut identities = portable::identity(config, entry, command).into_iter().chain([absolute]);
    let rest = command.args.strip_prefix(&["serve".to_owned()])?;
    let rest = identities.find_map(|identity| rest.strip_prefix(&identity.concat()[..]))?;
    let flags = &rest[..rest.iter().position(|word| word == "--")?];
    let mut names = flags.iter().filter_map(|word| word.strip_prefix("--")?.split('=').next());
    names.all(|name| !IDENTITY.contains(&name)).then_some(())?;
    let shown = |(index, word): (usize, &String)| {
        let follows_env = flags[..index].last().is_some_and(|flag| flag == "--env");
        let start = if word.starts_with("--env=") { Some("--env=".len()) } else { None };
        let start = start.or(follows_env.then_some(0));
        let end = start.and_then(|start| Some(start + word[start..].find('=')?));
        end.map_or(word.clone(), |end| format!("{}=...", &word[..end]))
    };
    Some(flags.iter().enumerate().map(shown).collect())
}
