//! Copying bytes between two streams.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::inspect::{self, Check, NextReply};

/// A buffer grows while reads fill it, so only bulk transfers pay for a big one.
const MIN_BUFFER: usize = 8 << 10;
const MAX_BUFFER: usize = 256 << 10;
/// How long a half-closed tunnel may be idle. It counts toward the limit on connections.
const HALF_CLOSED_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// Joins the server's connection to the origin's until both directions have ended, or either fails.
/// `sending` is dropped once all that the server sent has been passed on. `opening` was read from
/// `client` already.
pub(crate) async fn join(
    opening: Vec<u8>,
    client: BufReader<TcpStream>,
    origin: BufReader<TcpStream>,
    check: &impl Check,
    sending: impl Sized,
) -> io::Result<()> {
    let (client_early, origin_early) =
        ([&opening, client.buffer()].concat(), origin.buffer().to_vec());
    let (mut client, mut origin) = (client.into_inner(), origin.into_inner());
    let ((from_client, to_client), (from_origin, to_origin)) = (client.split(), origin.split());
    let from_client = client_early.as_slice().chain(from_client);
    let from_origin = origin_early.as_slice().chain(from_origin);
    let ended = tunnel((from_client, to_client), (from_origin, to_origin), check, sending).await;
    if ended.as_ref().is_err_and(inspect::is_refusal) {
        client.set_zero_linger()?;
    }
    ended
}

async fn tunnel(
    (from_client, mut to_client): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    (from_origin, mut to_origin): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    check: &impl Check,
    sending: impl Sized,
) -> io::Result<()> {
    let (moved, next_reply) = (Notify::new(), NextReply::default());
    let mut from_client = BufReader::new(Observed(from_client, |_: &[u8]| moved.notify_one()));
    let mut from_origin = Observed(from_origin, |bytes: &[u8]| {
        moved.notify_one();
        next_reply.offer(bytes);
        check.in_use();
    });
    let outward = async {
        let _sending = sending;
        let copied = inspect::copy(&mut from_client, &mut to_origin, check, &next_reply).await;
        copied.and(to_origin.shutdown().await)
    };
    let inward =
        async { copy(&mut from_origin, &mut to_client).await.and(to_client.shutdown().await) };
    tokio::pin!(outward, inward);
    tokio::select! {
        sent = &mut outward => match sent {
            Err(error) if inspect::is_refusal(&error) => Err(error),
            // An origin that answers and closes without reading everything has its answer delivered.
            _ => until_idle(inward, &moved).await,
        },
        received = &mut inward => match received {
            Ok(()) => until_idle(outward, &moved).await,
            Err(error) => Err(error),
        },
    }
}

/// A reader that shows a function all that it reads.
pub(crate) struct Observed<R, F>(pub(crate) R, pub(crate) F);

impl<R: AsyncRead + Unpin, F: Fn(&[u8]) + Unpin> AsyncRead for Observed<R, F> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        self.1(&buffer.filled()[start..]);
        Poll::Ready(Ok(()))
    }
}

/// Waits for the direction that is left, for as long as it keeps moving.
async fn until_idle(rest: impl Future<Output = io::Result<()>>, moved: &Notify) -> io::Result<()> {
    let idle = async {
        while tokio::time::timeout(HALF_CLOSED_TIMEOUT, moved.notified()).await.is_ok() {}
    };
    tokio::select! {
        ended = rest => ended,
        () = idle => Err(io::ErrorKind::TimedOut.into()),
    }
}

pub(crate) async fn copy(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(MIN_BUFFER);
    while from.read_buf(&mut buffer).await? > 0 {
        to.write_all(&buffer).await?;
        if buffer.len() == buffer.capacity() && buffer.len() < MAX_BUFFER {
            buffer = Vec::with_capacity(buffer.len() * 2);
        }
        buffer.clear();
    }
    Ok(())
}

/// Reads to the end and keeps nothing.
pub(crate) async fn discard(from: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
    copy(from, &mut tokio::io::sink()).await
}

#[cfg(test)]
mod tests {
    use tokio::io::{duplex, split};
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_tunnel_ends_only_when_it_is_half_closed_and_silent() {
        for client_closes in [true, false] {
            let ((client, one), (origin, other)) = (duplex(64), duplex(64));
            let (mut closing, mut talking) =
                if client_closes { (client, origin) } else { (origin, client) };
            let tunnel =
                tokio::spawn(async { tunnel(split(one), split(other), &|_| true, ()).await });
            sleep(HALF_CLOSED_TIMEOUT * 10).await;
            closing.shutdown().await.unwrap();
            for _ in 0..3 {
                sleep(HALF_CLOSED_TIMEOUT / 2).await;
                talking.write_all(b"x").await.unwrap();
                assert_eq!(closing.read_u8().await.unwrap(), b'x');
            }
            let last = Instant::now();
            assert_eq!(tunnel.await.unwrap().unwrap_err().kind(), io::ErrorKind::TimedOut);
            assert_eq!(last.elapsed().as_secs(), HALF_CLOSED_TIMEOUT.as_secs());
        }
    }
}
