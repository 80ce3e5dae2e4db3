//! Forking the helper before the launcher has read anything, instead of executing it.
//!
//! Executing a large program again takes a fifth of a launch, and each copy relocates half a
//! megabyte for itself. A fork this early holds nothing of the host's but the variables and the
//! arguments. It wipes both where `/proc` shows them. Parsed copies of the arguments stay in
//! PID 1's heap, which no server can read.

use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use nix::sched::CloneFlags;
use rustix::fs::{Mode, OFlags};
use rustix::process::Pid;
use rustix::stdio;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::enforce::{CONTROL, monitor, sys};
use crate::{Role, wire};

/// What a helper's command line reads as.
const NAME: &[u8] = b"mecha-helper";

/// Forks a process for `role`, which ends at the EOF of the returned socket.
///
/// It is an error if this process has other threads, or code that the loader was told to add.
pub fn prefork(role: Role) -> io::Result<(Pid, UnixStream)> {
    if ["LD_PRELOAD", "LD_AUDIT"].iter().any(|name| std::env::var_os(name).is_some()) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let mut stat = String::with_capacity(1024);
    std::fs::File::open("/proc/self/stat")?.take(4096).read_to_string(&mut stat)?;
    let strings = Strings::if_single_threaded(&stat).ok_or(io::ErrorKind::Unsupported)?;
    let (ours, theirs) = UnixStream::pair()?;
    sys::reset_sigchld();
    let cores = (role == Role::HelperInNamespaces).then(cores).flatten();
    let forked = sys::fork();
    // Some kernels leave a fork on its parent's core, where it would only delay the plan. So it is
    // moved, and then allowed every core again. Both processes do that, since either may run first.
    if let (Some((others, all)), Ok(child)) = (cores, forked) {
        for cores in [others, all] {
            let _only_slower_without = sched_setaffinity(child, &cores);
        }
    }
    match forked {
        Ok(Some(child)) => Ok((child, ours)),
        Ok(None) if detach(strings, theirs.as_fd()).is_err() => sys::exit(1),
        Ok(None) if role == Role::ForkServer => fork_server(),
        Ok(None) => monitor::start(role == Role::HelperInNamespaces),
        Err(failed) => Err(failed.errno.into()),
    }
}

/// The cores that this process may use: without the one that it is on, and with it.
fn cores() -> Option<(CpuSet, CpuSet)> {
    let all = sched_getaffinity(None).ok().filter(|all| all.count() > 1)?;
    let mut others = all;
    others.unset(sched_getcpu());
    Some((others, all))
}

/// Where the kernel put this process's arguments and variables.
#[derive(Debug, PartialEq)]
struct Strings {
    arguments: Range<usize>,
    variables: Range<usize>,
}

impl Strings {
    /// From `/proc/self/stat`, unless that counts more than one thread.
    fn if_single_threaded(stat: &str) -> Option<Self> {
        // The second field is the program's name, which may hold anything.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_ascii_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse().ok().filter(|&n: &usize| n > 0);
        (field(20)? == 1).then_some(())?;
        Some(Self { arguments: field(48)?..field(49)?, variables: field(50)?..field(51)? })
    }
}

/// Makes this process like an executed helper: no variable, no stream but the socket, and no
/// signal from the terminal.
fn detach(strings: Strings, socket: BorrowedFd<'_>) -> io::Result<()> {
    for (range, text) in [(strings.arguments, NAME), (strings.variables, &[])] {
        let start = std::ptr::with_exposed_provenance_mut::<u8>(range.start);
        // SAFETY: the kernel names this range of this process's stack, which has one thread. No
        // reference into it is held, and a forked helper never returns to code that might read it.
        let memory = unsafe { std::slice::from_raw_parts_mut(start, range.len()) };
        let kept = text.len().min(memory.len().saturating_sub(2));
        memory.fill(0);
        memory[..kept].copy_from_slice(&text[..kept]);
        // The kernel then shows the command line only up to its first zero, and not its length.
        if let Some(last) = memory.last_mut() {
            *last = b' ';
        }
    }
    let null = rustix::fs::open("/dev/null", OFlags::RDWR, Mode::empty())?;
    stdio::dup2_stdout(&null).and(stdio::dup2_stderr(&null))?;
    adopt_socket(socket)
}

/// Starts a process group, with `socket` as its control socket.
fn adopt_socket(socket: BorrowedFd<'_>) -> io::Result<()> {
    rustix::process::setpgid(None, None)?;
    Ok(stdio::dup2_stdin(socket)?)
}

/// Forks a helper, as a child of the launcher, for each control socket that the launcher sends.
fn fork_server() -> ! {
    sys::block_signals();
    if sys::close_inherited().is_err() {
        sys::exit(1);
    }
    let mut requests = wire::Receiver::default();
    while let Ok(Some(())) = requests.receive(CONTROL) {
        let socket = requests.fds.pop();
        let helper = socket.and_then(|control| match sys::fork_with(CloneFlags::CLONE_PARENT) {
            Ok(None) if adopt_socket(control.as_fd()).is_ok() => monitor::start(false),
            Ok(None) => sys::exit(1),
            forked => forked.ok().flatten(),
        });
        if wire::send(CONTROL, &helper.map(Pid::as_raw_pid), &[]).is_err() {
            break;
        }
    }
    sys::exit(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strings_are_found_whatever_the_programs_name() {
        let fields: Vec<_> =
            (3..=52).map(|n| if n == 20 { 1 } else { n * 10 }.to_string()).collect();
        let found = Strings::if_single_threaded(&format!("7 (a) 1 (b) {}\n", fields.join(" ")));
        assert_eq!(found, Some(Strings { arguments: 480..490, variables: 500..510 }));
    }

    #[test]
    fn a_process_with_threads_is_not_forked() {
        let error = std::thread::spawn(|| prefork(Role::Helper)).join().unwrap().unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::Unsupported);
    }
}
