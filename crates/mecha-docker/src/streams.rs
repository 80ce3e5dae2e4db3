//! A container's standard streams, which the engine carries over one connection.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use futures_util::StreamExt;
use mecha_sandbox::backend::streams::file;
use mecha_sandbox::{Pipes, Signals, Stdio, Streams};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinHandle;

const BUFFER: usize = 64 << 10;
/// How long to wait for an exited server's output to be read. The reader may be waiting for the
/// exit.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// A pattern in standard error, and what it means if the server then fails.
pub(super) type Hint = (&'static str, String);

type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;

/// The task that copies a container's output.
pub(super) struct Output {
    task: JoinHandle<()>,
    is_piped: bool,
    hint: Arc<OnceLock<String>>,
}

pub(super) fn connect(
    attached: AttachContainerResults,
    [stdin, stdout, stderr]: Streams,
    hints: Vec<Hint>,
) -> io::Result<(Pipes, Output)> {
    let is_piped = [stdout, stderr].contains(&Stdio::Piped);
    let mut pipes = Pipes::default();
    let mut input = match file(stdin, io::stdin().as_fd())? {
        Some(file) => read_on_thread(file.into())?,
        None => {
            let (ours, theirs) = tokio::io::duplex(BUFFER);
            pipes.stdin = Some(Box::new(ours));
            Box::new(theirs)
        }
    };
    let mut stdout = writer(file(stdout, io::stdout().as_fd())?, &mut pipes.stdout);
    let mut stderr = writer(file(stderr, io::stderr().as_fd())?, &mut pipes.stderr);
    let AttachContainerResults { mut output, input: mut to_server } = attached;
    let feed = tokio::spawn(async move {
        let _closed = tokio::io::copy(&mut input, &mut to_server).await;
        // Shutting the write half is how the engine learns of EOF.
        let _closed = to_server.shutdown().await;
    });
    let hint = Arc::new(OnceLock::new());
    let found = Arc::clone(&hint);
    let task = tokio::spawn(async move {
        while let Some(Ok(frame)) = output.next().await {
            let (stream, bytes) = match frame {
                LogOutput::StdErr { message } => {
                    let start = String::from_utf8_lossy(&message[..message.len().min(1024)]);
                    if let Some((_, meaning)) =
                        hints.iter().find(|(pattern, _)| start.contains(pattern))
                    {
                        found.get_or_init(|| meaning.clone());
                    }
                    (&mut stderr, message)
                }
                other => (&mut stdout, other.into_bytes()),
            };
            // A reader that has gone must not stop the other stream.
            let _gone = async { stream.write_all(&bytes).await.and(stream.flush().await) }.await;
        }
        feed.abort();
    });
    Ok((pipes, Output { task, is_piped, hint }))
}

/// Writes to `file` or, without one, to a new `pipe`.
fn writer(file: Option<OwnedFd>, pipe: &mut Option<Reader>) -> Box<dyn AsyncWrite + Send + Unpin> {
    if let Some(file) = file {
        return Box::new(tokio::fs::File::from_std(file.into()));
    }
    let (ours, theirs) = tokio::io::duplex(BUFFER);
    *pipe = Some(Box::new(ours));
    Box::new(theirs)
}

/// A read of standard input cannot be cancelled, and on the runtime's pool it would hold up its shutdown.
fn read_on_thread(mut stdin: File) -> io::Result<Reader> {
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; BUFFER];
        while let Ok(count @ 1..) = io::Read::read(&mut stdin, &mut buffer)
            && io::Write::write_all(&mut writer, &buffer[..count]).is_ok()
        {}
    })?;
    Ok(Box::new(tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into())?))
}

impl Output {
    /// Waits for the rest of an exited container's output, and returns the hint that matched, if
    /// any.
    pub(super) async fn finish(self, signals: &mut Signals, killed: bool) -> Option<String> {
        tokio::select! {
            _ = self.task => {}
            _ = signals.next() => {}
            () = tokio::time::sleep(DRAIN_TIMEOUT), if killed || self.is_piped => {}
        }
        self.hint.get().cloned()
    }
}
