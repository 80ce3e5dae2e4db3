//! A client's socket, which fails once the client has stopped reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;
use tokio::time::timeout;

use super::state::State;

struct TimedWriter<'a> {
    stream: WriteHalf<'a>,
    state: &'a State,
    /// Set while a write is blocked.
    deadline: Option<BoxFuture<'a, ()>>,
}

pub(super) fn with_write_timeout<'a>(
    stream: &'a mut TcpStream,
    state: &'a State,
) -> impl AsyncRead + AsyncWrite {
    let (reader, stream) = stream.split();
    tokio::io::join(reader, TimedWriter { stream, state, deadline: None })
}

/// To close with input unread would reset the connection, and the client could lose the reply that
/// says why.
pub(super) async fn linger(mut stream: TcpStream, limit: Duration) {
    let discard = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _closed_either_way = timeout(limit, discard).await;
}

/// Resolves when a blocked write must fail.
async fn expired(state: &State) {
    let limit = state.config.limits.write_timeout;
    match timeout(limit, state.budget.overrun.notified()).await {
        Ok(()) => tracing::warn!("a slow reader was cut off: {}", state.budget.exceeded()),
        Err(_) => {
            tracing::warn!("a client read nothing for {limit:?} (write_timeout), and was cut off")
        }
    }
}

impl AsyncWrite for TimedWriter<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        if written.is_ready() {
            self.deadline = None;
            return written;
        }
        let Self { state, deadline, .. } = &mut *self;
        ready!(deadline.get_or_insert_with(|| Box::pin(expired(state))).as_mut().poll(context));
        *deadline = None;
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
