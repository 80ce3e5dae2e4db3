//! An unconfined server as the launcher's own child, in a process group that ends with it.

use std::io;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};

use crate::backend::{exec_error, report, streams};
use crate::process::{SIGKILL, Signals};
use crate::{Exit, Plan, Process, SandboxError, Streams};

/// Waits in the server's group for its input to end, as it does with the launcher, and kills the group.
const WATCHDOG: &str = "trap '' HUP INT QUIT TERM USR1 USR2; read -r never; kill -s KILL 0";

pub(super) fn start(plan: &Plan, wanted: Streams) -> Result<Process, SandboxError> {
    let failed = |error| exec_error(&plan.program, &error);
    let ([stdin, stdout, stderr], pipes) = streams::open(wanted).map_err(failed)?;
    let child = Command::new(&plan.program)
        .args(plan.details.args.expose())
        .env_clear()
        .envs(plan.details.env.expose())
        .current_dir(&plan.cwd)
        .process_group(0)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .spawn()
        .map_err(failed)?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    let watchdog = group.0.and_then(|leader| watchdog(leader).ok());
    let mut report = report(plan, []);
    report.gaps.push(match watchdog {
        Some(_) => "with no helper, a process that leaves its group outlives the launcher".into(),
        None => "with no helper and no /bin/sh, it outlives a launcher that is killed".into(),
    });
    Ok(Process::spawn(pipes, report, |signals| async move {
        let _watchdog = watchdog;
        wait_for_exit(child, group, signals).await
    }))
}

fn watchdog(leader: Pid) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG]).env_clear().current_dir("/").process_group(leader.as_raw_pid());
    let null = std::process::Stdio::null;
    shell.stdin(std::process::Stdio::piped()).stdout(null()).stderr(null()).spawn()
}

async fn wait_for_exit(mut child: Child, group: Group, mut signals: Signals) -> Exit {
    let status: io::Result<_> = loop {
        tokio::select! {
            status = child.wait() => break status,
            signal = signals.next() => group.signal(signal),
        }
    };
    status.map_or_else(|error| Exit::default().with_cause(error.to_string()), Exit::from)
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
