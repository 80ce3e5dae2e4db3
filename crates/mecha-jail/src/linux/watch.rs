//! Hiding, masking and pinning paths again while the server runs.
//!
//! A mount over a file vanishes when the host saves that file by rename. Events only say when to
//! look: each sweep checks every guard, so a lost event cannot hide a breach from the next.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::failure::{Call, During, Failed};
use super::guard::Post;
use super::mount;
use crate::{Entry, Restriction, Step};

/// How often to sweep when the user has no inotify instance or watch left.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// And with one: a network file system raises no event for what another machine does.
const BACKSTOP: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

pub(super) struct Watch<'a> {
    root: OwnedFd,
    guards: Vec<Post<'a>>,
    events: Option<OwnedFd>,
}

impl<'a> Watch<'a> {
    /// This process must be inside the new root.
    pub(super) fn new(entries: &'a [Entry]) -> Result<Self, String> {
        let posts =
            entries.iter().enumerate().filter_map(|(number, entry)| Post::of(number, entry));
        // The launcher ends a server whose protected path is replaced, since it was writable by then.
        let guards = posts.filter(|post| *post.guard != Restriction::ReadOnly).collect();
        let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let root = root.call("open").during(Step::Restrict).map_err(|error| error.to_string())?;
        Ok(Self { root, guards, events: None })
    }

    /// Keeps the guards until `stop` is readable. An error says why the server must end.
    pub(super) fn keep(&mut self, stop: BorrowedFd<'_>) -> Result<(), String> {
        if self.guards.is_empty() {
            return Ok(());
        }
        self.events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        loop {
            if !self.subscribe() {
                self.events = None;
            }
            self.sweep()?;
            if self.wait(stop) {
                return Ok(());
            }
        }
    }

    fn sweep(&self) -> Result<(), String> {
        let root = self.root.as_fd();
        for post in &self.guards {
            let restored = post.is_breached(root).and_then(|is_breached| {
                let stand_in = if is_breached { post.apply(root)? } else { None };
                stand_in.map_or(Ok(()), mount::seal)
            });
            match restored {
                // Replaced again in the meantime, which raises another event.
                Err(Failed { errno: Errno::NOENT, .. }) => {}
                other => other.during_on(Step::Restrict, post.path).map_err(|e| e.to_string())?,
            }
        }
        Ok(())
    }

    /// Watches the nearest directory above each guard. Returns whether all are watched.
    fn subscribe(&self) -> bool {
        let Some(events) = &self.events else { return false };
        let flags = WatchFlags::CREATE
            | WatchFlags::MOVED_TO
            | WatchFlags::DELETE_SELF
            | WatchFlags::MOVE_SELF;
        let watch = |dir| {
            inotify::add_watch(events, dir, flags | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW)
        };
        let missing = |result: &_| matches!(result, Err(Errno::NOENT | Errno::NOTDIR));
        let nearest =
            |path: &'a Path| path.ancestors().skip(1).map(watch).find(|result| !missing(result));
        self.guards.iter().all(|post| nearest(post.path).is_some_and(|result| result.is_ok()))
    }

    /// Waits until a sweep is due, or `stop` is readable. Returns whether it is.
    fn wait(&self, stop: BorrowedFd<'_>) -> bool {
        loop {
            let watched = [Some(stop), self.events.as_ref().map(AsFd::as_fd)];
            let mut fds: Vec<_> = watched
                .into_iter()
                .flatten()
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .collect();
            let polled = rustix::event::poll(
                &mut fds,
                Some(if self.events.is_some() { &BACKSTOP } else { &POLL_INTERVAL }),
            );
            if !fds[0].revents().is_empty() {
                return true;
            }
            if !polled.is_ok_and(|ready| ready > 0)
                || self.events.as_ref().is_none_or(|events| self.concern_us(events))
            {
                return false;
            }
        }
    }

    /// Reads one batch of events, and says whether any could be about a guard.
    fn concern_us(&self, events: &OwnedFd) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        let guarded =
            |name: &OsStr| self.guards.iter().any(|post| post.path.iter().any(|part| part == name));
        while let Ok(event) = reader.next() {
            if event.file_name().is_none_or(|name| guarded(OsStr::from_bytes(name.to_bytes()))) {
                return true;
            }
            if reader.is_buffer_empty() {
                break;
            }
        }
        false
    }
}
