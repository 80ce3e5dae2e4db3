//! Opening a FIFO, which waits for its other end, while other calls are still answered.

use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::pipe::SpliceFlags;

use super::mounts::Location;
use super::resolve::Handle;
use super::{Answer, Opened, Result, Supervisor};

/// How often to look for an end that the host opens, and for a signal to the caller.
pub(super) const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// It becomes `EINTR` or a restart, as the signal's handler says.
const ERESTARTSYS: Errno = Errno::from_raw_os_error(512);

/// A FIFO whose other end is not open yet.
pub(super) struct Fifo {
    /// For a reader it is open. For a writer it is only a handle.
    file: OwnedFd,
    flags: OFlags,
    saw_signal: bool,
}

impl Supervisor {
    pub(super) fn open_fifo(&mut self, fifo: &Handle, flags: OFlags) -> Result<Answer> {
        let waits = fifo.location != Location::Outside
            && !flags.intersects(OFlags::NONBLOCK | OFlags::RDWR);
        let file = match self.reopen(&fifo.fd, flags | OFlags::NONBLOCK) {
            Err(Errno::NXIO) if waits => rustix::io::fcntl_dupfd_cloexec(&fifo.fd, 0)?,
            Ok(file) if waits && !flags.contains(OFlags::WRONLY) && !has_writer(&file)? => file,
            file => return ready(file?, flags),
        };
        Ok(Answer::Later(Fifo { file, flags, saw_signal: false }))
    }

    pub(super) fn retry_fifos(&mut self) {
        for (call, fifo) in std::mem::take(&mut self.waiting) {
            if self.listener.is_waiting(call.id) {
                let answer = self.retry(&call, fifo);
                self.answer(call, answer);
            }
        }
    }

    fn retry(&mut self, call: &libc::seccomp_notif, fifo: Fifo) -> Result<Answer> {
        if fifo.flags.contains(OFlags::WRONLY) {
            match self.reopen(&fifo.file, fifo.flags | OFlags::NONBLOCK) {
                Err(Errno::NXIO) => {}
                file => return ready(file?, fifo.flags),
            }
        } else if has_writer(&fifo.file)? {
            return ready(fifo.file, fifo.flags);
        }
        // The kernel holds a signal back until the call is answered.
        self.caller.switch_to(call);
        let status = self.caller.status()?;
        let unblocked = !status.number("SigBlk", 16)?;
        if status.number("SigPnd", 16)? & unblocked != 0 {
            return Err(ERESTARTSYS);
        }
        // A signal to the whole process is this thread's if no other took it since the last look.
        let saw_signal = status.number("ShdPnd", 16)? & unblocked != 0;
        if saw_signal && fifo.saw_signal {
            return Err(if status.number("Threads", 10)? == 1 { ERESTARTSYS } else { Errno::INTR });
        }
        Ok(Answer::Later(Fifo { saw_signal, ..fifo }))
    }
}

fn ready(file: OwnedFd, flags: OFlags) -> Result<Answer> {
    rustix::fs::fcntl_setfl(&file, flags)?;
    Ok(Answer::Opened(Opened { file, flags, close_first: true }))
}

/// Whether a writer has the FIFO open, or has had since `reader` was opened.
fn has_writer(reader: &OwnedFd) -> Result<bool> {
    // `tee` takes nothing out, and gives 0 only for an empty FIFO without a writer.
    let (_unread, scratch) = rustix::pipe::pipe()?;
    Ok(rustix::pipe::tee(reader, &scratch, 1, SpliceFlags::NONBLOCK) != Ok(0)
        || poll(&mut [PollFd::new(reader, PollFlags::IN)], Some(&Timespec::default()))? > 0)
}
