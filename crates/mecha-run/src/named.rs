//! NAME: a server of any of the user's clients or `mecha.toml` files.

use std::path::Path;

use clap::Parser;
use mecha::config::{Definition, Dialect, Loader};
use mecha_adopt::{AdoptError, Inventory, Launch, Start};

use crate::args::{Cli, Command, ServeFlags, TargetFlags};
use crate::failure::Failure;
use crate::target::{Target, working_directory};

/// The target of a subcommand that starts servers. With no other TARGET, `only` may be any server.
pub(crate) fn target(flags: &TargetFlags, only: Option<&str>) -> Result<Target, Failure> {
    resolve(flags, only, false)
}

/// The same for a subcommand that starts none, and so needs no consent for a project's entry.
pub(crate) fn target_to_show(flags: &TargetFlags, only: Option<&str>) -> Result<Target, Failure> {
    resolve(flags, only, true)
}

/// Whether `name` would be looked up among all servers, and is that of one or more.
pub(crate) fn is_known(flags: &TargetFlags, name: &str) -> bool {
    let find = |here: &Path| Inventory::find(&Loader::from_env(), here, name, flags.entry.origin());
    flags.names_no_servers()
        && working_directory()
            .is_ok_and(|here| !matches!(find(&here), Err(AdoptError::NoSuchServer { .. })))
}

fn resolve(flags: &TargetFlags, only: Option<&str>, only_shows: bool) -> Result<Target, Failure> {
    let Some(name) = only.filter(|_| flags.names_no_servers()) else {
        let mut target = Target::resolve(flags, only)?;
        // A trial of `protect` has grants that the user is yet to get pinned, or fewer.
        let entries = target.file.entries.iter_mut().filter(|_| flags.entry.is_given());
        for tried in
            entries.flat_map(|it| &mut it.definition).filter(|it| it.sandbox.discard_writes)
        {
            tried.set_pin(mecha_pins::with_own_grants(tried));
        }
        return Ok(target);
    };
    let (loader, here, origin) = (Loader::from_env(), working_directory()?, flags.entry.origin());
    let server = match Inventory::find(&loader, &here, name, origin) {
        // It may be a group of mecha.toml.
        Err(error @ AdoptError::NoSuchServer { .. }) => {
            return Target::resolve(flags, only).map_err(|_| error.into());
        }
        found => found?,
    };
    let consented = origin.is_some() || (only_shows && server.dialect != Dialect::Mecha);
    match server.start(&loader, &here, consented)? {
        Start::File(file, directory) => {
            Target::of_files(flags, only, vec![file], server.dialect, directory)
        }
        Start::Entry(launch) => {
            launch.take_variables()?;
            of_launch(&launch)?.overridden(flags, &here)
        }
    }
}

/// What an entry's `mecha-run` would serve.
fn of_launch(launch: &Launch) -> Result<Target, Failure> {
    let flags = serve_flags(&launch.words)?;
    Target::resolve_in(&flags.target, flags.only.as_deref(), launch.directory.clone())
}

/// The server of an entry that has one.
pub(crate) fn definition(launch: &Launch) -> Result<Definition, String> {
    let target = of_launch(launch).map_err(|failure| failure.message)?;
    Ok(target.definitions().next().ok_or("it has no server")?.clone())
}

/// Parses an entry's command line. The pass-through form has some of the flags of `serve`.
pub(crate) fn serve_flags(words: &[String]) -> Result<ServeFlags, Failure> {
    let rest = words.iter().skip(1 + usize::from(words.get(1).is_some_and(|it| it == "serve")));
    // The parser's own message could quote a secret.
    let refused = |why: &dyn std::fmt::Display| {
        Failure::usage(format!("mecha-run refuses the entry's arguments: {why}"))
    };
    match Cli::try_parse_from(["mecha-run", "serve"].into_iter().chain(rest.map(String::as_str))) {
        Ok(Cli { subcommand: Some(Command::Serve(flags)), .. }) => Ok(*flags),
        Ok(_) => Err(refused(&"they are not those of `serve`")),
        Err(error) => Err(refused(&error.kind())),
    }
}
