//! Streamable HTTP on one connection that is kept alive.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::Transport;
use crate::Result;
use crate::bench::running::Running;

const TIMEOUT: Duration = Duration::from_secs(60);

/// A process that listens on a port of the loopback.
pub(crate) struct Listening {
    process: Running,
    pub(crate) address: SocketAddr,
    /// Bound and not listening, which keeps the port from being given to anyone else.
    _reserved: OwnedFd,
}

impl Listening {
    /// Starts the command that `on_port` makes for a free port.
    pub(crate) fn spawn(on_port: impl FnOnce(u16) -> Result<Command>) -> Result<Self> {
        let flags = SocketFlags::CLOEXEC;
        let socket = net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
        net::sockopt::set_socket_reuseaddr(&socket, true)?;
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        let address = SocketAddr::try_from(net::getsockname(&socket)?)?;
        let process = Running::spawn(&mut on_port(address.port())?)?;
        Ok(Self { process, address, _reserved: socket })
    }

    /// Connects as soon as it listens.
    pub(crate) fn connect(&mut self) -> Result<TcpStream> {
        let start = Instant::now();
        loop {
            if let Ok(stream) = TcpStream::connect(self.address) {
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
            if self.process.0.try_wait()?.is_some() || start.elapsed() > TIMEOUT {
                return Err("it did not listen".into());
            }
            // Late by 0.2 ms or half a percent at most, without taking a core from the start.
            std::thread::sleep(Duration::from_micros(200).max(start.elapsed() / 200));
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.0.id()
    }
}

pub(crate) struct Http {
    stream: BufReader<TcpStream>,
    /// What every request starts with.
    head: String,
    has_session: bool,
    body: Vec<u8>,
}

impl Http {
    /// The bearer token that every request carries.
    pub(crate) const TOKEN: &str = "a-token-for-the-benchmark-on-loopback";

    pub(crate) fn new(stream: TcpStream, path: &str) -> Result<Self> {
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\n\
             Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n",
            stream.peer_addr()?,
            Self::TOKEN,
        );
        Ok(Self { stream: BufReader::new(stream), head, has_session: false, body: Vec::new() })
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        match self.stream.read_line(&mut line)? {
            0 => Err("the connection was closed".into()),
            _ => Ok(line),
        }
    }

    fn read_body(&mut self, length: u64) -> Result<usize> {
        Ok(self.stream.by_ref().take(length).read_to_end(&mut self.body)?)
    }

    /// Reads the headers, and returns the body's length unless it comes in chunks.
    fn read_headers(&mut self) -> Result<Option<u64>> {
        let mut length = Some(0);
        while let Some((name, value)) = self.line()?.split_once(':') {
            if name.eq_ignore_ascii_case("content-length") {
                length = Some(value.trim().parse()?);
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                length = None;
            } else if name.eq_ignore_ascii_case("mcp-session-id") && !self.has_session {
                self.head += &format!("{name}:{value}MCP-Protocol-Version: 2025-11-25\r\n");
                self.has_session = true;
            }
        }
        Ok(length)
    }
}

impl Transport for Http {
    fn notify(&mut self, message: &str) -> Result<()> {
        self.exchange(message).map(drop)
    }

    fn exchange(&mut self, request: &str) -> Result<&[u8]> {
        let whole = format!("{}Content-Length: {}\r\n\r\n{request}", self.head, request.len());
        self.stream.get_mut().write_all(whole.as_bytes())?;
        let status = self.line()?;
        if !status.starts_with("HTTP/1.1 20") {
            return Err(format!("the answer was {}", status.trim()).into());
        }
        self.body.clear();
        match self.read_headers()? {
            Some(length) => _ = self.read_body(length)?,
            None => loop {
                let length = u64::from_str_radix(self.line()?.trim(), 16)?;
                self.read_body(length)?;
                self.line()?;
                if length == 0 {
                    break;
                }
            },
        }
        if self.body.starts_with(b"{") {
            return Ok(&self.body);
        }
        let mut lines = self.body.rsplit(|&byte| byte == b'\n');
        Ok(lines.find_map(|line| line.strip_prefix(b"data:")).unwrap_or_default())
    }
}
