//! A container's standard streams, which the engine carries over one connection.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinHandle;

use crate::process::Signals;
use crate::{Pipes, Stdio};

const BUFFER: usize = 64 << 10;
/// How long an ended server waits for a reader of its pipes, who may be waiting for its end.
const DRAIN: Duration = Duration::from_secs(2);

/// Words on standard error, and what they mean if the server then fails.
pub(super) type Hint = (&'static str, String);

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// The task that copies a container's output.
pub(super) struct Output {
    task: JoinHandle<()>,
    stdio: Stdio,
    hint: Arc<OnceLock<String>>,
}

pub(super) fn connect(
    attached: AttachContainerResults,
    stdio: Stdio,
    hints: Vec<Hint>,
) -> io::Result<(Option<Pipes>, Output)> {
    let (pipes, mut input, [mut stdout, mut stderr]) = match stdio {
        Stdio::Piped => piped(),
        Stdio::Inherit => inherited()?,
    };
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
                        hints.iter().find(|(words, _)| start.contains(words))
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
    Ok((pipes, Output { task, stdio, hint }))
}

fn piped() -> (Option<Pipes>, Reader, [Writer; 2]) {
    let [stdin, stdout, stderr] = [(); 3].map(|()| tokio::io::duplex(BUFFER));
    let pipes =
        Pipes { stdin: Box::new(stdin.0), stdout: Box::new(stdout.0), stderr: Box::new(stderr.0) };
    (Some(pipes), Box::new(stdin.1), [Box::new(stdout.1), Box::new(stderr.1)])
}

fn inherited() -> io::Result<(Option<Pipes>, Reader, [Writer; 2])> {
    let own = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
    let (mut stdin, (reader, mut writer)) = (own(&io::stdin())?, io::pipe()?);
    // A read of standard input cannot be cancelled, and on the runtime's pool it would hold up its shutdown.
    std::thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; BUFFER];
        while let Ok(count @ 1..) = io::Read::read(&mut stdin, &mut buffer)
            && io::Write::write_all(&mut writer, &buffer[..count]).is_ok()
        {}
    })?;
    let input = tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into())?;
    let outputs = [own(&io::stdout())?, own(&io::stderr())?]
        .map(|file| Box::new(tokio::fs::File::from_std(file)) as Writer);
    Ok((None, Box::new(input), outputs))
}

impl Output {
    /// Waits for the last of an ended container's output, and gives the hint that it called for.
    pub(super) async fn finish(self, signals: &mut Signals, killed: bool) -> Option<String> {
        tokio::select! {
            _ = self.task => {}
            _ = signals.next() => {}
            () = tokio::time::sleep(DRAIN), if killed || self.stdio == Stdio::Piped => {}
        }
        self.hint.get().cloned()
    }
}
