//! Standard input and output. The runtime drives pipes and sockets itself; a file or a terminal
//! goes through a thread, which costs two more context switches for each message.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fcntl_getfl, fcntl_setfl, fstat};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub(super) type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Makes both non-blocking until the guard drops. Whoever shares them expects them to block.
pub(super) fn take() -> io::Result<(Input, Output, impl Sized)> {
    let (stdin, stdout) = (io::stdin(), io::stdout());
    let (stdin, stdout) = (stdin.as_fd(), stdout.as_fd());
    let restore = scopeguard::guard((fcntl_getfl(stdin)?, fcntl_getfl(stdout)?), |flags| {
        let _best_effort = (fcntl_setfl(io::stdin(), flags.0), fcntl_setfl(io::stdout(), flags.1));
    });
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
    Ok((input, output, restore))
}

/// Grows the output's buffer, if it is a pipe, so that a long line takes fewer writes.
pub(super) fn grow_output_pipe() {
    #[cfg(target_os = "linux")]
    let _only_slower_without = rustix::pipe::fcntl_setpipe_size(io::stdout(), 1 << 20);
}

/// Waits until nobody is left to read the output, as when the client was killed.
pub(super) async fn output_closed() {
    let is_closed = || {
        let stdout = io::stdout();
        // An error and a hang-up are reported without being asked for.
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    };
    while !is_closed() {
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
