//! As much HTTP/1.1 as the gateway's replies need, on one kept connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::TIMEOUT;
use super::gateway::Gateway;
use crate::Result;

pub(super) struct Connection {
    stream: BufReader<TcpStream>,
    constant_headers: String,
}

#[derive(Default)]
pub(super) struct Head {
    pub(super) status: u16,
    pub(super) session: Option<String>,
    /// `None` if the body comes in chunks.
    length: Option<usize>,
    is_stream: bool,
}

impl Connection {
    pub(super) fn open(Gateway { address, token, .. }: &Gateway) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let constant_headers = format!(
            "Host: {address}\r\nAuthorization: Bearer {token}\r\n\
             Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
        );
        Ok(Self { stream: BufReader::new(stream), constant_headers })
    }

    pub(super) fn send(&mut self, method: &str, headers: &str, body: &str) -> Result<()> {
        let (constant, length) = (&self.constant_headers, body.len());
        let request = format!(
            "{method} /mcp HTTP/1.1\r\n{constant}{headers}Content-Length: {length}\r\n\r\n{body}"
        );
        Ok(self.stream.get_mut().write_all(request.as_bytes())?)
    }

    pub(super) fn head(&mut self) -> Result<Head> {
        let first = self.line()?;
        let status = first.strip_prefix("HTTP/1.1 ").and_then(|rest| rest.get(..3)?.parse().ok());
        let status = status.ok_or_else(|| format!("{first:?} is no status line"))?;
        let mut head = Head { status, ..Head::default() };
        while let Some((name, value)) = self.line()?.split_once(": ") {
            match name.to_ascii_lowercase().as_str() {
                "content-length" => head.length = Some(value.parse()?),
                "content-type" => head.is_stream = value.starts_with("text/event-stream"),
                "mcp-session-id" => head.session = Some(value.to_owned()),
                _ => {}
            }
        }
        Ok(head)
    }

    /// Reads the body to its end, so that nothing after a reply goes unseen. Comments keep a stream
    /// open for ever, so `is_overdue` is asked after each chunk.
    pub(super) fn messages(
        &mut self,
        head: &Head,
        is_overdue: impl Fn() -> bool,
    ) -> Result<Vec<Value>> {
        let mut body = Vec::new();
        match head.length {
            Some(length) => self.append(length, &mut body)?,
            None => loop {
                let length = usize::from_str_radix(&self.line()?, 16)?;
                self.append(length, &mut body)?;
                self.line()?;
                if length == 0 {
                    break;
                } else if is_overdue() {
                    return Err("its stream does not end".into());
                }
            },
        }
        let texts = str::from_utf8(&body)?.lines();
        let texts =
            texts.filter_map(|it| if head.is_stream { it.strip_prefix("data:") } else { Some(it) });
        Ok(texts.map(serde_json::from_str).collect::<serde_json::Result<_>>()?)
    }

    fn append(&mut self, length: usize, body: &mut Vec<u8>) -> Result<()> {
        let start = body.len();
        body.resize(start + length, 0);
        Ok(self.stream.read_exact(&mut body[start..])?)
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.stream.read_line(&mut line)? == 0 {
            return Err("the gateway closed the connection".into());
        }
        line.truncate(line.trim_end().len());
        Ok(line)
    }
}
