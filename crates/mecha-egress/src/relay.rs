//! Moving bytes.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// A buffer grows while reads fill it, so only bulk transfers pay for a big one.
const FIRST_BUFFER: usize = 8 << 10;
const LARGEST_BUFFER: usize = 256 << 10;

/// Joins two streams until both directions have ended, or either fails.
pub(crate) async fn join(one: BufReader<TcpStream>, other: BufReader<TcpStream>) -> io::Result<()> {
    let (one_early, other_early) = (one.buffer().to_vec(), other.buffer().to_vec());
    let (mut one, mut other) = (one.into_inner(), other.into_inner());
    let ((from_one, to_one), (from_other, to_other)) = (one.split(), other.split());
    let outward = pour(one_early.as_slice().chain(from_one), to_other);
    let inward = pour(other_early.as_slice().chain(from_other), to_one);
    tokio::pin!(outward, inward);
    // A peer that answers and closes without reading everything is still heard out.
    tokio::select! {
        _sent = &mut outward => inward.await,
        received = &mut inward => match received {
            Ok(()) => outward.await,
            Err(error) => Err(error),
        },
    }
}

/// Copies to the end, and passes the end on.
async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let copied = copy(&mut from, &mut to).await;
    let closed = to.shutdown().await;
    copied.and(closed)
}

pub(crate) async fn copy(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(FIRST_BUFFER);
    while from.read_buf(&mut buffer).await? > 0 {
        to.write_all(&buffer).await?;
        if buffer.len() == buffer.capacity() && buffer.len() < LARGEST_BUFFER {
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
