//! As much of HTTP/1.1 as a mock server reads.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

/// The first line and the headers of a request or a response.
#[derive(Debug)]
pub struct Head {
    line: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
}

impl Head {
    /// Reads through the empty line. There is no head if the peer sent nothing.
    pub fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        };
        Some(Self { line: lines.next()?, headers: lines.filter_map(header).collect() })
    }

    /// A request's method.
    pub fn method(&self) -> &str {
        self.word(0)
    }

    /// A request's path and query.
    pub fn target(&self) -> &str {
        self.word(1)
    }

    /// A response's status.
    pub fn status(&self) -> u16 {
        self.word(1).parse().expect("a status line")
    }

    /// Reads as much as `Content-Length` announces, unless the peer leaves first.
    pub fn read_body(&self, reader: &mut impl Read) -> Option<Vec<u8>> {
        let length = self.headers.get("content-length");
        let mut body = vec![0; length.map_or(0, |length| length.parse().expect("a length"))];
        reader.read_exact(&mut body).ok().map(|()| body)
    }

    fn word(&self, index: usize) -> &str {
        self.line.split(' ').nth(index).unwrap_or_default()
    }
}
