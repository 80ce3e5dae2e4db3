//! Newline-delimited JSON over byte streams, which are usually a child's standard streams.

use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use mecha_config::Limits;
use mecha_proto::{Frame, Framer};
use mecha_state::Exit;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use super::stderr::StderrSink;
use super::{Incoming, Transport, until};
use crate::error::{ErrorFormatter, Failure};

/// How long a server gets after its input is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// How long a dead server's output is read on, where something that it started holds the pipe open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

const READ_BYTES: usize = 64 << 10;

type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

/// The streams of a running server.
pub struct Streams {
    /// What the server reads.
    pub stdin: Writer,
    /// What the server writes.
    pub stdout: Reader,
    /// What the server logs.
    pub stderr: Option<Reader>,
    /// Its process, if the client is to end it.
    pub process: Option<Arc<dyn ServerProcess>>,
}

/// The process behind a server's [`Streams`]. Dropping it must kill it.
#[async_trait]
pub trait ServerProcess: Send + Sync {
    /// Waits until it has ended.
    async fn wait(&self) -> Exit;

    /// Ends it after its input was closed: SIGTERM after `grace`, and SIGKILL after another.
    async fn stop(&self, grace: Duration);

    /// Kills it, without waiting.
    fn kill(&self);

    /// Operation before each message. A process that says no must be ending.
    fn may_receive(&self) -> bool;
}

pub(crate) struct LineTransport {
    process: Option<Arc<dyn ServerProcess>>,
    /// Made once, so that a message costs no allocation for it.
    exit: Pin<Box<dyn Future<Output = Exit> + Send>>,
    input: Input,
    stdout: Output,
    stderr: Output,
    framer: Framer,
    sink: StderrSink,
    /// Once a stream has broken or the server has ended: until when to read on, and what to
    /// report then.
    ending: Option<(Instant, Failure)>,
}

impl LineTransport {
    pub(crate) fn new(streams: Streams, formatter: ErrorFormatter, limits: &Limits) -> Self {
        let Streams { stdin, stdout, stderr, process } = streams;
        Self {
            exit: match process.clone() {
                Some(process) => Box::pin(async move { process.wait().await }),
                None => Box::pin(pending()),
            },
            process,
            input: Input { pipe: Some(stdin), line: Vec::new(), written: 0 },
            stdout: Output { pipe: Some(stdout), buffer: Vec::with_capacity(READ_BYTES) },
            stderr: Output { pipe: stderr, buffer: Vec::with_capacity(READ_BYTES / 8) },
            framer: Framer::new(limits.message_bytes),
            sink: StderrSink::new(formatter, limits),
            ending: None,
        }
    }

    /// A broken stream mostly means that the server is ending, so its status is waited for.
    fn broke(&mut self, how: &'static str) {
        self.ending.get_or_insert_with(|| (Instant::now() + GRACE, Failure::Closed(how)));
    }

    fn exited(&mut self, exit: Exit) {
        self.ending = Some((Instant::now() + DRAIN_TIMEOUT, Failure::Exited(exit)));
    }

    /// Closes the server's input and stops it, and gives the tail of its standard error.
    async fn stop(self) -> String {
        let Self { process, input, mut stdout, mut stderr, mut sink, .. } = self;
        input.close().await;
        let Some(process) = process else { return sink.finish() };
        // A server that is blocked on a full pipe cannot exit.
        let drain = async {
            loop {
                tokio::select! {
                    _ = stdout.read() => {}
                    bytes = stderr.read() => sink.push(bytes),
                }
            }
        };
        tokio::select! {
            () = process.stop(GRACE) => {}
            () = drain => {}
        }
        let rest_of_stderr = async {
            while stderr.pipe.is_some() {
                sink.push(stderr.read().await);
            }
        };
        let _held_open = timeout(DRAIN_TIMEOUT, rest_of_stderr).await;
        sink.finish()
    }
}

impl Transport for LineTransport {
    fn is_ready(&self) -> bool {
        self.ending.is_none() && self.input.line.is_empty()
    }

    fn send(&mut self, message: String) -> bool {
        if self.process.as_ref().is_some_and(|process| !process.may_receive()) {
            return false;
        }
        self.input.line = (message + "\n").into_bytes();
        // A pipe mostly has room, and trying at once saves the driver a round.
        let wrote = pin!(self.input.write()).poll(&mut Context::from_waker(Waker::noop()));
        if wrote == Poll::Ready(false) {
            self.broke("it closed its standard input");
        }
        self.is_ready()
    }

    async fn drive(&mut self, mut deliver: impl FnMut(Incoming<'_>) + Send) -> Result<(), Failure> {
        let deliver = |frame: Frame<'_>| deliver(Incoming::Frame(frame));
        let exited = matches!(self.ending, Some((_, Failure::Exited(_))));
        let give_up = self.ending.as_ref().map(|&(at, _)| at);
        let is_drained = self.stdout.pipe.is_none() && self.stderr.pipe.is_none();
        let mut is_over = (exited || self.process.is_none()) && is_drained;
        if !is_over {
            tokio::select! {
                bytes = self.stdout.read() => match bytes {
                    [] => {
                        self.framer.finish(deliver);
                        self.broke("it closed its standard output");
                    }
                    _ => self.framer.push(bytes, deliver),
                },
                bytes = self.stderr.read() => self.sink.push(bytes),
                wrote = self.input.write() => if !wrote {
                    self.broke("it closed its standard input");
                },
                exit = &mut self.exit, if !exited => self.exited(exit),
                () = until(give_up) => is_over = true,
            }
        }
        match &self.ending {
            Some((_, failure)) if is_over => {
                self.sink.ended();
                Err(failure.clone())
            }
            _ => Ok(()),
        }
    }

    fn started(&mut self) {
        self.sink.started();
    }

    async fn abort(self) -> String {
        if let Some(process) = &self.process {
            process.kill();
        }
        self.stop().await
    }

    async fn close(self) {
        self.stop().await;
    }
}

/// The server's standard input, and the line that is being written to it.
struct Input {
    pipe: Option<Writer>,
    line: Vec<u8>,
    written: usize,
}

impl Input {
    /// Writes some of the line, and says whether the pipe is whole. Safe to cancel.
    async fn write(&mut self) -> bool {
        let Some(pipe) = self.pipe.as_mut().filter(|_| !self.line.is_empty()) else {
            return pending().await;
        };
        if self.written < self.line.len() {
            match pipe.write(&self.line[self.written..]).await {
                Ok(count @ 1..) => self.written += count,
                _ => self.pipe = None,
            }
        }
        if let Some(pipe) = self.pipe.as_mut().filter(|_| self.written == self.line.len()) {
            match pipe.flush().await {
                Ok(()) => (self.line, self.written) = (Vec::new(), 0),
                Err(_) => self.pipe = None,
            }
        }
        self.pipe.is_some()
    }

    /// Dropping a pipe ends it, but half of a socket needs a shutdown.
    async fn close(self) {
        if let Some(mut pipe) = self.pipe {
            let _broken = timeout(DRAIN_TIMEOUT, pipe.shutdown()).await;
        }
    }
}

/// One of the server's outputs.
struct Output {
    pipe: Option<Reader>,
    buffer: Vec<u8>,
}

impl Output {
    /// The next bytes. An empty slice means EOF, after which this never returns. Safe to cancel.
    async fn read(&mut self) -> &[u8] {
        let Some(pipe) = &mut self.pipe else { return pending().await };
        self.buffer.clear();
        if !matches!(pipe.read_buf(&mut self.buffer).await, Ok(1..)) {
            self.pipe = None;
        }
        &self.buffer
    }
}
