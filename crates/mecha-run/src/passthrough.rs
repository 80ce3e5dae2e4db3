//! `mecha-run [POLICY] -- CMD`: confine one process, and pass its standard streams through.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use mecha::config::Definition;
use mecha::sandbox::Stdio;
use mecha::sandbox::{Child, Launch, Sandbox, SandboxError, SandboxErrorKind};
use mecha_history::Activity;

use crate::args::ServerFlags;
use crate::failure::{Code, Failure};
use crate::signals::{FORWARDED, Signals, TERMINATING};
use crate::{history, output, target};

pub(crate) async fn run(
    flags: ServerFlags,
    ahead: Option<mecha_sandbox::Prefork>,
) -> Result<Code, Failure> {
    let mut terminating = Signals::catch(TERMINATING).map_err(not_confined)?;
    let mut forwarded = Signals::catch(FORWARDED).map_err(not_confined)?;
    let (definition, here) = target::single(&flags).map_err(not_confined)?;
    let name = definition.server.label().to_owned();
    let record_failure = |failure: &Failure| {
        let error = failure.message.lines().next().map(str::to_owned);
        history::record(&name, Activity::Exited { error });
    };
    let (launch, timeout) = tokio::select! {
        biased;
        prepared = prepare(&flags, definition, &here) => prepared.inspect_err(record_failure)?,
        signal = terminating.next() => return Ok(Code::signal(signal)),
    };
    // The server may be running before this returns, so from here on signals are forwarded to it.
    let mut process = start(launch, timeout).await.inspect_err(record_failure)?;
    history::record(&name, Activity::Started);
    drop(ahead);
    if let Err(error) = release_stdio() {
        tracing::warn!("a stream that the server closes will stay open until it exits: {error}");
    }
    let mut was_stopped = false;
    let exit = loop {
        tokio::select! {
            exit = process.wait() => break exit,
            signal = terminating.next() => {
                was_stopped = true;
                process.signal(signal);
            }
            signal = forwarded.next() => process.signal(signal),
        }
    };
    let has_failed = exit.cause.is_some() || !(exit.success() || was_stopped);
    history::record(&name, Activity::Exited { error: has_failed.then(|| exit.to_string()) });
    for note in process.saved_files() {
        output::message("note", &note);
    }
    if let Some(cause) = &exit.cause {
        output::message("error", cause);
    }
    Ok(Code(exit.shell_code()))
}

async fn prepare(
    flags: &ServerFlags,
    definition: Definition,
    here: &Path,
) -> Result<(Launch, Duration), Failure> {
    let server = definition.server;
    if flags.call_timeout.is_some() {
        tracing::warn!("`--call-timeout` has no effect without a subcommand: no message is read");
    }
    let events = crate::events::open(flags.events.as_deref()).map_err(not_confined)?;
    crate::descriptors::raise_limit([&definition.sandbox].into_iter(), 1);
    let sandbox = Sandbox::new(definition.sandbox).with_events(events);
    let launch = sandbox.prepare(&server, here).await.map_err(refused)?;
    Ok((launch, server.startup_timeout))
}

async fn start(launch: Launch, timeout: Duration) -> Result<Child, Failure> {
    let label = launch.plan().server.clone();
    let started = tokio::time::timeout(timeout, launch.start(Stdio::Inherit)).await.map_err(|_| {
        Failure::new(Code::NOT_CONFINED, format!("server {label:?} did not start in {timeout:?}"))
            .with_help("allow more time with `--startup-timeout`")
    });
    started?.map_err(refused)
}

/// While this process holds the pipes too, the client cannot tell that the server closed one.
fn release_stdio() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}

fn refused(error: SandboxError) -> Failure {
    let code = match error.kind() {
        SandboxErrorKind::NotFound => Code::NOT_FOUND,
        SandboxErrorKind::NotExecutable => Code::NOT_EXECUTABLE,
        _ => Code::NOT_CONFINED,
    };
    Failure::new(code, error.to_string())
}

/// The subcommands' codes would be taken for the child's.
fn not_confined(failure: Failure) -> Failure {
    Failure { code: Code::NOT_CONFINED, ..failure }
}
