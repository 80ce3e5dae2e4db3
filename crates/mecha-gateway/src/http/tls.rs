//! TLS on the listener.

use std::io;
use std::path::{Path, absolute};
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;
const NOT_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\nThis port has TLS: use https://\n";

/// A client's connection, with or without TLS.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A certificate and its key, for [`HttpConfig::tls`](crate::HttpConfig::tls).
#[derive(Clone, Debug)]
pub struct Tls(Arc<ServerConfig>);

impl Tls {
    /// Reads two PEM files: the server's certificate followed by its chain, and its private key.
    ///
    /// A new pair is used from the next handshake on; one that is half written or does not match
    /// leaves the last in use. The key is hidden from every confined server that starts later.
    pub fn from_files(certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Self> {
        let config = mecha_tls::server::config(absolute(certificate)?, absolute(key)?);
        config
            .map(|it| Self(it.into()))
            .map_err(|it| io::Error::new(io::ErrorKind::InvalidInput, it))
    }

    pub(super) async fn accept<'a>(
        &self,
        io: impl Stream + 'a,
    ) -> io::Result<Box<dyn Stream + 'a>> {
        let mut io = BufReader::with_capacity(1, io);
        if io.fill_buf().await?.first().is_some_and(|byte| *byte != HANDSHAKE) {
            io.write_all(NOT_TLS).await?;
            return Err(io::Error::other("the client does not speak TLS"));
        }
        Ok(Box::new(TlsAcceptor::from(self.0.clone()).accept(io).await?))
    }
}
