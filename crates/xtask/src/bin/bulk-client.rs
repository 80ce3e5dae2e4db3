//! The client of the benchmarks of the allowlist.
//!
//! For each line of its input, `bulk-client PORT` connects to this port of the loopback as often as
//! the line says, downloads all that it sends, and prints how many bytes there were.
#![forbid(unsafe_code)]

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

fn main() -> Result<(), Box<dyn Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("usage: bulk-client PORT")?.parse()?;
    let mut buffer = vec![0; 256 << 10];
    for line in io::stdin().lines() {
        let mut total = 0;
        for _ in 0..line?.parse::<u32>()? {
            let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
            while let count @ 1.. = stream.read(&mut buffer)? {
                total += count;
            }
        }
        writeln!(io::stdout(), "{total}")?;
    }
    Ok(())
}
