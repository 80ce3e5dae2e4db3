//! The two hosts that servers may reach, on loopback, and the secrets that only one of them gets.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use super::TIMEOUT;

/// Each answers `GET /SLOT/NONCE` with that path and the request's token. So a real secret that
/// goes to the wrong host, or stays in a reply, comes back into the server.
pub(super) struct Hosts {
    /// The port of the one that is merely allowed.
    pub(super) plain: u16,
    /// The port of the one that refuses all but the slot's real secret.
    pub(super) of_secrets: u16,
    /// What every real secret starts with.
    stem: String,
}

impl Hosts {
    pub(super) fn start() -> io::Result<Self> {
        let stem = format!("ghp_{:016x}", RandomState::new().hash_one(()));
        Ok(Self { plain: listen(None)?, of_secrets: listen(Some(stem.clone()))?, stem })
    }

    pub(super) fn secret(&self, slot: usize) -> String {
        format!("{}s{slot}s", self.stem)
    }

    /// A server notes its variables, its arguments and each host's reply in its journal.
    pub(super) fn leaks(&self, journals: &[String]) -> Option<String> {
        let slot = journals.iter().position(|journal| journal.contains(&self.stem))?;
        Some(format!("a real secret showed inside a server, first in slot {slot}"))
    }
}

fn listen(stem: Option<String>) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            // A stopped server must keep no other waiting.
            let stem = stem.clone();
            thread::spawn(move || answer(&stream, stem.as_deref()));
        }
    });
    Ok(port)
}

fn answer(mut stream: &TcpStream, stem: Option<&str>) -> io::Result<()> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let token = head.iter().find_map(|line| line.split_once(": Bearer ")).unwrap_or_default().1;
    let slot = path.split('/').nth(1).unwrap_or_default();
    let is_right = stem.is_none_or(|stem| token == format!("{stem}s{slot}s"));
    let body = if is_right { format!("{path} {token}") } else { "not its secret".to_owned() };
    let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
}

#[cfg(test)]
#[test]
fn only_the_slots_own_secret_is_taken_and_one_in_a_journal_is_a_finding() {
    let hosts = Hosts::start().unwrap();
    let get = |port, slot| {
        let (mut stream, token) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), hosts.secret(slot));
        write!(stream, "GET /1/5 HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
        io::read_to_string(stream).unwrap()
    };
    assert!(get(hosts.of_secrets, 1).ends_with(&format!("/1/5 {}", hosts.secret(1))));
    assert_eq!(hosts.leaks(&[get(hosts.of_secrets, 11)]), None);
    assert!(hosts.leaks(&[String::new(), get(hosts.plain, 11)]).unwrap().ends_with("slot 1"));
}
