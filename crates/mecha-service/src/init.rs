//! Being PID 1 of a container.
//!
//! PID 1 inherits every orphan and must reap it, which a process cannot do while its libraries wait
//! for children of their own. So PID 1 does only that, and the gateway is its child.

use std::future::poll_fn;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::task::Poll;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

const HEARD: [Signal; 5] = [Signal::CHILD, Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];

/// Runs this command line again as a child, passes signals on to it, and returns its exit code.
pub fn run() -> io::Result<u8> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let catch = |it: Signal| signal(SignalKind::from_raw(it.as_raw())).map(|heard| (it, heard));
        let mut signals = HEARD.into_iter().map(catch).collect::<io::Result<Vec<_>>>()?;
        let (mut command, mut words) =
            (Command::new(std::env::current_exe()?), std::env::args_os());
        let child =
            Pid::from_child(&command.arg0(words.next().unwrap_or_default()).args(words).spawn()?);
        loop {
            let next = poll_fn(|context| {
                let mut all = signals.iter_mut();
                let next =
                    all.find_map(|(it, heard)| heard.poll_recv(context).is_ready().then_some(*it));
                next.map_or(Poll::Pending, Poll::Ready)
            })
            .await;
            if next != Signal::CHILD {
                kill_process(child, next)?;
            }
            while let Some((ended, status)) = wait(WaitOptions::NOHANG)? {
                if ended == child {
                    let code =
                        status.exit_status().or(status.terminating_signal().map(|it| 128 + it));
                    return Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1));
                }
            }
        }
    })
}
