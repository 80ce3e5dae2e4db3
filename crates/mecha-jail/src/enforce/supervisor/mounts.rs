//! Whether a file is on one of the sandbox's mounts. Only then can rules be applied to its path.
//!
//! A server also has files that are not: its standard streams, pipes, and whatever it was sent
//! over a socket. It can name each through `/proc/self/fd`.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;

use rustix::fs::{CWD, OFlags, Stat, makedev};
use rustix::io::Errno;

use super::resolve::Handle;
use super::{Result, errno, open};
use crate::context::{Call, SysResult};
use crate::enforce::restrict::HIDDEN_SOURCE;

/// Where a file lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Location {
    /// Below the sandbox's root.
    Inside,
    /// In the sandbox's own `/proc`.
    Proc,
    /// On the empty tmpfs that covers a hidden directory.
    Hidden,
    /// Anywhere else. So is a `proc` inside a grant, since it would show the supervisor itself.
    Outside,
}

pub(crate) struct Mounts {
    /// The host's `/proc`. The sandbox's own does not show the monitor.
    pub(super) proc: OwnedFd,
    /// The standard streams, and the access mode that each was opened with.
    streams: Vec<(Stat, OFlags)>,
    by_id: HashMap<u64, Location>,
}

impl Mounts {
    /// This process must still be in the host's root.
    pub(crate) fn new(streams: &[OwnedFd; 3]) -> SysResult<Self> {
        let describe =
            |fd| Ok((rustix::fs::fstat(fd)?, rustix::fs::fcntl_getfl(fd)? & OFlags::ACCMODE));
        let streams = streams.iter().map(describe).collect::<Result<_>>().call("fstat")?;
        let proc = open(CWD, "/proc", OFlags::PATH | OFlags::DIRECTORY).call("open")?;
        Ok(Self { proc, streams, by_id: HashMap::new() })
    }

    pub(super) fn locate(&mut self, mount_id: u64) -> Result<Location> {
        if !self.by_id.contains_key(&mount_id) {
            let mut file = File::from(open(&self.proc, "self/mountinfo", OFlags::RDONLY)?);
            let mut table = Vec::with_capacity(16 << 10);
            file.read_to_end(&mut table).map_err(errno)?;
            self.by_id = String::from_utf8_lossy(&table).lines().filter_map(parse).collect();
        }
        Ok(self.by_id.get(&mount_id).copied().unwrap_or(Location::Outside))
    }

    /// A file from outside may be opened only if it is in no directory, as a pipe is, or if it is a
    /// standard stream that already has this access mode.
    pub(super) fn check_outside(&self, file: &Handle, access: OFlags) -> Result {
        let (path, status) = (file.path.as_os_str().as_encoded_bytes(), &file.status);
        let inode = (makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino);
        let is_stream = self.streams.iter().any(|(stream, mode)| {
            (stream.st_dev, stream.st_ino) == inode && [access, OFlags::RDWR].contains(mode)
        });
        let is_anonymous = !path.starts_with(b"/") || path.starts_with(b"/memfd:");
        if is_anonymous || is_stream { Ok(()) } else { Err(Errno::ACCESS) }
    }
}

/// One line of `mountinfo`, in which spaces in paths are escaped.
fn parse(line: &str) -> Option<(u64, Location)> {
    let (mount, file_system) = line.split_once(" - ")?;
    let (mut mount, mut file_system) = (mount.split(' '), file_system.split(' '));
    let id = mount.next()?.parse().ok()?;
    Some(match (file_system.next()?, file_system.next()?, mount.nth(3)?) {
        ("proc", _, "/proc") => (id, Location::Proc),
        ("proc", ..) => (id, Location::Outside),
        ("tmpfs", HIDDEN_SOURCE, _) => (id, Location::Hidden),
        _ => (id, Location::Inside),
    })
}
