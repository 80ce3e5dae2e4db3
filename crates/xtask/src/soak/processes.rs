//! Finding and signalling this program's descendants, and no other process.

use std::collections::HashMap;
use std::fs;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal};

use crate::Result;

/// A descendant, held by a descriptor so that a reused id cannot misdirect a signal.
pub(super) struct Process {
    pub(super) pid: Pid,
    handle: OwnedFd,
}

/// While it lives, orphans stay descendants of this program. Dropping it kills those that are left.
pub(super) struct Subreaper(());

impl Subreaper {
    pub(super) fn begin() -> Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        Ok(Self(()))
    }
}

impl Drop for Subreaper {
    fn drop(&mut self) {
        for process in descendants(process::getpid()).into_iter().flat_map(adopt) {
            let _ended_already = process.signal(Signal::KILL);
        }
    }
}

/// The only way to get a [`Process`]. Its descent is checked once the descriptor is held.
pub(super) fn adopt(pid: Pid) -> Result<Process> {
    let handle = process::pidfd_open(pid, PidfdFlags::empty())?;
    if !ancestors(pid).any(|ancestor| ancestor == process::getpid()) {
        return Err(format!("process {pid} does not descend from the soak").into());
    }
    Ok(Process { pid, handle })
}

impl Process {
    pub(super) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(process::pidfd_send_signal(&self.handle, signal)?)
    }

    pub(super) fn has_ended(&self) -> bool {
        let mut handles = [PollFd::new(&self.handle, PollFlags::IN)];
        poll(&mut handles, Some(&Timespec::default())) == Ok(1)
    }
}

/// Zombies are among them.
pub(super) fn descendants(root: Pid) -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
    {
        if let Some(parent) = parent(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut found, mut unvisited) = (Vec::new(), vec![root]);
    while let Some(pid) = unvisited.pop() {
        let own = children.remove(&pid).unwrap_or_default();
        found.extend(&own);
        unvisited.extend(own);
    }
    found
}

/// Its parent first.
pub(super) fn ancestors(pid: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(parent(pid), |&pid| parent(pid))
}

pub(super) fn arguments(pid: Pid) -> Vec<String> {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split_terminator('\0').map(str::to_owned).collect()
}

/// The kernel's letter for it: `T` is stopped, and `Z` a zombie.
pub(super) fn state(pid: Pid) -> Option<char> {
    stat(pid, 0)
}

pub(super) fn describe(pid: Pid) -> String {
    format!("{pid} ({}) {}", state(pid).unwrap_or('?'), arguments(pid).join(" "))
}

fn parent(pid: Pid) -> Option<Pid> {
    Pid::from_raw(stat(pid, 1).filter(|&parent| parent > 0)?)
}

/// A field of those after the name, which may itself hold spaces and brackets.
fn stat<T: std::str::FromStr>(pid: Pid, field: usize) -> Option<T> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&line).rsplit_once(") ")?.1.split(' ').nth(field)?.parse().ok()
}

#[cfg(test)]
#[test]
fn only_a_descendant_can_be_signalled() {
    let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    let pid = Pid::from_child(&child);
    assert!(descendants(process::getpid()).contains(&pid));
    assert!(adopt(process::getpid()).is_err());

    let adopted = adopt(pid).unwrap();
    assert!(!adopted.has_ended());
    adopted.signal(Signal::KILL).unwrap();
    child.wait().unwrap();
    assert!(adopted.has_ended());
}
