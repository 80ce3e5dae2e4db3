//! The thread that made a call: its memory, descriptors, directory and umask.
//!
//! It may be killed meanwhile, and its id be reused. That does no harm: the supervisor can read no
//! process outside the sandbox, and checks whatever it has read.

use std::ffi::CString;
use std::io::IoSliceMut;
use std::os::fd::OwnedFd;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::{Result, errno};

const PATH_MAX: usize = libc::PATH_MAX as usize;
const MIN_PAGE_SIZE: u64 = 4096;
/// From Linux 6.9.
const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL.cast_unsigned());

pub(super) struct Caller {
    proc: OwnedFd,
    /// Its id outside the sandbox.
    thread: i32,
    /// These two stay open while the same thread makes call after call.
    pidfd: Option<OwnedFd>,
    status: Option<OwnedFd>,
}

impl Caller {
    pub(super) fn new(proc: OwnedFd) -> Self {
        Self { proc, thread: 0, pidfd: None, status: None }
    }

    pub(super) fn switch_to(&mut self, call: &libc::seccomp_notif) {
        let thread = call.pid.cast_signed();
        if thread != self.thread {
            (self.thread, self.pidfd, self.status) = (thread, None, None);
        }
    }

    pub(super) fn bytes(&self, address: u64, len: usize) -> Result<Vec<u8>> {
        let (mut bytes, thread) = (vec![0; len], nix::unistd::Pid::from_raw(self.thread));
        let remote = [RemoteIoVec { base: address as usize, len }];
        let read = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &remote);
        if read.map_err(errno)? == len { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    pub(super) fn string(&self, mut address: u64) -> Result<CString> {
        let mut text = Vec::new();
        while text.len() < PATH_MAX {
            // Most paths are short, and the page after one may not be mapped.
            let length = (MIN_PAGE_SIZE - address % MIN_PAGE_SIZE).min(256);
            let part = self.bytes(address, length as usize)?;
            let end = part.iter().position(|byte| *byte == 0);
            text.extend_from_slice(&part[..end.unwrap_or(part.len())]);
            if end.is_some() && text.len() < PATH_MAX {
                return CString::new(text).map_err(|_| Errno::INVAL);
            }
            address = address.wrapping_add(length);
        }
        Err(Errno::NAMETOOLONG)
    }

    /// A copy of one of its descriptors, or for `AT_FDCWD` a handle on its working directory.
    pub(super) fn descriptor(&mut self, number: i32) -> Result<OwnedFd> {
        if number == libc::AT_FDCWD {
            return self.open("cwd", OFlags::PATH);
        }
        if number < 0 {
            return Err(Errno::BADF);
        }
        let copy = |pidfd: &OwnedFd| pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty());
        match self.pidfd.as_ref().map(copy) {
            None | Some(Err(Errno::SRCH)) => {}
            Some(result) => return result,
        }
        let open = |id, flags| pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, flags);
        let pidfd = match open(self.thread, PIDFD_THREAD) {
            Err(Errno::INVAL) => {
                open(self.status()?.number("Tgid", 10)? as i32, PidfdFlags::empty())
            }
            result => result,
        };
        copy(self.pidfd.insert(pidfd?))
    }

    /// Gives this process its umask, so that the kernel applies that or a default ACL as usual.
    pub(super) fn adopt_umask(&mut self) -> Result {
        rustix::process::umask(Mode::from_raw_mode(self.status()?.number("Umask", 8)? as u32));
        Ok(())
    }

    /// The device number of its controlling terminal, or 0.
    pub(super) fn terminal(&self) -> Result<u64> {
        let stat = read(&self.open("stat", OFlags::RDONLY)?)?;
        // The second field is the program's name, which may hold anything.
        let field = stat.rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(4));
        field.and_then(|number| number.parse().ok()).ok_or(Errno::NXIO)
    }

    pub(super) fn status(&mut self) -> Result<Status> {
        if let Some(Ok(text)) = self.status.as_ref().map(read) {
            return Ok(Status(text));
        }
        let file = self.open("status", OFlags::RDONLY)?;
        read(self.status.insert(file)).map(Status)
    }

    /// One of its entries in the host's `/proc`.
    pub(super) fn open(&self, name: &str, flags: OFlags) -> Result<OwnedFd> {
        super::open(&self.proc, format!("{}/{name}", self.thread), flags)
    }
}

/// Its `/proc/ID/status`, in which the kernel escapes line breaks in the program's name.
pub(super) struct Status(String);

impl Status {
    fn words(&self, key: &str) -> impl Iterator<Item = &str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.unwrap_or_default().split_whitespace()
    }

    /// The last word of a line.
    pub(super) fn word(&self, key: &str) -> Result<&str> {
        self.words(key).last().ok_or(Errno::SRCH)
    }

    /// An id in the sandbox's PID namespace. The host's comes before it, and nested ones after.
    pub(super) fn id(&self, key: &str) -> Result<&str> {
        self.words(key).nth(1).ok_or(Errno::SRCH)
    }

    pub(super) fn number(&self, key: &str, radix: u32) -> Result<u64> {
        u64::from_str_radix(self.word(key)?, radix).map_err(|_| Errno::SRCH)
    }
}

fn read(file: &OwnedFd) -> Result<String> {
    let mut bytes = [0; 8192];
    let length = rustix::io::pread(file, &mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
}
