//! What the heads of requests and responses share.

use std::io;
use std::time::Duration;

use httparse::Header;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// How long a head may take, once it has begun.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const MAX_BYTES: usize = 64 << 10;
pub(crate) const MAX_HEADERS: usize = 256;

/// Reads up to and including an empty line, and nothing after it.
pub(crate) async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !matches!(read_line(from, &mut head).await?, b"\r\n" | b"\n") {}
    Ok(head)
}

/// Adds one line to `lines`, and returns it.
pub(super) async fn read_line<'a>(
    from: &mut (impl AsyncBufRead + Unpin),
    lines: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    let start = lines.len();
    from.take((MAX_BYTES - start) as u64).read_until(b'\n', lines).await?;
    match &lines[start..] {
        line @ [.., b'\n'] => Ok(line),
        _ if lines.len() == MAX_BYTES => Err(io::Error::other("the head is longer than 64 KiB")),
        _ => Err(io::Error::other("the connection closed before the head ended")),
    }
}

/// Whether a header applies to one connection only, and so is not passed on.
pub(super) fn is_hop_by_hop(header: &Header<'_>) -> bool {
    // Some servers read `_` as `-`.
    let name = header.name.to_ascii_lowercase().replace('_', "-");
    name.starts_with("proxy-") || matches!(&*name, "connection" | "keep-alive" | "te" | "upgrade")
}

pub(super) fn push(head: &mut Vec<u8>, header: &Header<'_>) {
    head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
}
