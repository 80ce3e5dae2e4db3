//! `mecha-run [POLICY] -- CMD`: confine one process, and pass its standard streams through.

use std::fs::File;
use std::io;
use std::time::Duration;

use mecha::sandbox::Stdio;
use mecha::sandbox::{Child, Launch, Sandbox, SandboxError, SandboxErrorKind};

use crate::args::ServerFlags;
use crate::failure::{Code, Failure};
use crate::signals::{FORWARDED, Signals, TERMINATING};
use crate::{output, target};

pub(crate) async fn run(
    flags: ServerFlags,
    ahead: Option<mecha_sandbox::Prefork>,
) -> Result<Code, Failure> {
    let mut terminating = Signals::catch(TERMINATING).map_err(not_confined)?;
    let mut forwarded = Signals::catch(FORWARDED).map_err(not_confined)?;
    let (launch, timeout) = tokio::select! {
        biased;
        prepared = prepare(&flags) => prepared?,
        signal = terminating.next() => return Ok(Code::signal(signal)),
    };
    // The server may be running before this returns, so from here on signals are forwarded to it.
    let mut process = start(launch, timeout).await?;
    drop(ahead);
    if let Err(error) = release_stdio() {
        tracing::warn!("a stream that the server closes will stay open until it exits: {error}");
    }
    let exit = loop {
        tokio::select! {
            exit = process.wait() => break exit,
            signal = terminating.next() => process.signal(signal),
            signal = forwarded.next() => process.signal(signal),
        }
    };
    for note in process.saved_files() {
        output::message("note", &note);
    }
    if let Some(cause) = &exit.cause {
        output::message("error", cause);
    }
    Ok(Code(exit.shell_code()))
}

async fn prepare(flags: &ServerFlags) -> Result<(Launch, Duration), Failure> {
    let (definition, here) = target::single(flags).map_err(not_confined)?;
    let server = definition.server;
    if flags.call_timeout.is_some() {
        tracing::warn!("`--call-timeout` has no effect without a subcommand: no message is read");
    }
    let events = crate::events::open(flags.events.as_deref()).map_err(not_confined)?;
    crate::descriptors::raise_limit([&definition.sandbox].into_iter(), 1);
    let sandbox = Sandbox::new(definition.sandbox).with_events(events);
    let launch = sandbox.prepare(&server, &here).await.map_err(refused)?;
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
