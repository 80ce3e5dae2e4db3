//! One session over standard input and output, a message to a line.

mod streams;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::maybe_done;
use mecha_proto::Framer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::streams::{Input, Output};
use crate::gateway::Gateway;
use crate::session::Session;

/// How long the last errors may take to be written after a stop.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

const LONG_LINE_BYTES: usize = 256 << 10;

impl Gateway {
    /// Serves one client on this process's standard input and output, then shuts the registry down.
    ///
    /// At the end of the input, the requests in flight are answered first. When `stop` resolves
    /// they fail. A client that closes its end of the output is no error.
    pub async fn serve_stdio(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let (input, output, _restore_flags) = streams::take()?;
        self.router.in_flight.has_one_client.store(true, Ordering::Relaxed);
        let session = Session::new(&self, None, mecha::config::Permissions::all());
        session.client.outbox.write_directly(streams::direct_writer());
        let mut writing = pin!(maybe_done(in_own_task(write(output, session.clone()))));
        let serving = async {
            in_own_task(read(input, session.clone(), self.limits.message_bytes)).await?;
            tokio::select! {
                () = session.drain() => {}
                () = streams::output_closed() => return Ok(()),
            }
            // The writer ends once the client has read it all.
            session.close();
            std::future::pending().await
        };
        let read: io::Result<()> = tokio::select! {
            biased;
            read = serving => read,
            () = &mut writing => Ok(()),
            () = stop => Ok(()),
        };
        let closing = async {
            session.dispatcher.disconnect();
            self.registry.shutdown().await;
            let _the_rest_is_cancelled = timeout(FLUSH_TIMEOUT, session.drain()).await;
            session.close();
        };
        let mut closing = pin!(closing);
        tokio::select! {
            () = &mut closing => drop(timeout(FLUSH_TIMEOUT, &mut writing).await),
            () = &mut writing => closing.await,
        }
        let written = writing.take_output().unwrap_or(Ok(()));
        read.and(written).or_else(|error| match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Ok(()),
            _ => Err(error),
        })
    }
}

/// Does `work` in a task of its own, until this is dropped. The caller's may be the runtime's main
/// future, whose every wake-up costs a system call.
async fn in_own_task(
    work: impl Future<Output = io::Result<()>> + Send + 'static,
) -> io::Result<()> {
    let mut task = JoinSet::new();
    task.spawn(work);
    task.join_next().await.unwrap_or(Ok(Ok(())))?
}

async fn read(mut input: Input, session: Arc<Session>, limit: usize) -> io::Result<()> {
    let (mut framer, mut buffer) = (Framer::new(limit), vec![0; 64 << 10]);
    loop {
        let count = input.read(&mut buffer).await?;
        if count == 0 {
            framer.finish(|frame| session.receive(frame, ()));
            session.ready().await;
            return Ok(());
        }
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let (piece, after) =
                rest.split_at(memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1));
            framer.push(piece, |frame| session.receive(frame, ()));
            session.ready().await;
            rest = after;
        }
    }
}

async fn write(mut output: Output, session: Arc<Session>) -> io::Result<()> {
    while let Some(mut line) = session.next().await {
        if line.len() > LONG_LINE_BYTES {
            streams::grow_output_pipe();
        }
        line.push('\n');
        output.write_all(line.as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}
