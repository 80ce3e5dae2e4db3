//! The `none` backend: the allowlist, no shell, a process group of its own.

use std::io;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};

use super::elastic::Elastic;
use crate::process::{SIGKILL, Signals};
use crate::{Exit, Pipes, Plan, Process, Report, SandboxError, Stdio};

pub(crate) fn start(plan: &Plan, stdio: Stdio) -> Result<Process, SandboxError> {
    let stream = || match stdio {
        Stdio::Piped => std::process::Stdio::piped(),
        Stdio::Inherit => std::process::Stdio::inherit(),
    };
    let mut child = Command::new(&plan.program)
        .args(plan.args.expose())
        .env_clear()
        .envs(plan.env.expose())
        .current_dir(&plan.cwd)
        .process_group(0)
        .stdin(stream())
        .stdout(stream())
        .stderr(stream())
        .spawn()
        .map_err(|error| super::exec_error(&plan.program, &error))?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    let report = Report {
        layers: vec!["environment allowlist".into()],
        gaps: plan.gaps.clone(),
        ..Report::default()
    };
    let pipes = pipes(&mut child);
    Ok(Process::supervised(pipes, report, |signals| supervise(child, group, signals)))
}

fn pipes(child: &mut Child) -> Option<Pipes> {
    Some(Pipes {
        stdin: Box::new(child.stdin.take()?),
        stdout: Box::new(Elastic::new(child.stdout.take()?)),
        stderr: Box::new(child.stderr.take()?),
    })
}

async fn supervise(mut child: Child, group: Group, mut signals: Signals) -> Exit {
    let status: io::Result<_> = loop {
        tokio::select! {
            status = child.wait() => break status,
            signal = signals.next() => group.signal(signal),
        }
    };
    status.map_or_else(|error| Exit::lost(error.to_string()), Exit::from)
}

/// The server's process group, which is killed when this is dropped.
struct Group(Option<Pid>);

impl Group {
    fn signal(&self, number: i32) {
        let (Some(leader), Some(signal)) = (self.0, Signal::from_named_raw(number)) else { return };
        // The leader may have moved to another group; it is unreaped here, so its id is still its own.
        if kill_process_group(leader, signal).is_err() || number == SIGKILL {
            let _gone = kill_process(leader, signal);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _gone = kill_process_group(leader, Signal::KILL);
        }
    }
}
