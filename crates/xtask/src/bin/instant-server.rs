//! The benchmarks' server: it has no cost of its own, and answers every line with the same reply.
#![forbid(unsafe_code)]

use std::io::{self, Write};

const REPLY: &str = concat!(
    r#"{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-11-25","capabilities":{},"#,
    r#""serverInfo":{"name":"instant-server","version":"0"}}}"#,
    "\n",
);

fn main() -> io::Result<()> {
    io::stdin().lines().try_for_each(|line| {
        line?;
        io::stdout().write_all(REPLY.as_bytes())
    })
}
