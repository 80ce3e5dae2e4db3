//! Hearing which paths have appeared or been written, through inotify.

pub(super) use platform::Inotify;

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;
    use rustix::process::geteuid;

    /// As many as the kernel queues by default. Reading on could take as long as a server writes.
    const MAX_EVENTS: usize = 16_384;

    pub(in crate::fallback) struct Inotify {
        queue: OwnedFd,
        directories: HashMap<i32, PathBuf>,
    }

    impl Inotify {
        /// `None` if the user has no inotify instance left.
        pub(in crate::fallback) fn new() -> Option<Self> {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { queue, directories: HashMap::new() })
        }

        /// Returns false if changes in `dir` would go unheard, as when the user has no watch left.
        pub(in crate::fallback) fn subscribe(&mut self, dir: &Path) -> bool {
            let changes = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::CLOSE_WRITE;
            let flags = changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            match inotify::add_watch(&self.queue, dir, flags) {
                // A directory that was moved keeps its number, and gets its new path here.
                Ok(number) => _ = self.directories.insert(number, dir.to_owned()),
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                // What another user has locked, the server cannot enter.
                Err(Errno::ACCESS)
                    if rustix::fs::lstat(dir)
                        .is_ok_and(|status| status.st_uid != geteuid().as_raw()) => {}
                Err(_) => return false,
            }
            true
        }

        /// The paths since the last call, or `None` if some were lost.
        pub(in crate::fallback) fn take(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 8192];
            let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
            let mut paths = BTreeSet::new();
            for _ in 0..MAX_EVENTS {
                let event = match reader.next() {
                    Err(Errno::AGAIN) => return Some(paths),
                    event => event.ok()?,
                };
                if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                    break;
                } else if event.events().contains(ReadFlags::IGNORED) {
                    self.directories.remove(&event.wd());
                } else if let Some((dir, name)) =
                    self.directories.get(&event.wd()).zip(event.file_name())
                {
                    paths.insert(dir.join(OsStr::from_bytes(name.to_bytes())));
                }
            }
            None
        }

        pub(in crate::fallback) fn as_fd(&self) -> BorrowedFd<'_> {
            self.queue.as_fd()
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::collections::BTreeSet;
    use std::os::fd::BorrowedFd;
    use std::path::{Path, PathBuf};

    /// There are none on this system.
    pub(in crate::fallback) enum Inotify {}

    impl Inotify {
        pub(in crate::fallback) fn new() -> Option<Self> {
            None
        }

        pub(in crate::fallback) fn subscribe(&mut self, _: &Path) -> bool {
            match *self {}
        }

        pub(in crate::fallback) fn take(&mut self) -> Option<BTreeSet<PathBuf>> {
            match *self {}
        }

        pub(in crate::fallback) fn as_fd(&self) -> BorrowedFd<'_> {
            match *self {}
        }
    }
}
