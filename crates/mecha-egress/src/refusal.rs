//! Why a connection is refused, in words for the server and for the user.

use std::fmt;
use std::net::IpAddr;

use crate::address::{self, INTERNAL};
use crate::machine;
use crate::rules::DEFAULT_PORTS;
use crate::target::{Host, Target};

/// Only a company's or a home's own name server knows names under these.
const INTERNAL_DOMAINS: [&str; 6] = ["internal", "local", "corp", "lan", "intranet", "home.arpa"];

/// A refused connection or look-up. It prints as one line of ASCII.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Its port is 0 where the server only looked the name up.
    pub(crate) target: Target,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// No rule has the host and port.
    Host,
    /// The host is allowed, and leads to an address of this kind that is not.
    Address(IpAddr, &'static str),
    /// The host is allowed, and this is wrong with the request.
    Request(&'static str),
}

impl Refusal {
    /// Of `HOST[:PORT]`, as a host that is not allowed.
    pub fn of(text: &str, default_port: u16) -> Option<Self> {
        Some(Self { target: Target::parse(text, default_port).ok()?, cause: Cause::Host })
    }

    /// A lowercase name, or an address as in a URL.
    pub fn host(&self) -> String {
        self.target.host.to_string()
    }

    /// It is 0 where the server only looked the name up.
    pub fn port(&self) -> u16 {
        self.target.port
    }

    /// The entries that together would allow it, as far as is known without asking a name server.
    pub fn entries(&self) -> Vec<String> {
        let Target { host, port } = &self.target;
        let address = self.address();
        let kind = address.and_then(address::restricted);
        let is_internal = match host {
            Host::Name(name) if address.is_none() => {
                !name.as_str().contains('.') || INTERNAL_DOMAINS.iter().any(|it| name.is_within(it))
            }
            _ => kind.is_some(),
        };
        let needs_port = *port != 0 && (is_internal || !DEFAULT_PORTS.contains(port));
        let entry =
            |host: &Host| if needs_port { format!("{host}:{port}") } else { host.to_string() };
        let mut entries = vec![entry(host)];
        // No name leads to such an address unless that has an entry of its own.
        let is_closed = kind.is_some_and(|kind| !INTERNAL.contains(&kind));
        if is_closed && matches!(host, Host::Name(name) if name.as_str() != "localhost") {
            entries.extend(address.map(|address| entry(&Host::Address(address))));
        }
        if matches!(self.cause, Cause::Request(_)) { Vec::new() } else { entries }
    }

    /// Whether it is on the internet, a private network or this machine. A cloud's metadata service
    /// is not, nor is any link-local, multicast or reserved address.
    pub fn is_ordinary(&self) -> bool {
        let is_usual = |address: IpAddr| {
            address.is_loopback()
                || address::restricted(address).is_none_or(|it| INTERNAL.contains(&it))
        };
        let metadata = ["metadata", "metadata.google.internal", "metadata.goog", "instance-data"];
        self.address().is_none_or(is_usual) && !metadata.contains(&&*self.host())
    }

    fn address(&self) -> Option<IpAddr> {
        match (self.cause, &self.target.host) {
            (Cause::Address(address, _), _) | (_, &Host::Address(address)) => Some(address),
            (_, host) if host.is_loopback() => Some(address::LOCALHOST[0]),
            (_, Host::Name(name)) => machine::listed_address(name.as_str()),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { target, cause } = self;
        match *cause {
            Cause::Host if target.port == 0 => {
                let host = &target.host;
                write!(f, "{host} is not an allowed host; --allow-host {host} would allow it")?;
                write!(f, " (add :PORT for a port other than 443 and 80)")
            }
            Cause::Host => {
                let flag = flag(&target.host, target.port);
                write!(f, "{target} is not an allowed host; {flag} would allow it")
            }
            Cause::Address(address, kind) => {
                let flag = match INTERNAL.contains(&kind) {
                    true => format!("--allow-host {target}"),
                    false => flag(&Host::Address(address), target.port),
                };
                write!(f, "{target} resolves to the {kind} address {address}; ")?;
                write!(f, "adding {flag} would allow it")
            }
            Cause::Request(reason) => write!(f, "{target} is allowed, but {reason}"),
        }
    }
}

/// The flag as it is typed in a shell, where brackets need quotes.
fn flag(host: &Host, port: u16) -> String {
    let port = if DEFAULT_PORTS.contains(&port) { String::new() } else { format!(":{port}") };
    let quote = if matches!(host, Host::Address(IpAddr::V6(_))) { "'" } else { "" };
    format!("--allow-host {quote}{host}{port}{quote}")
}
