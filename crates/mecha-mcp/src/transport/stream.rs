//! Lines over a byte stream to a server that something else has started.

use mecha_config::Limits;
use mecha_proto::{Frame, Framer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};

use super::{Arrival, Transport};
use crate::error::Failure;

const CLOSED: Failure = Failure::Closed("it closed the connection");

pub(crate) struct StreamTransport<S> {
    reader: ReadHalf<S>,
    writer: WriteHalf<S>,
    framer: Framer,
    incoming: Vec<u8>,
    outgoing: std::io::Cursor<Vec<u8>>,
}

impl<S: AsyncRead + AsyncWrite> StreamTransport<S> {
    pub(crate) fn new(stream: S, limits: &Limits) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        let framer = Framer::new(limits.message_bytes);
        Self { reader, writer, framer, incoming: vec![0; 64 << 10], outgoing: Default::default() }
    }
}

impl<S: AsyncRead + AsyncWrite + Send + 'static> Transport for StreamTransport<S> {
    fn is_ready(&self) -> bool {
        self.outgoing.position() == self.outgoing.get_ref().len() as u64
    }

    fn send(&mut self, message: String) {
        self.outgoing = std::io::Cursor::new((message + "\n").into_bytes());
    }

    async fn drive(&mut self, mut deliver: impl FnMut(Arrival<'_>) + Send) -> Result<(), Failure> {
        let deliver = |frame: Frame<'_>| deliver(Arrival::Frame(frame));
        let writing = !self.is_ready();
        tokio::select! {
            read = self.reader.read(&mut self.incoming) => {
                let count = read.ok().filter(|count| *count > 0).ok_or(CLOSED)?;
                self.framer.push(&self.incoming[..count], deliver);
                Ok(())
            }
            wrote = self.writer.write_buf(&mut self.outgoing), if writing => wrote.ok().filter(|count| *count > 0).map(drop).ok_or(CLOSED),
        }
    }

    fn started(&mut self) {}

    async fn abort(self) -> String {
        String::new()
    }

    async fn close(mut self) {
        let _closed_already = self.writer.shutdown().await;
    }
}
