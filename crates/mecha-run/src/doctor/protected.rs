//! An entry that starts through `mecha-run`: whether its launch has a plan, and its package.

use std::path::Path;

use clap::Parser;
use mecha::sandbox::{Plan, Sandbox, SandboxErrorKind};
use mecha_config::{RawCommand, RawEntry};

use super::finding::{Finding, Status};
use crate::args::{Cli, Command};
use crate::failure::Failure;
use crate::target::{self, Target};

const TOPIC: &str = "clients";

const PRUNED: &str = "is not in the store, so its next start must fetch it, which takes a network \
    and can outlast the client's timeout\n help: run `mecha-run prepare NAME`";

/// The plans of the entry's servers when it starts in `start`, or why one cannot start. There are
/// none if only the client knows one of the entry's flags.
pub(super) async fn plans(
    entry: &RawEntry,
    command: &RawCommand,
    start: &Path,
) -> Result<Vec<Plan>, Finding> {
    // Up to the server's own program.
    let needed = command.args.iter().position(|word| word == "--").map_or(usize::MAX, |at| at + 2);
    let mut words = vec!["mecha-run".to_owned()];
    for (index, word) in command.args.iter().enumerate() {
        match entry.expand(word) {
            Err(_) if index < needed => return Ok(Vec::new()),
            expanded => words.push(expanded.unwrap_or_default()),
        }
    }
    // The parser's own message could quote a secret.
    let cli = Cli::try_parse_from(words).map_err(|error| {
        let detail = format!("mecha-run refuses its arguments: {}", error.kind());
        Finding::new(TOPIC, Status::Problem, detail).or_fix("run the entry's command to see which")
    })?;
    let problem = |failure: Failure| Finding::of_message(TOPIC, Status::Problem, &failure.message);
    let (definitions, was_fetched) = match cli.subcommand {
        None => (vec![target::single_in(&cli.server, start).map_err(problem)?], false),
        Some(Command::Serve(flags)) => {
            let target = Target::resolve_in(&flags.target, flags.only.as_deref(), start.into());
            let definitions = target.map_err(problem)?.definitions().cloned().collect();
            (definitions, flags.target.entry.is_given())
        }
        Some(_) => return Ok(Vec::new()),
    };
    let path = command.env.iter().find(|(name, _)| name == "PATH");
    let path = path.and_then(|(name, value)| Some((name, entry.expand(value).ok()?)));
    let mut plans = Vec::new();
    for mut definition in definitions.into_iter().filter(|it| it.server.remote.is_none()) {
        if let Some((name, value)) = &path {
            definition.server.env.entry((*name).clone()).or_insert_with(|| value.clone());
        }
        // Their values come from the client.
        definition.server.env_passthrough.clear();
        definition.server.env_from.clear();
        for secret in &definition.sandbox.secrets {
            definition.server.env.entry(secret.name.clone()).or_insert_with(|| "0".repeat(16));
        }
        let plan = Sandbox::new(definition.sandbox).plan(&definition.server, start).await;
        plans.push(plan.map_err(|error| {
            let topic = if error.kind() == SandboxErrorKind::NotFound { "runtime" } else { TOPIC };
            Finding::of_error(topic, Status::Problem, &error)
        })?);
    }
    let mut packages = plans.iter().filter_map(|plan| plan.details.package.as_ref());
    match packages.find(|package| was_fetched && package.pin.is_none()) {
        Some(package) => {
            Err(problem(Failure::other(format!("its package {} {PRUNED}", package.name))))
        }
        None => Ok(plans),
    }
}
