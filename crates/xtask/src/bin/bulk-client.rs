//! The client of the benchmark of bulk transfers.
//!
//! For each line of its input, `bulk-client PORT` downloads all that this port of the loopback
//! sends, through `HTTP_PROXY` if that is set, and prints how many bytes there were.
#![forbid(unsafe_code)]

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

fn main() -> Result<(), Box<dyn Error>> {
    let target = format!("127.0.0.1:{}", std::env::args().nth(1).ok_or("usage: bulk-client PORT")?);
    let proxy = std::env::var("HTTP_PROXY").ok();
    let proxy = proxy.as_deref().map(|url| url.trim_start_matches("http://").trim_end_matches('/'));
    for line in io::stdin().lines() {
        line?;
        let stream = TcpStream::connect(proxy.unwrap_or(&target))?;
        let mut reader = BufReader::with_capacity(256 << 10, &stream);
        if proxy.is_some() {
            (&stream).write_all(format!("CONNECT {target} HTTP/1.1\r\n\r\n").as_bytes())?;
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
        }
        let mut total = 0;
        while let count @ 1.. = reader.fill_buf()?.len() {
            reader.consume(count);
            total += count;
        }
        writeln!(io::stdout(), "{total}")?;
    }
    Ok(())
}
