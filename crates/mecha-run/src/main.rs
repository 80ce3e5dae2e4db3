//! A sandboxed launcher for MCP servers: the command line.
//!
//! This crate reads arguments and prints. The `mecha` library does the work.
#![forbid(unsafe_code)]

mod args;
mod call;
mod check;
mod completions;
mod content;
mod descriptors;
mod doctor;
mod events;
mod explain;
mod failure;
mod history;
mod log;
mod login;
mod man;
mod manage;
mod named;
mod output;
mod passthrough;
mod pin;
mod prepare;
mod protect;
mod serve;
mod session;
mod signals;
mod store;
mod target;
mod token;
mod tools;
mod trust;
mod upgrade;

use std::pin::Pin;
use std::process::ExitCode;
use std::time::Duration;

use mecha::config::Backend;
use mecha_sandbox::Prefork;
use mecha_terminal::stderr;

use crate::args::{Cli, Command};
use crate::failure::{Code, Failure};

/// How long the last lines may take to be written to standard error.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

fn main() -> ExitCode {
    mecha::sandbox::init();
    // `doctor` starts this program as its probe.
    mecha_harness::suite::init();
    let cli = Cli::from_command_line();
    let is_serve = matches!(cli.subcommand, Some(Command::Serve(_)));
    if matches!(&cli.subcommand, Some(Command::Serve(flags)) if flags.log_format == "json") {
        mecha_terminal::json_log::turn_on();
    }
    if is_serve && std::process::id() == 1 {
        let failed = |error| Failure::other(format!("cannot run as PID 1: {error}")).report().0;
        return mecha_service::init::run().unwrap_or_else(failed).into();
    }
    let ahead = fork_ahead(&cli);
    // A client runs these two, and may never read their standard error.
    let is_for_a_client = is_serve || cli.subcommand.is_none();
    log::install(is_serve);
    if is_for_a_client || matches!(cli.subcommand, Some(Command::Call { .. })) {
        history::begin();
    }
    let code = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let code = runtime.block_on(run(cli, ahead));
            if !is_for_a_client && !code.is_of_a_signal() && !stderr::flush(FLUSH_TIMEOUT) {
                runtime.block_on(flush_for_a_pager());
            }
            // After a signal, a write to a pipe that nobody reads may still be blocked.
            runtime.shutdown_background();
            code
        }
        Err(error) => {
            let code = if cli.subcommand.is_some() { Code::FAILED } else { Code::NOT_CONFINED };
            Failure::new(code, format!("cannot start the event loop: {error}")).report()
        }
    };
    history::finish();
    stderr::flush(FLUSH_TIMEOUT);
    code.0.into()
}

/// Waits for a person to read the last errors, however long that takes, unless a signal comes.
async fn flush_for_a_pager() {
    let _either_way = signals::interruptible(async {
        let _joined = tokio::task::spawn_blocking(|| stderr::flush(Duration::MAX)).await;
        Ok(Code::SUCCESS)
    })
    .await;
}

/// Forks the helper while this process has one thread, and has read no file and no variable.
fn fork_ahead(cli: &Cli) -> Option<Prefork> {
    let policy = &cli.server.policy;
    let is_native = matches!(policy.backend, None | Some(Backend::Auto | Backend::Native));
    match cli.subcommand {
        None if is_native && policy.image.is_none() => Some(Prefork::for_one(!policy.network)),
        Some(Command::Serve(_)) => Some(Prefork::for_many()),
        _ => None,
    }
}

async fn run(cli: Cli, ahead: Option<Prefork>) -> Code {
    let work = match cli.subcommand {
        None => boxed(|| passthrough::run(cli.server, ahead)),
        Some(Command::Protect(flags)) => boxed(|| protect::run(flags)),
        Some(Command::Allow(flags)) => boxed(|| manage::allow(flags)),
        Some(Command::Revoke(flags)) => boxed(|| manage::revoke(flags)),
        Some(Command::Tools { only, target, json }) => {
            boxed(move || tools::run(only, target, json))
        }
        Some(Command::Call { words, target, json }) => {
            boxed(move || call::run(words, target, json))
        }
        Some(Command::Serve(flags)) => boxed(|| serve::run(*flags)),
        Some(Command::Check(flags)) => boxed(|| check::run(*flags)),
        Some(Command::Explain { only, target, json }) => {
            boxed(move || explain::run(only, target, json))
        }
        Some(Command::Prepare { only, target }) => boxed(move || prepare::run(only, target)),
        Some(Command::Upgrade { only, target, yes, dry_run }) => {
            boxed(move || upgrade::run(only, target, upgrade::Options { yes, dry_run }))
        }
        Some(Command::Pin { only, target, check }) => boxed(move || pin::run(only, target, check)),
        Some(Command::Token { renew }) => boxed(move || token::run(renew)),
        Some(Command::Trust { revoke }) => boxed(move || trust::run(revoke)),
        Some(Command::Login { only, target, no_browser }) => {
            boxed(move || login::log_in(only, target, no_browser))
        }
        Some(Command::Logout { only, target }) => boxed(|| login::log_out(only, target)),
        Some(Command::Store(command)) => boxed(|| store::run(command)),
        Some(Command::Completions { shell }) => boxed(move || completions::run(shell)),
        Some(Command::Schema) => boxed(|| async {
            let schema = mecha::config::MECHA_TOML_SCHEMA.to_owned();
            output::result(schema).await.map(|()| Code::SUCCESS)
        }),
        Some(Command::List { json, names }) => boxed(move || history::list::run(json, names)),
        Some(Command::Log(flags)) => boxed(|| history::log::run(flags)),
        Some(Command::Man) => boxed(man::run),
        Some(Command::Doctor { json }) => boxed(move || doctor::run(json)),
    };
    work.await.unwrap_or_else(|failure| failure.report())
}

/// Puts a command's future on the heap. Inline, `run` would touch the stack space of all commands.
#[inline(never)]
fn boxed<F>(command: impl FnOnce() -> F) -> Pin<Box<dyn Future<Output = F::Output>>>
where
    F: Future + 'static,
{
    Box::pin(command())
}
