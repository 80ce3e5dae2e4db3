//! Copying bytes between two streams.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Notify;

/// A buffer grows while reads fill it, so only bulk transfers pay for a big one.
const MIN_BUFFER: usize = 8 << 10;
const MAX_BUFFER: usize = 256 << 10;
/// How long a half-closed tunnel may be idle. It counts toward the limit on connections.
const HALF_CLOSED_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// Joins two streams until both directions have ended, or either fails.
pub(crate) async fn join(one: BufReader<TcpStream>, other: BufReader<TcpStream>) -> io::Result<()> {
    let (one_early, other_early) = (one.buffer().to_vec(), other.buffer().to_vec());
    let (mut one, mut other) = (one.into_inner(), other.into_inner());
    let ((from_one, to_one), (from_other, to_other)) = (one.split(), other.split());
    let from_one = one_early.as_slice().chain(from_one);
    let from_other = other_early.as_slice().chain(from_other);
    tunnel((from_one, to_one), (from_other, to_other)).await
}

async fn tunnel(
    (from_one, to_one): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    (from_other, to_other): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let moved = Notify::new();
    let (outward, inward) =
        (copy_and_close(from_one, to_other, &moved), copy_and_close(from_other, to_one, &moved));
    tokio::pin!(outward, inward);
    // A peer that answers and closes without reading everything still has its answer delivered.
    tokio::select! {
        _sent = &mut outward => until_idle(inward, &moved).await,
        received = &mut inward => match received {
            Ok(()) => until_idle(outward, &moved).await,
            Err(error) => Err(error),
        },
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

/// Copies to the end, and passes the end on.
async fn copy_and_close(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    moved: &Notify,
) -> io::Result<()> {
    let copied = copy_with_progress(&mut from, &mut to, || moved.notify_one()).await;
    let closed = to.shutdown().await;
    copied.and(closed)
}

pub(crate) async fn copy(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    copy_with_progress(from, to, || ()).await
}

async fn copy_with_progress(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    moved: impl Fn(),
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(MIN_BUFFER);
    while from.read_buf(&mut buffer).await? > 0 {
        to.write_all(&buffer).await?;
        moved();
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
            let tunnel = tokio::spawn(tunnel(split(one), split(other)));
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
