//! Helpers that are forked before the launcher has read anything, in place of being executed.
//!
//! Executing a large program again takes a fifth of a launch, and each copy relocates half a
//! megabyte for itself. A fork that is taken this early holds nothing of the host's but the variables,
//! which it wipes, and the arguments. It wipes those where `/proc` shows them; parsed copies stay in
//! PID 1's heap, which no server can read.

use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, OFlags};
use rustix::process::Pid;
use rustix::stdio;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::failure::{Call, Sys};
use super::{sys, warden};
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
    let strings = Strings::of_lone_thread(&stat).ok_or(io::ErrorKind::Unsupported)?;
    let (ours, theirs) = UnixStream::pair()?;
    sys::hear_of_children();
    let cores = (role == Role::HelperInNamespaces).then(Cores::now).flatten();
    let forked = sys::fork();
    // Both try, since either may run first. Both are done before the plan is passed.
    if let (Some(cores), Ok(child)) = (cores, &forked) {
        cores.send_elsewhere(*child);
    }
    match forked {
        Ok(Some(child)) => Ok((child, ours)),
        Ok(None) if leave_launcher(strings, theirs.as_fd()).is_err() => sys::exit(1),
        Ok(None) if role == Role::ForkServer => nursery(),
        Ok(None) => warden::live(role == Role::HelperInNamespaces),
        Err(failed) => Err(failed.errno.into()),
    }
}

/// The cores that the launcher may use, and those of them that it is not on.
struct Cores {
    all: CpuSet,
    others: CpuSet,
}

impl Cores {
    fn now() -> Option<Self> {
        let all = sched_getaffinity(None).ok().filter(|all| all.count() > 1)?;
        let mut others = all;
        others.unset(sched_getcpu());
        Some(Self { all, others })
    }

    /// Moves a process, by default this one, and frees it again. Some kernels leave a fork on its
    /// parent's core, where a head start only delays the plan.
    fn send_elsewhere(&self, process: Option<Pid>) {
        for cores in [&self.others, &self.all] {
            let _only_slower_without = sched_setaffinity(process, cores);
        }
    }
}

/// Where the kernel put this process's arguments and variables.
#[derive(Debug, PartialEq)]
struct Strings {
    arguments: Range<usize>,
    variables: Range<usize>,
}

impl Strings {
    /// From `/proc/self/stat`, unless that counts more than one thread.
    fn of_lone_thread(stat: &str) -> Option<Self> {
        // The second field is the program's name, which may hold anything.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_ascii_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse().ok().filter(|&n: &usize| n > 0);
        (field(20)? == 1).then_some(())?;
        Some(Self { arguments: field(48)?..field(49)?, variables: field(50)?..field(51)? })
    }
}

/// Makes this process what an executed helper is: no variable, no stream but the socket, and out
/// of the terminal's reach.
fn leave_launcher(strings: Strings, socket: BorrowedFd<'_>) -> Sys {
    // SAFETY: the kernel names these ranges of this process's stack, which has one thread. No
    // reference into them is held, and a forked helper never returns to code that might read them.
    unsafe {
        sys::overwrite(strings.arguments, NAME);
        sys::overwrite(strings.variables, &[]);
    }
    let null = rustix::fs::open("/dev/null", OFlags::RDWR, Mode::empty()).call("open")?;
    stdio::dup2_stdout(&null).and(stdio::dup2_stderr(&null)).call("dup2")?;
    stand_alone(socket)
}

fn stand_alone(socket: BorrowedFd<'_>) -> Sys {
    rustix::process::setpgid(None, None).call("setpgid")?;
    stdio::dup2_stdin(socket).call("dup2")
}

fn nursery() -> ! {
    sys::block_signals(true);
    if sys::close_inherited().is_err() {
        sys::exit(1);
    }
    let launcher = stdio::stdin();
    let mut orders = wire::Receiver::default();
    while let Ok(Some(())) = orders.receive(launcher) {
        let helper = orders.fds.pop().and_then(|control| match sys::fork_sibling() {
            Ok(None) if stand_alone(control.as_fd()).is_ok() => warden::live(false),
            Ok(None) => sys::exit(1),
            forked => forked.ok().flatten(),
        });
        if wire::send(launcher, &helper.map(Pid::as_raw_pid), &[]).is_err() {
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
        let found = Strings::of_lone_thread(&format!("7 (a) 1 (b) {}\n", fields.join(" ")));
        assert_eq!(found, Some(Strings { arguments: 480..490, variables: 500..510 }));
    }

    #[test]
    fn a_process_with_threads_is_not_forked() {
        let error = std::thread::spawn(|| prefork(Role::Helper)).join().unwrap().unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::Unsupported);
    }
}
