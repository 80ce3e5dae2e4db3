//! Standard input and output. The runtime drives pipes and sockets itself; a file or a terminal
//! goes through a thread, which costs two more context switches for each message.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fcntl_getfl, fcntl_setfl, fstat};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub(super) type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// A pipe takes a write of up to this many bytes whole or not at all.
const MAX_ATOMIC_BYTES: usize = rustix::pipe::PIPE_BUF;

struct Pipe(pipe::Receiver);

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        mecha_sandbox::poll_read_pipe(&self.0, context, buffer)
    }
}

/// Where the output is a pipe: writes a short line at once if there is room, and says whether it did.
pub(super) fn direct_writer() -> Option<fn(&str) -> bool> {
    let write = |line: &str| {
        let parts = [line, "\n"].map(|part| io::IoSlice::new(part.as_bytes()));
        line.len() < MAX_ATOMIC_BYTES && rustix::io::writev(io::stdout(), &parts).is_ok()
    };
    (kind(io::stdout().as_fd()).ok()? == FileType::Fifo).then_some(write)
}

/// Makes both non-blocking until the guard drops. Whoever shares them expects them to block.
pub(super) fn take() -> io::Result<(Input, Output, impl Sized)> {
    let (stdin, stdout) = (io::stdin(), io::stdout());
    let (stdin, stdout) = (stdin.as_fd(), stdout.as_fd());
    let restore = scopeguard::guard((fcntl_getfl(stdin)?, fcntl_getfl(stdout)?), |flags| {
        let _best_effort = (fcntl_setfl(io::stdin(), flags.0), fcntl_setfl(io::stdout(), flags.1));
    });
    let input: Input = match kind(stdin)? {
        FileType::Fifo => {
            Box::new(Pipe(pipe::Receiver::from_owned_fd(stdin.try_clone_to_owned()?)?))
        }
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
