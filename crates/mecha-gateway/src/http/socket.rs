//! A client's socket, which fails once the client has stopped reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Site;

/// How long the rest of a refused request is thrown away.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Socket {
    stream: TcpStream,
    site: Arc<Site>,
    /// Set while a write is blocked.
    patience: Option<BoxFuture<'static, ()>>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, site: Arc<Site>) -> Self {
        let _only_slower_without = stream.set_nodelay(true);
        Self { stream, site, patience: None }
    }

    /// To close with input unread would reset the connection, and the client could lose the reply
    /// that says why.
    pub(super) async fn linger(mut self) {
        let discard = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _closed_either_way = timeout(LINGER, discard).await;
    }
}

/// Waits as long as a blocked write may.
async fn wait(site: Arc<Site>) {
    let limit = site.limits.write_timeout;
    match timeout(limit, site.budget.overrun.notified()).await {
        Ok(()) => tracing::warn!("a slow reader was cut off: {}", site.budget.exceeded()),
        Err(_) => {
            tracing::warn!("a client read nothing for {limit:?} (write_timeout), and was cut off")
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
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
            self.patience = None;
            return written;
        }
        let Self { site, patience, .. } = &mut *self;
        ready!(patience.get_or_insert_with(|| Box::pin(wait(site.clone()))).as_mut().poll(context));
        *patience = None;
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
