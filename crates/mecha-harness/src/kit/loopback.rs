//! A listener for a test's own mock.
#![allow(clippy::expect_used, reason = "this is how a test fails")]

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

/// A free port of 127.0.0.1: something for a server to reach, or to be kept from.
///
/// ```
/// use std::io::Write;
///
/// let mock = mecha_harness::Loopback::bind();
/// let address = mock.address();
/// mock.serve(|mut stream| stream.write_all(b"rain"));
/// assert_eq!(std::io::read_to_string(std::net::TcpStream::connect(address)?)?, "rain");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Loopback(TcpListener);

impl Loopback {
    /// Takes the port. Connections wait until it is served.
    #[track_caller]
    pub fn bind() -> Self {
        Self(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port on loopback"))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().expect("the address of a bound socket")
    }

    /// Gives each connection to `handle`, on a thread of its own, until the test program ends.
    pub fn serve<T>(self, handle: impl Fn(TcpStream) -> T + Send + Sync + 'static) {
        let handle = Arc::new(handle);
        thread::spawn(move || {
            for stream in self.0.incoming().flatten() {
                let handle = handle.clone();
                thread::spawn(move || drop(handle(stream)));
            }
        });
    }
}
