//! What this machine's own network looks like.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mecha_state::lock;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};

/// Whether `address` is this machine's, or in the subnet of one of its interfaces. If that cannot
/// be known, it counts as one.
pub(crate) fn is_on_link(address: IpAddr) -> bool {
    let covers = |interface: InterfaceAddress| {
        let (own, mask) = (interface.address?, interface.netmask?);
        Some(match address {
            IpAddr::V4(address) => {
                let differing = own.as_sockaddr_in()?.ip().to_bits() ^ address.to_bits();
                differing & mask.as_sockaddr_in()?.ip().to_bits() == 0
            }
            IpAddr::V6(address) => {
                let differing = own.as_sockaddr_in6()?.ip().to_bits() ^ address.to_bits();
                // DHCPv6 gives out single addresses of a /64.
                (differing & mask.as_sockaddr_in6()?.ip().to_bits()) >> 64 == 0
            }
        })
    };
    getifaddrs().map_or(true, |mut all| all.any(|interface| covers(interface) == Some(true)))
}

/// The address that `/etc/hosts` gives `name`. Unlike a look-up, this tells nobody of the name.
pub(crate) fn listed_address(name: &str) -> Option<IpAddr> {
    /// What follows in a longer file is a list of hosts to block.
    const MAX_BYTES: u64 = 64 << 10;
    let file = BufReader::new(File::open("/etc/hosts").ok()?.take(MAX_BYTES));
    file.lines().map_while(Result::ok).find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address: IpAddr = words.next()?.parse().ok()?;
        words.any(|word| word.eq_ignore_ascii_case(name)).then(|| address.to_canonical())
    })
}

/// Whether something on this machine listens on this TCP port.
pub(crate) fn listens_on(port: u16) -> bool {
    /// A server can ask as often as it likes, and the kernel's tables are slow to read.
    const MAX_AGE: Duration = Duration::from_secs(1);
    static KNOWN: Mutex<Option<(Instant, Vec<u16>)>> = Mutex::new(None);
    let mut known = lock(&KNOWN);
    known.take_if(|(read, _)| read.elapsed() > MAX_AGE);
    known.get_or_insert_with(|| (Instant::now(), listening_ports())).1.contains(&port)
}

fn listening_ports() -> Vec<u16> {
    const LISTENING: &str = "0A";
    let port = |row: String| {
        let [_, local, _, LISTENING, ..] = Vec::from_iter(row.split_whitespace())[..] else {
            return None;
        };
        u16::from_str_radix(local.rsplit(':').next()?, 16).ok()
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    // Listeners come first.
    tables
        .flat_map(|table| {
            BufReader::new(table).lines().map_while(Result::ok).skip(1).map_while(port)
        })
        .collect()
}
