//! A WebSocket (RFC 6455). What the server sends passes untouched, and what it gets is scrubbed.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::scrub::{Scrubber, Stream};

const FINAL: u8 = 0x80;
const RESERVED: u8 = 0x70;
const OPCODE: u8 = 0x0f;
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;
const MAX_SHORT_LENGTH: u8 = 125;
/// A longer frame is passed on in fragments.
const MAX_FRAGMENT: u64 = 1 << 20;

pub(crate) async fn join(
    client: impl AsyncRead + AsyncWrite,
    origin: impl AsyncRead + AsyncWrite,
    scrubber: &Arc<Scrubber>,
) -> io::Result<()> {
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (from_origin, mut to_origin) = tokio::io::split(origin);
    // The protocol has its own goodbye, so a side that closes has nothing more to hear.
    let ended = tokio::select! {
        sent = tokio::io::copy(&mut from_client, &mut to_origin) => sent.map(drop),
        received = copy_frames(from_origin, &mut to_client, scrubber) => received,
    };
    ended.and(to_client.shutdown().await)
}

async fn copy_frames(
    from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    scrubber: &Arc<Scrubber>,
) -> io::Result<()> {
    let (mut from, mut message) = (BufReader::new(from), Stream::new(scrubber));
    while !from.fill_buf().await?.is_empty() {
        let [first, second] = from.read_u16().await?.to_be_bytes();
        let is_control = first & CONTROL != 0;
        // Compression sets a reserved bit. Neither it nor a mask was agreed to.
        if first & RESERVED != 0
            || second & MASKED != 0
            || (is_control && (second > MAX_SHORT_LENGTH || first & FINAL == 0))
        {
            return Err(io::Error::other("a WebSocket frame cannot be searched"));
        }
        let mut left = match second {
            126 => from.read_u16().await?.into(),
            127 => from.read_u64().await?,
            length => length.into(),
        };
        let mut opcode = first & OPCODE;
        loop {
            let mut piece = vec![0; left.min(MAX_FRAGMENT) as usize];
            left -= from.read_exact(&mut piece).await? as u64;
            let is_last = first & FINAL != 0 && left == 0;
            // A control frame may come between the fragments of a message.
            let payload =
                if is_control { scrubber.whole(&piece) } else { message.push(&piece, is_last) };
            let flags = if is_last { FINAL } else { 0 };
            to.write_all(&frame(flags | std::mem::take(&mut opcode), &payload)).await?;
            to.flush().await?;
            if left == 0 {
                break;
            }
        }
    }
    Ok(())
}

fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    match u16::try_from(payload.len()) {
        Ok(length @ ..126) => [&[first, length as u8], payload].concat(),
        Ok(length) => [&[first, 126][..], &length.to_be_bytes(), payload].concat(),
        Err(_) => [&[first, 127][..], &(payload.len() as u64).to_be_bytes(), payload].concat(),
    }
}
