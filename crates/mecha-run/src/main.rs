//! A sandboxed launcher for MCP servers: the command line.
//!
//! This crate reads arguments and prints. The `mecha` library does the work.
#![forbid(unsafe_code)]

mod args;
mod call;
mod check;
mod completions;
mod descriptors;
mod discover;
mod doctor;
mod events;
mod explain;
mod failure;
mod login;
mod man;
mod notes;
mod output;
mod passthrough;
mod pin;
mod prepare;
mod protect;
mod serve;
mod session;
mod signals;
mod state;
mod store;
mod target;
mod token;
mod tools;
mod trust;

use std::pin::Pin;
use std::process::ExitCode;

use mecha::config::Backend;
use mecha_sandbox::Ahead;

use crate::args::{Cli, Command};
use crate::failure::{Code, Failure};

fn main() -> ExitCode {
    // The sandbox's `init`, and the probe of `doctor`.
    mecha_harness::init();
    let cli = Cli::from_command_line();
    let ahead = fork_ahead(&cli);
    notes::install();
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let code = runtime.block_on(run(cli, ahead));
            // After a signal, a write to a pipe that nobody reads may still be blocked.
            runtime.shutdown_background();
            code
        }
        Err(error) => {
            let code = if cli.subcommand.is_some() { Code::Failed } else { Code::NotConfined };
            Failure::new(code, format!("cannot start the event loop: {error}")).report().into()
        }
    }
}

/// Forks the helper while this process has one thread, and has read no file and no variable.
fn fork_ahead(cli: &Cli) -> Option<Ahead> {
    let policy = &cli.server.policy;
    let is_native = matches!(policy.backend, None | Some(Backend::Auto | Backend::Native));
    match cli.subcommand {
        None if is_native && policy.image.is_none() => Some(Ahead::for_one(!policy.network)),
        Some(Command::Serve(_)) => Some(Ahead::for_many()),
        _ => None,
    }
}

async fn run(cli: Cli, ahead: Option<Ahead>) -> ExitCode {
    let work = match cli.subcommand {
        None => alone(|| passthrough::run(cli.server, ahead)),
        Some(Command::Protect(flags)) => alone(|| protect::run(flags)),
        Some(Command::Tools { target, json }) => alone(move || tools::run(target, json)),
        Some(Command::Call { tool, arguments, target, json }) => {
            alone(move || async move { call::run(&tool, arguments, target, json).await })
        }
        Some(Command::Serve(flags)) => alone(|| serve::run(flags)),
        Some(Command::Check(flags)) => alone(|| check::run(*flags)),
        Some(Command::Explain { only, target, json }) => {
            alone(move || explain::run(only, target, json))
        }
        Some(Command::Prepare { only, target, upgrade }) => {
            alone(move || prepare::run(only, target, upgrade))
        }
        Some(Command::Pin { only, target, check }) => alone(move || pin::run(only, target, check)),
        Some(Command::Token { renew }) => alone(move || token::run(renew)),
        Some(Command::Trust { revoke }) => alone(move || trust::run(revoke)),
        Some(Command::Login { only, target, no_browser }) => {
            alone(move || login::log_in(only, target, no_browser))
        }
        Some(Command::Logout { only, target }) => alone(|| login::log_out(only, target)),
        Some(Command::Store(command)) => alone(|| store::run(command)),
        Some(Command::Completions { shell }) => alone(move || completions::run(shell)),
        Some(Command::Schema) => alone(|| async {
            let schema = mecha::config::MECHA_TOML_SCHEMA.to_owned();
            output::result(schema).await.map(|()| Code::Success)
        }),
        Some(Command::Man) => alone(man::run),
        Some(Command::Doctor { json }) => return alone(|| doctor::run(json)).await,
    };
    work.await.unwrap_or_else(|failure| failure.report()).into()
}

/// Keeps a command's future out of `run`, which would otherwise touch as much stack as all of them
/// need, whichever it runs.
#[inline(never)]
fn alone<F>(command: impl FnOnce() -> F) -> Pin<Box<dyn Future<Output = F::Output>>>
where
    F: Future + 'static,
{
    Box::pin(command())
}
