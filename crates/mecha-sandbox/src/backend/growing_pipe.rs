//! A server's output pipe, which is wide while a long line goes through.
//!
//! At the usual 64 KiB, writer and reader spend most of their time waking each other. A wide pipe
//! counts against a limit for all of the user's pipes, so it does not stay wide.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::Receiver;

const USUAL_BYTES: usize = 64 << 10;
const WIDE_BYTES: usize = 1 << 20;

pub(super) struct GrowingPipe {
    pipe: Receiver,
    /// How much has come since a read last ended with a line.
    line_bytes: usize,
    is_wide: bool,
}

impl GrowingPipe {
    pub(super) fn new(pipe: Receiver) -> Self {
        Self { pipe, line_bytes: 0, is_wide: false }
    }
}

impl AsyncRead for GrowingPipe {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(poll_read_pipe(&self.pipe, context, buffer))?;
        let read = &buffer.filled()[before..];
        self.line_bytes =
            if read.ends_with(b"\n") { 0 } else { self.line_bytes.saturating_add(read.len()) };
        if self.is_wide && self.line_bytes == 0 {
            // That is refused while it holds more, and is tried again after the next line.
            self.is_wide = !resize(&self.pipe, USUAL_BYTES);
        } else if !self.is_wide && self.line_bytes > 2 * USUAL_BYTES {
            self.is_wide = true;
            let _only_slower_without = resize(&self.pipe, WIDE_BYTES);
        }
        Poll::Ready(Ok(()))
    }
}

/// Reads as tokio does, but takes a short read to have emptied the pipe. tokio learns that from one
/// more system call for each message.
pub fn poll_read_pipe(
    pipe: &Receiver,
    context: &mut Context<'_>,
    buffer: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    let mut outcome = None;
    while outcome.is_none() {
        ready!(pipe.poll_read_ready(context))?;
        // `WouldBlock` clears the readiness from before the read, so none that came since is lost.
        let _is_empty = pipe.try_io(|| {
            let read = pipe.try_read_buf(buffer);
            let is_short = matches!(read, Ok(1..)) && buffer.remaining() > 0;
            if !read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                outcome = Some(read.map(drop));
            }
            if is_short { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
        });
    }
    Poll::Ready(outcome.unwrap_or(Ok(())))
}

#[cfg(target_os = "linux")]
fn resize(pipe: impl AsFd, bytes: usize) -> bool {
    rustix::pipe::fcntl_setpipe_size(pipe, bytes).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn resize(_pipe: impl AsFd, _bytes: usize) -> bool {
    true
}

#[cfg(all(test, target_os = "linux"))]
#[tokio::test]
async fn a_pipe_is_wide_only_within_a_long_line() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (mut writer, reader) = tokio::net::unix::pipe::pipe().unwrap();
    let (mut reader, mut sizes) = (GrowingPipe::new(reader), Vec::new());
    let usual = rustix::pipe::fcntl_getpipe_size(&writer).unwrap();
    let long = vec![b'x'; 3 * USUAL_BYTES];
    for piece in [&b"short"[..], &long, b"\n"] {
        let mut read = vec![0; piece.len()];
        tokio::try_join!(writer.write_all(piece), reader.read_exact(&mut read)).unwrap();
        sizes.push(rustix::pipe::fcntl_getpipe_size(&writer).unwrap());
    }
    assert_eq!(sizes, [usual, WIDE_BYTES, USUAL_BYTES]);
}
