//! Why a connection is refused, in words for the server and for the user.

use std::fmt;
use std::net::IpAddr;

use crate::address::INTERNAL;
use crate::rules::DEFAULT_PORTS;
use crate::target::{Host, Target};

/// It prints as one line of ASCII.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    /// Its port is 0 where the server only looked the name up.
    pub(crate) target: Target,
    pub(crate) cause: Cause,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// No rule has the host and port.
    Host,
    /// The host is allowed, and leads to an address of this kind that is not.
    Address(IpAddr, &'static str),
    /// The host is allowed, and this is wrong with the request.
    Request(&'static str),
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
