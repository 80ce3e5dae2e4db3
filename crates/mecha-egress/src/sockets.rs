//! The sockets that were opened inside the server's network namespace.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::{Context, Poll};

use rustix::net::SocketType;
use rustix::net::sockopt::socket_type;
use tokio::net::{TcpListener, UdpSocket};

const IPV4_HEADER: usize = 20;
/// Enough of a reset for its source port.
pub(crate) type Reset = [u8; IPV4_HEADER + 2];

/// The sockets that a [`Proxy`](crate::Proxy) serves.
#[derive(Default)]
pub struct Sockets {
    pub(crate) listeners: Vec<TcpListener>,
    pub(crate) dns: Vec<Arc<UdpSocket>>,
    /// Raw sockets, which get the kernel's resets of connections to closed ports.
    pub(crate) resets: Vec<UdpSocket>,
}

impl Sockets {
    /// Sorts `sockets` by their type.
    pub fn new(sockets: Vec<OwnedFd>) -> io::Result<Self> {
        let mut sorted = Self::default();
        for socket in sockets {
            rustix::io::ioctl_fionbio(&socket, true)?;
            match socket_type(&socket)? {
                SocketType::STREAM => sorted.listeners.push(TcpListener::from_std(socket.into())?),
                SocketType::DGRAM => sorted.dns.push(UdpSocket::from_std(socket.into())?.into()),
                _ => sorted.resets.push(UdpSocket::from_std(socket.into())?),
            }
        }
        Ok(sorted)
    }
}

/// Waits until one of `sockets` has something. They take turns, so that a busy one cannot starve
/// the others.
pub(crate) async fn next<S, T>(
    sockets: &mut [S],
    mut poll: impl FnMut(&S, &mut Context<'_>) -> Poll<T>,
) -> T {
    sockets.rotate_left(sockets.len().min(1));
    poll_fn(|context| {
        let mut polled = sockets.iter().map(|socket| poll(socket, context));
        polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}

/// The address and port that a refused connection was for, which is where its reset comes from.
pub(crate) fn dialled(reset: &Reset, source: SocketAddr) -> SocketAddr {
    // An IPv6 socket leaves the IP header out.
    let tcp = &reset[if source.is_ipv4() { IPV4_HEADER } else { 0 }..];
    SocketAddr::new(source.ip(), u16::from_be_bytes([tcp[0], tcp[1]]))
}
