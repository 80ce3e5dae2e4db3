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

use std::process::ExitCode;

use crate::args::{Cli, Command};
use crate::failure::{Code, Failure};

fn main() -> ExitCode {
    // The sandbox's `init`, and the probe of `doctor`.
    mecha_harness::init();
    let cli = Cli::from_command_line();
    notes::install();
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let code = runtime.block_on(run(cli));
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

async fn run(cli: Cli) -> ExitCode {
    let outcome = match cli.subcommand {
        None => passthrough::run(cli.server).await,
        Some(Command::Protect(flags)) => protect::run(flags).await,
        Some(Command::Tools { target, json }) => tools::run(target, json).await,
        Some(Command::Call { tool, arguments, target, json }) => {
            call::run(&tool, arguments, target, json).await
        }
        Some(Command::Serve(flags)) => serve::run(flags).await,
        Some(Command::Check(flags)) => check::run(*flags).await,
        Some(Command::Explain { only, target, json }) => explain::run(only, target, json).await,
        Some(Command::Prepare { only, target, upgrade }) => {
            prepare::run(only, target, upgrade).await
        }
        Some(Command::Pin { only, target, check }) => pin::run(only, target, check).await,
        Some(Command::Token { renew }) => token::run(renew).await,
        Some(Command::Trust { revoke }) => trust::run(revoke).await,
        Some(Command::Login { only, target, no_browser }) => {
            login::log_in(only, target, no_browser).await
        }
        Some(Command::Logout { only, target }) => login::log_out(only, target).await,
        Some(Command::Store(command)) => store::run(command).await,
        Some(Command::Completions { shell }) => completions::run(shell).await,
        Some(Command::Schema) => output::result(mecha::config::MECHA_TOML_SCHEMA.to_owned())
            .await
            .map(|()| Code::Success),
        Some(Command::Man) => man::run().await,
        Some(Command::Doctor { json }) => return doctor::run(json).await,
    };
    outcome.unwrap_or_else(|failure| failure.report()).into()
}
