//! Where a request's body ends.

use std::io;

use httparse::{Header, Status};
use tokio::io::{AsyncBufRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::head;
use crate::relay;

#[derive(Clone, Copy)]
pub(crate) enum Body {
    Absent,
    Length(u64),
    Chunked,
}

impl Body {
    /// Only a request that states its length in at most one way has one.
    pub(crate) fn of(headers: &[Header<'_>], minor_version: u8) -> Result<Self, &'static str> {
        let values = |name: &str| -> Vec<&[u8]> {
            let named = headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
            named.map(|header| header.value).collect()
        };
        let body = match (&values("content-length")[..], &values("transfer-encoding")[..]) {
            ([], []) => Some(Self::Absent),
            ([digits], []) if digits.iter().all(u8::is_ascii_digit) => {
                String::from_utf8_lossy(digits).parse().ok().map(Self::Length)
            }
            ([], [coding]) if minor_version > 0 => {
                coding.eq_ignore_ascii_case(b"chunked").then_some(Self::Chunked)
            }
            _ => None,
        };
        body.ok_or("the length of the request's body is unclear")
    }

    pub(super) fn header(self) -> String {
        match self {
            Self::Absent => String::new(),
            Self::Length(length) => format!("Content-Length: {length}\r\n"),
            Self::Chunked => "Transfer-Encoding: chunked\r\n".to_owned(),
        }
    }

    /// Copies the body and no byte more. Chunks lose their extensions and trailers.
    pub(crate) async fn copy(
        self,
        from: &mut (impl AsyncBufRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        match self {
            Self::Absent => Ok(()),
            Self::Length(length) => relay::copy(&mut from.take(length), to).await,
            Self::Chunked => copy_chunks(from, to).await,
        }
    }
}

async fn copy_chunks(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let malformed = || io::Error::other("a chunk is malformed");
    loop {
        let mut lines = Vec::new();
        let line = head::read_line(from, &mut lines).await?;
        let Ok(Status::Complete((_, size))) = httparse::parse_chunk_size(line) else {
            return Err(malformed());
        };
        if size == 0 {
            head::read(from).await?;
            return to.write_all(b"0\r\n\r\n").await;
        }
        to.write_all(format!("{size:x}\r\n").as_bytes()).await?;
        relay::copy(&mut from.take(size), to).await?;
        if head::read_line(from, &mut lines).await? != b"\r\n" {
            return Err(malformed());
        }
        to.write_all(b"\r\n").await?;
    }
}
