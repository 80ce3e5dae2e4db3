//! An unconfined server as the helper's child. The helper kills all of the server's descendants
//! when the server ends, or the control socket does.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use mecha_jail::Request;
use mecha_jail::subreaper::{Program, Started};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;

use crate::backend::native::Control;
use crate::backend::{exec_error, report, streams};
use crate::process::Signals;
use crate::{Exit, Plan, Process, SandboxError, Streams, helper};

/// `None` if the helper cannot be run or is of another version, and so started nothing.
pub(super) async fn start(
    plan: &Plan,
    helper: &Path,
    wanted: Streams,
) -> Option<Result<Process, SandboxError>> {
    let program = Program {
        path: plan.program.clone().into(),
        args: plan.details.args.expose().to_vec(),
        env: plan
            .details
            .env
            .expose()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
        cwd: plan.cwd.clone().into(),
    };
    let (streams, pipes) = streams::open(wanted).ok()?;
    let (helper, socket) = helper::spawn(helper, helper::SUBREAPER).ok()?;
    let mut control = Control::new(plan, socket);
    control.send(&program, &streams.each_ref().map(AsFd::as_fd)).await.ok()?;
    Some(match control.next::<Started>().await.ok()?? {
        Ok(server) => Ok(Process::spawn(pipes, report(plan, []), |signals| {
            wait_for_exit(helper, control, server, signals)
        })),
        Err(errno) => Err(exec_error(&plan.program, &io::Error::from_raw_os_error(errno))),
    })
}

async fn wait_for_exit(
    mut helper: Child,
    mut control: Control,
    server: u32,
    mut signals: Signals,
) -> Exit {
    let status = loop {
        tokio::select! {
            status = control.next() => break status.ok().flatten(),
            signal = signals.next() => {
                // A helper that someone has stopped would pass on no signal.
                signal_group(helper.id(), Signal::CONT);
                let _gone = control.send(&Request::Signal(signal), &[]).await;
            }
        }
    };
    if status.is_none() {
        signal_group(Some(server), Signal::KILL);
    }
    let _reaped = helper.wait().await;
    status.map_or_else(
        || Exit::default().with_cause("the sandbox's helper was ended"),
        |status| ExitStatus::from_raw(status).into(),
    )
}

fn signal_group(leader: Option<u32>, signal: Signal) {
    if let Some(leader) = leader.and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _gone = kill_process_group(leader, signal);
    }
}
