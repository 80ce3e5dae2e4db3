//! Which replies pass. All that the server gets of one has been scrubbed: hyper drops interim
//! replies and chunk extensions, and this drops trailers.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use flate2::write::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{
    CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, HeaderValue,
    SEC_WEBSOCKET_EXTENSIONS, TRAILER, TRANSFER_ENCODING,
};
use hyper::http::response::Parts;
use hyper::{Response, StatusCode};

use crate::request::{Refusal, counts_bytes, is_plainly_framed};
use crate::scrub::{Scrubber, Stream};

/// How much is decompressed at once. It can grow a thousandfold.
const MAX_COMPRESSED_BYTES: usize = 1 << 10;

/// The origin's reply as the server gets it, or why it cannot be searched.
pub(crate) fn scrubbed(
    reply: Response<Incoming>,
    scrubber: &Arc<Scrubber>,
) -> Result<Response<ReplyBody>, &'static str> {
    let (mut head, source) = reply.into_parts();
    let headers = &mut head.headers;
    let is_range = headers.get(CONTENT_RANGE).is_none_or(counts_bytes);
    if head.status == StatusCode::PARTIAL_CONTENT && is_range {
        return Err("it is a range of bytes");
    } else if !is_plainly_framed(headers) || headers.contains_key(SEC_WEBSOCKET_EXTENSIONS) {
        return Err("it has a transfer encoding or an extension that was not asked for");
    }
    let source = Some(source).filter(|source| !source.is_end_stream());
    let encodings = headers.get_all(CONTENT_ENCODING).iter().filter(|_| source.is_some());
    let encodings = Vec::from_iter(encodings.map(|it| it.as_bytes().to_ascii_lowercase()));
    let decoder = match &encodings.join(&b',')[..] {
        b"" | b"identity" => None,
        b"gzip" | b"x-gzip" => Some(Decoder::Gzip(MultiGzDecoder::new(Vec::new()))),
        b"deflate" => Some(Decoder::Undecided),
        _ => return Err("it has a content encoding that was not asked for"),
    };
    if decoder.is_some() {
        headers.remove(CONTENT_ENCODING);
    }
    // A stand-in is as long as its real value, so otherwise the length holds.
    if headers.remove(TRANSFER_ENCODING).is_some() || decoder.is_some() {
        headers.remove(CONTENT_LENGTH);
    }
    headers.remove(TRAILER);
    scrub_head(&mut head, scrubber).ok_or("its head is malformed")?;
    let search = source.map(|source| Search { source, decoder, stream: Stream::new(scrubber) });
    Ok(Response::from_parts(head, ReplyBody { search, pending: Bytes::new() }))
}

fn scrub_head(head: &mut Parts, scrubber: &Scrubber) -> Option<()> {
    let telling = head.headers.keys().filter(|name| scrubber.is_in_lowercase(name.as_str()));
    for name in Vec::from_iter(telling.cloned()) {
        head.headers.remove(name);
    }
    for value in head.headers.values_mut() {
        if let Some(new) = scrubber.changed(value.as_bytes()) {
            *value = new.try_into().ok()?;
        }
    }
    if let Some(reason) = head.extensions.get_mut::<ReasonPhrase>() {
        *reason = scrubber.whole(reason.as_bytes()).try_into().ok()?;
    }
    Some(())
}

/// mecha's own answer, which ends the connection.
pub(crate) fn refusal((status, reason): Refusal) -> Response<ReplyBody> {
    let text = format!("mecha: {reason}\n");
    let headers = [
        (CONTENT_TYPE, HeaderValue::from_static("text/plain")),
        (CONTENT_LENGTH, text.len().into()),
        (CONNECTION, HeaderValue::from_static("close")),
    ];
    let mut reply = Response::new(ReplyBody { search: None, pending: text.into() });
    *reply.status_mut() = status;
    reply.headers_mut().extend(headers);
    reply
}

/// The body of a reply to the server.
pub(crate) struct ReplyBody {
    /// It is gone once the origin's body has ended.
    search: Option<Search>,
    /// What has been read and not yet searched; without a `search`, mecha's own text.
    pending: Bytes,
}

struct Search {
    source: Incoming,
    decoder: Option<Decoder>,
    stream: Stream,
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { search, pending } = self.get_mut();
        while let Some(Search { source, decoder, stream }) = search {
            let mut has_ended = false;
            if pending.is_empty() {
                match ready!(Pin::new(&mut *source).poll_frame(context)) {
                    Some(frame) => {
                        *pending = frame.map_err(io::Error::other)?.into_data().unwrap_or_default()
                    }
                    None => has_ended = true,
                }
            }
            let limit = if decoder.is_some() { MAX_COMPRESSED_BYTES } else { usize::MAX };
            let piece = pending.split_to(pending.len().min(limit));
            let is_last = has_ended || (pending.is_empty() && source.is_end_stream());
            let passed = match decoder {
                Some(decoder) => stream.push(&decoder.decode(&piece, is_last)?, is_last),
                None => stream.push(&piece, is_last),
            };
            if is_last {
                *search = None;
            }
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(passed.into()))));
            }
        }
        Poll::Ready((!pending.is_empty()).then(|| Ok(Frame::data(std::mem::take(pending)))))
    }

    fn is_end_stream(&self) -> bool {
        self.search.is_none() && self.pending.is_empty()
    }
}

/// For an origin that compresses although it was asked not to.
enum Decoder {
    Gzip(MultiGzDecoder<Vec<u8>>),
    /// `deflate` means zlib, but some origins leave its header out.
    Undecided,
    Zlib(ZlibDecoder<Vec<u8>>),
    Raw(DeflateDecoder<Vec<u8>>),
}

impl Decoder {
    fn decode(&mut self, piece: &[u8], is_last: bool) -> io::Result<Vec<u8>> {
        let write = |to: &mut dyn Write| to.write_all(piece).and_then(|()| to.flush());
        let output = match self {
            Self::Gzip(decoder) => {
                write(decoder)?;
                // A body that was cut short must not pass for a whole one.
                if is_last && decoder.header().is_some() {
                    decoder.try_finish()?;
                }
                decoder.get_mut()
            }
            Self::Zlib(decoder) => write(decoder).map(|()| decoder.get_mut())?,
            Self::Raw(decoder) => write(decoder).map(|()| decoder.get_mut())?,
            Self::Undecided => {
                *self = match piece.first() {
                    None => return Ok(Vec::new()),
                    Some(method) if method & 0x0f == 8 => Self::Zlib(ZlibDecoder::new(Vec::new())),
                    Some(_) => Self::Raw(DeflateDecoder::new(Vec::new())),
                };
                return self.decode(piece, is_last);
            }
        };
        Ok(std::mem::take(output))
    }
}
