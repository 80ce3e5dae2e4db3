//! The inside of a network namespace that has only loopback: routes that make every address local,
//! and the sockets on which the launcher then serves it.
//!
//! None of this confines. The namespace does, and without these it has no way out at all.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, ipproto,
};

use crate::context::{Call, During, SysResult};
use crate::{SetupError, Step};

/// The index of the loopback interface, in every namespace.
const LOOPBACK: u32 = 1;
const DNS_PORT: u16 = 53;
const BACKLOG: i32 = 4096;
/// RFC 7600's dummy address, and one from RFC 6666's discard prefix.
const OWN_ADDRESSES: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 8)),
    IpAddr::V6(Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 8)),
];

/// Sets up this process's network namespace, and returns the sockets for the launcher.
pub fn open_network(ports: &[u16]) -> Result<Vec<OwnedFd>, SetupError> {
    route().and_then(|()| listen(ports)).during(Step::Network)
}

/// Brings loopback up, and routes every address to it: `ip route add local default dev lo`.
pub(crate) fn route() -> SysResult {
    let netlink = socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    // `struct ifinfomsg`: family and type, index, flags, and the mask of flags to change.
    let up = libc::IFF_UP.cast_unsigned();
    request(
        &netlink,
        libc::RTM_NEWLINK,
        [0, LOOPBACK, up, up].map(u32::to_ne_bytes).as_flattened(),
    )?;
    let add = |family: i32| {
        // `struct rtmsg`, with prefixes of length 0.
        let (table, scope) = (libc::RT_TABLE_LOCAL, libc::RT_SCOPE_HOST);
        let route =
            [family as u8, 0, 0, 0, table, libc::RTPROT_BOOT, scope, libc::RTN_LOCAL, 0, 0, 0, 0];
        let device = attribute(libc::RTA_OIF, &LOOPBACK.to_ne_bytes());
        request(&netlink, libc::RTM_NEWROUTE, &[&route, &device[..]].concat())
    };
    add_addresses(&netlink);
    let _kernel_may_lack_it = add(libc::AF_INET6);
    add(libc::AF_INET)
}

/// A listener on each port of every address, a socket for DNS, and those that see refused connections.
pub(crate) fn listen(ports: &[u16]) -> SysResult<Vec<OwnedFd>> {
    let mut sockets = ports.iter().map(|port| listener(*port)).collect::<SysResult<Vec<_>>>()?;
    sockets.push(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, DNS_PORT)).call("bind")?.into());
    // Where raw sockets are forbidden, refusals are still made, and those of names still reported.
    sockets.extend([AddressFamily::INET, AddressFamily::INET6].into_iter().flat_map(resets));
    Ok(sockets)
}

/// With `AI_ADDRCONFIG`, the C library resolves no name in a family that has only loopback.
fn add_addresses(netlink: &OwnedFd) {
    for address in OWN_ADDRESSES {
        let (family, bytes) = match address {
            IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
            IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
        };
        // `struct ifaddrmsg`: family, prefix length, flags and scope, and then the index.
        let head = [family as u8, 8 * bytes.len() as u8, libc::IFA_F_NODAD as u8, 0];
        let body =
            [&head, &LOOPBACK.to_ne_bytes(), &attribute(libc::IFA_LOCAL, &bytes)[..]].concat();
        let _kernel_may_lack_it = request(netlink, libc::RTM_NEWADDR, &body);
    }
}

/// One socket for both families, or for IPv4 on a kernel without IPv6.
fn listener(port: u16) -> SysResult<OwnedFd> {
    let (socket, any) = match socket(AddressFamily::INET6, SocketType::STREAM, None) {
        Ok(socket) => (socket, IpAddr::from(Ipv6Addr::UNSPECIFIED)),
        Err(_) => {
            (socket(AddressFamily::INET, SocketType::STREAM, None)?, Ipv4Addr::UNSPECIFIED.into())
        }
    };
    net::bind(&socket, &std::net::SocketAddr::new(any, port)).call("bind")?;
    net::listen(&socket, BACKLOG).call("listen").map(|()| socket)
}

/// A raw socket that gets only the kernel's answers to connections to closed ports: RST and ACK,
/// with sequence number 0. So the kernel refuses at once, and the launcher still learns of it.
fn resets(family: AddressFamily) -> SysResult<OwnedFd> {
    const RST_ACK: u32 = 0x14;
    // Only an IPv4 socket sees the IP header.
    let tcp = if family == AddressFamily::INET { 20 } else { 0 };
    let op = |code: u32, k, if_false| sock_filter { code: code as u16, jt: 0, jf: if_false, k };
    let mut filter = [
        op(BPF_LD | BPF_B | BPF_ABS, tcp + 13, 0),
        op(BPF_JMP | BPF_JEQ, RST_ACK, 3),
        op(BPF_LD | BPF_W | BPF_ABS, tcp + 4, 0),
        op(BPF_JMP | BPF_JEQ, 0, 1),
        op(BPF_RET, u32::MAX, 0),
        op(BPF_RET, 0, 0),
    ];
    let socket = socket(family, SocketType::RAW, Some(ipproto::TCP))?;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let (fd, size) = (socket.as_raw_fd(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: the kernel copies the program, whose length is that of `filter`, before it returns.
    let attached = unsafe {
        libc::setsockopt(
            fd,
            libc::SOL_SOCKET,
            libc::SO_ATTACH_FILTER,
            (&raw const program).cast(),
            size,
        )
    };
    nix::Error::result(attached).call("setsockopt").map(|_| socket)
}

fn socket(
    family: AddressFamily,
    kind: SocketType,
    protocol: Option<Protocol>,
) -> SysResult<OwnedFd> {
    net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol).call("socket")
}

/// `struct rtattr`, for a value whose length is a multiple of four.
fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat()
}

/// Sends one rtnetlink request, and reads the kernel's answer.
fn request(netlink: &OwnedFd, kind: u16, body: &[u8]) -> SysResult {
    const HEADER: usize = size_of::<libc::nlmsghdr>();
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
    let length = (HEADER + body.len()) as u32;
    let message =
        [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body];
    net::send(netlink, &message.concat(), SendFlags::empty()).call("send")?;
    let mut answer = [0; HEADER + 4];
    net::recv(netlink, &mut answer, RecvFlags::empty()).call("recv")?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(Errno::from_raw_os_error(-error)).call("rtnetlink"),
    }
}
