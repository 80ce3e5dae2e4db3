//! Mounting restrictions again while the server runs.
//!
//! A mount over a file vanishes when the host saves that file by rename. Inotify events only say
//! when to look: each pass checks every path, so a lost event is made up for by the next pass.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{AtFlags, Statx, StatxAttributes, StatxFlags, statx};
use rustix::io::Errno;

use crate::context::{Call, During, SysError, SysResult};
use crate::enforce::mount;
use crate::enforce::restrict::Restricted;
use crate::{Entry, Op, Restriction, SetupError, Step};

/// How often to check when the user has no inotify instance or watch left.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// And with inotify: a network file system raises no event for what another machine does.
const IDLE_INTERVAL: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

pub(crate) struct Watcher<'a> {
    paths: Vec<Restricted<'a>>,
    inotify: Option<OwnedFd>,
}

impl<'a> Watcher<'a> {
    pub(crate) fn new(entries: &'a [Entry]) -> Self {
        let paths = entries.iter().enumerate().filter_map(|(index, entry)| match &entry.op {
            // A replaced read-only path has been writable, so the launcher ends the server.
            Op::Restrict(Restriction::ReadOnly) => None,
            Op::Restrict(it) => Some(Restricted { path: entry.path(), restriction: it, index }),
            _ => None,
        });
        Self { paths: paths.collect(), inotify: None }
    }

    /// Keeps the paths restricted until `stop` is readable. This process must be in the new root.
    pub(crate) fn run_until(&mut self, stop: BorrowedFd<'_>) -> Result<(), SetupError> {
        if self.paths.is_empty() {
            return Ok(());
        }
        let root = mount::open_root().during(Step::Restrict)?;
        self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        loop {
            self.inotify.take_if(|inotify| !self.paths.iter().all(|path| watch(inotify, path)));
            for path in &self.paths {
                match restore(path, &root) {
                    // It was replaced again in the meantime, which raises another event.
                    Err(SysError { errno: Errno::NOENT, .. }) => {}
                    result => result.during_on(Step::Restrict, path.path)?,
                }
            }
            if self.wait(stop) {
                return Ok(());
            }
        }
    }

    /// Waits until the next pass is due, or `stop` is readable. Returns whether it is.
    fn wait(&self, stop: BorrowedFd<'_>) -> bool {
        let interval = if self.inotify.is_some() { &IDLE_INTERVAL } else { &POLL_INTERVAL };
        let fds = [stop].into_iter().chain(self.inotify.as_ref().map(AsFd::as_fd));
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        loop {
            let is_ready = poll(&mut fds, Some(interval)).is_ok_and(|ready| ready > 0);
            let is_stopped = !fds[0].revents().is_empty();
            if is_stopped || !is_ready || self.has_relevant_event() {
                return is_stopped;
            }
        }
    }

    /// Reads one batch of events, and says whether any could be about a restricted path.
    fn has_relevant_event(&self) -> bool {
        let Some(inotify) = &self.inotify else { return true };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let mut parts = self.paths.iter().flat_map(|restricted| restricted.path);
            if event.file_name().is_none_or(|name| parts.any(|p| p.as_bytes() == name.to_bytes())) {
                return true;
            }
            if reader.is_buffer_empty() {
                break;
            }
        }
        false
    }
}

/// Watches the nearest directory that exists above a path. Returns whether that worked.
fn watch(inotify: &OwnedFd, restricted: &Restricted<'_>) -> bool {
    let appears = WatchFlags::CREATE | WatchFlags::MOVED_TO;
    let leaves = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
    let flags = appears | leaves | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
    let above = restricted.path.ancestors().skip(1);
    let mut results = above.map(|dir| inotify::add_watch(inotify, dir, flags));
    matches!(results.find(|it| !matches!(it, Err(Errno::NOENT | Errno::NOTDIR))), Some(Ok(_)))
}

/// Applies the restriction again, if the path exists and has lost it.
fn restore(path: &Restricted<'_>, root: &OwnedFd) -> SysResult {
    let status = |fd: OwnedFd| statx(fd, "", AtFlags::EMPTY_PATH, StatxFlags::INO).call("statx");
    let inode = |status: Statx| (status.stx_dev_major, status.stx_dev_minor, status.stx_ino);
    let Some(target) = path.open(root)?.map(status).transpose()? else { return Ok(()) };
    let holds = target.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
        || *path.restriction == Restriction::Immovable
            && inode(status(mount::open_in(root, path.private_path())?)?) == inode(target);
    if holds { Ok(()) } else { path.apply(root)?.map_or(Ok(()), mount::make_read_only) }
}
