//! Standard input and output. The runtime drives pipes and sockets itself; a file or a terminal
//! goes through a thread, which costs two more switches for each message.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub(super) type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub(super) struct Streams {
    pub(super) input: Input,
    pub(super) output: Output,
    pub(super) modes: Modes,
}

/// The streams' flags as they were. Whoever shares the streams expects them to block afterwards.
pub(super) struct Modes(OFlags, OFlags);

impl Streams {
    pub(super) fn take() -> io::Result<Self> {
        let (stdin, stdout) = (io::stdin(), io::stdout());
        let (stdin, stdout) = (stdin.as_fd(), stdout.as_fd());
        let modes = Modes(fcntl_getfl(stdin)?, fcntl_getfl(stdout)?);
        let input: Input = match kind(stdin)? {
            FileType::Fifo => Box::new(pipe::Receiver::from_owned_fd(stdin.try_clone_to_owned()?)?),
            FileType::Socket => Box::new(socket(stdin)?),
            _ => Box::new(tokio::io::stdin()),
        };
        let output: Output = match kind(stdout)? {
            FileType::Fifo => Box::new(pipe::Sender::from_owned_fd(stdout.try_clone_to_owned()?)?),
            FileType::Socket => Box::new(socket(stdout)?),
            _ => Box::new(tokio::io::stdout()),
        };
        Ok(Self { input, output, modes })
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        let _nothing_to_be_done =
            (fcntl_setfl(io::stdin(), self.0), fcntl_setfl(io::stdout(), self.1));
    }
}

/// Widens the output, if it is a pipe, so that a long line takes fewer turns to get through.
pub(super) fn widen_output() {
    #[cfg(target_os = "linux")]
    let _only_slower_without = rustix::pipe::fcntl_setpipe_size(io::stdout(), 1 << 20);
}

/// Waits until nobody is left to read the output, as when the client was killed.
pub(super) async fn abandoned() {
    let is_abandoned = || {
        let stdout = io::stdout();
        // An error and a hang-up are reported without being asked for.
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    };
    while !is_abandoned() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn kind(stream: BorrowedFd<'_>) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fstat(stream)?.st_mode))
}

fn socket(stream: BorrowedFd<'_>) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stream.try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
