//! As much of D-Bus as the Secret Service takes: blocking calls with a deadline, on a Unix socket.
//!
//! A general client would bring a macro crate and dozens more to every build, for seven calls.

mod wire;

use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::{Duration, Instant};

use mecha_env::inert_line;

use self::wire::{ERROR, Message, RETURN, SIGNAL};
pub(super) use self::wire::{Reader, Writer};

pub(super) struct Bus {
    stream: UnixStream,
    patience: Duration,
    serial: u32,
    /// The last signal that came while a reply was awaited.
    early: Option<Message>,
}

impl Bus {
    /// Fails with `NotFound` if nothing is at `address`. Each call may take `patience`.
    pub(super) fn connect(address: &str, patience: Duration) -> io::Result<Self> {
        let stream = sockets(address).find_map(|socket| UnixStream::connect_addr(&socket).ok());
        let absent = || io::Error::new(ErrorKind::NotFound, "the session bus cannot be reached");
        let stream = stream.ok_or_else(absent)?;
        let user = rustix::process::geteuid();
        if rustix::net::sockopt::socket_peercred(&stream)?.uid != user {
            return Err(io::Error::new(ErrorKind::NotFound, "the session bus is another user's"));
        }
        stream.set_write_timeout(Some(patience))?;
        let mut bus = Self { stream, patience, serial: 0, early: None };
        let user = hex::encode(user.as_raw().to_string());
        bus.stream.write_all(format!("\0AUTH EXTERNAL {user}\r\n").as_bytes())?;
        let (mut line, deadline) = (Vec::new(), Instant::now() + patience);
        while !line.ends_with(b"\n") && line.len() < 256 {
            bus.read_more(&mut line, 1, deadline)?;
        }
        if !line.starts_with(b"OK ") {
            return Err(io::Error::other("the session bus does not let this user in"));
        }
        bus.stream.write_all(b"BEGIN\r\n")?;
        bus.call_bus("Hello", "", Writer::new()).map(|()| bus)
    }

    /// Calls `method`, which starts with its interface. Fails with `NotFound` if nobody has `name`.
    pub(super) fn call(
        &mut self,
        name: &str,
        path: &str,
        method: &str,
        types: &str,
        body: Writer,
    ) -> io::Result<Reader> {
        self.serial += 1;
        self.stream.write_all(&wire::call(self.serial, name, path, method, types, body))?;
        let deadline = Instant::now() + self.patience;
        loop {
            let message = self.receive(deadline)?;
            match message.kind {
                SIGNAL => self.early = Some(message),
                RETURN if message.reply_to == self.serial => return Ok(message.body),
                ERROR if message.reply_to == self.serial => {
                    let is_absent = message.error == "org.freedesktop.DBus.Error.ServiceUnknown";
                    let kind = if is_absent { ErrorKind::NotFound } else { ErrorKind::Other };
                    return Err(io::Error::new(kind, inert_line(&message.error)));
                }
                _ => {}
            }
        }
    }

    pub(super) fn subscribe(&mut self, rule: &str) -> io::Result<()> {
        self.call_bus("AddMatch", "s", Writer::new().text(rule))
    }

    /// The body of the next signal from the object at `path`.
    pub(super) fn signal(&mut self, path: &str, patience: Duration) -> io::Result<Reader> {
        let deadline = Instant::now() + patience;
        loop {
            let message = self.early.take().map_or_else(|| self.receive(deadline), Ok)?;
            if message.kind == SIGNAL && message.path == path {
                return Ok(message.body);
            }
        }
    }

    fn call_bus(&mut self, member: &str, types: &str, body: Writer) -> io::Result<()> {
        let method = format!("org.freedesktop.DBus.{member}");
        self.call("org.freedesktop.DBus", "/org/freedesktop/DBus", &method, types, body).map(drop)
    }

    fn receive(&mut self, deadline: Instant) -> io::Result<Message> {
        let mut bytes = Vec::new();
        self.read_more(&mut bytes, wire::START_BYTES, deadline)?;
        let rest = wire::bytes_after(&bytes)?;
        self.read_more(&mut bytes, rest, deadline)?;
        Message::parse(bytes)
    }

    fn read_more(&mut self, bytes: &mut Vec<u8>, more: usize, deadline: Instant) -> io::Result<()> {
        let mut filled = bytes.len();
        bytes.resize(filled + more, 0);
        while filled < bytes.len() {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(io::Error::new(ErrorKind::TimedOut, "it did not answer in time"));
            }
            self.stream.set_read_timeout(Some(left))?;
            match self.stream.read(&mut bytes[filled..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => filled += count,
                Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The Unix sockets in a bus address. Other transports are not tried.
fn sockets(address: &str) -> impl Iterator<Item = SocketAddr> {
    let unix = address.split(';').filter_map(|one| one.strip_prefix("unix:"));
    unix.flat_map(|pairs| pairs.split(',')).filter_map(|pair| {
        let (key, value) = pair.split_once('=')?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8().ok()?;
        match key {
            "path" => SocketAddr::from_pathname(&*value).ok(),
            "abstract" => SocketAddr::from_abstract_name(&*value).ok(),
            _ => None,
        }
    })
}
