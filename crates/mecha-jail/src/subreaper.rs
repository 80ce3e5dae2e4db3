//! The helper of the `none` backend. It confines nothing: it is the server's parent, adopts its
//! orphans, and kills them all when the server or the launcher is gone.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io, thread};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::enforce::{CONTROL, monitor, sys};
use crate::{Request, wire};

/// What to run. It travels with the server's three standard streams, and holds secrets.
#[derive(Serialize, Deserialize)]
pub struct Program {
    /// The program's path.
    pub path: OsString,
    /// The arguments after its name.
    pub args: Vec<String>,
    /// The whole environment.
    pub env: Vec<(String, OsString)>,
    /// The working directory.
    pub cwd: OsString,
}

/// The first answer: the server's id, or the number of the error that kept it from starting. The
/// second is its status as `wait` gave it, once no process is left.
pub type Started = Result<u32, i32>;

/// Serves as the subreaper, with the control socket as standard input, and exits.
pub fn run() -> ! {
    sys::exit(serve().map_or(1, |()| 0))
}

fn serve() -> io::Result<()> {
    sys::reset_sigchld();
    process::set_child_subreaper(Some(process::getpid()))?;
    let (program, streams) = monitor::receive()?;
    let started: Started = spawn(program, streams)
        .map_err(|error| error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error()));
    // Only now, since the server would inherit the mask.
    sys::block_signals();
    // If the launcher is dead already, the next read says so.
    let _gone = wire::send(CONTROL, &started, &[]);
    let Some(server) = started.ok().and_then(|id| Pid::from_raw(id.cast_signed())) else {
        return Ok(());
    };
    let forwarding = thread::Builder::new().spawn(move || forward_signals(server));
    let status = forwarding.and_then(|_detached| reap_until(server));
    let _gone = process::kill_process_group(server, Signal::KILL);
    kill_descendants();
    wire::send(CONTROL, &status?, &[])
}

fn spawn(program: Program, [input, output, error]: [OwnedFd; 3]) -> io::Result<u32> {
    let mut command = Command::new(program.path);
    command.args(program.args).env_clear().envs(program.env).current_dir(program.cwd);
    Ok(command.process_group(0).stdin(input).stdout(output).stderr(error).spawn()?.id())
}

fn forward_signals(server: Pid) {
    let mut requests = wire::Receiver::default();
    while let Ok(Some(Request::Signal(number))) = requests.receive(CONTROL) {
        let Some(signal) = Signal::from_named_raw(number) else { continue };
        // The server may have moved to another group.
        if process::kill_process_group(server, signal).is_err() || signal == Signal::KILL {
            let _gone = process::kill_process(server, signal);
        }
    }
    let _gone = process::kill_process(server, Signal::KILL);
}

fn reap_until(server: Pid) -> io::Result<i32> {
    loop {
        match retry_on_intr(|| process::wait(WaitOptions::empty()))? {
            Some((child, status)) if child == server => return Ok(status.as_raw()),
            _ => {}
        }
    }
}

/// Kills one generation at a time, since this process adopts the children of each that dies. It
/// stops at those that it may not signal, such as one that `sudo` started.
fn kill_descendants() {
    while has_child(WaitId::All) {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = entries.filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?));
        // A child's id is not reused before it is reaped, so this kills no other process.
        let killed: Vec<_> = ids
            .filter(|&id| has_child(WaitId::Pid(id)))
            .filter(|&id| process::kill_process(id, Signal::KILL).is_ok())
            .collect();
        if killed.is_empty() {
            return;
        }
        for child in killed {
            let _status = retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
        }
    }
}

fn has_child(which: WaitId<'_>) -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(which, peek).is_ok()
}
