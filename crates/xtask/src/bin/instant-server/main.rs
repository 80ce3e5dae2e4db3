//! The benchmarks' MCP server. It has no cost of its own: a reply is a prepared text and an id.
//!
//! `instant-server [TOOLS [BYTES]]` lists `tool_0`, `tool_1` and so on, and answers every call
//! with a text of about BYTES.
#![forbid(unsafe_code)]

mod member;

use std::cell::LazyCell;
use std::fs::File;
use std::io::{self, BufRead, IoSlice, Write};
use std::os::fd::AsFd;

use self::member::member;

/// With escapes, as real text has them, since a run of one letter is too easy to scan.
const LINE: &str =
    r#"    let greeting = \"a line of some source file, as a tool would return it\"; //\n"#;

fn main() -> io::Result<()> {
    let number = |at, default| std::env::args().nth(at).map_or(Ok(default), |text| text.parse());
    let (tools, bytes) = (number(1, 1), number(2, LINE.len()));
    let (tools, bytes) = (tools.map_err(io::Error::other)?, bytes.map_err(io::Error::other)?);
    let (list, result) = (LazyCell::new(|| list(tools)), LazyCell::new(|| result(bytes)));

    // `Stdout` would search every reply for its line ends.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut input, mut line) = (io::stdin().lock(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        if let Some((id, method)) = member(&line, "id").zip(member(&line, "method")) {
            let greeting;
            let outcome = match method {
                br#""tools/call""# => result.as_str(),
                br#""tools/list""# => list.as_str(),
                br#""ping""# => r#""result":{}"#,
                br#""initialize""# => {
                    greeting = initialized(&line);
                    &greeting
                }
                _ => r#""error":{"code":-32601,"message":"no such method"}"#,
            };
            send(
                &mut output,
                [br#"{"jsonrpc":"2.0","id":"#, id, b",", outcome.as_bytes(), b"}\n"],
            )?;
        }
        line.clear();
    }
    Ok(())
}

fn initialized(request: &[u8]) -> String {
    let asked = member(request, "params").and_then(|params| member(params, "protocolVersion"));
    let revision = String::from_utf8_lossy(asked.unwrap_or(br#""2025-11-25""#));
    let rest =
        r#""capabilities":{"tools":{}},"serverInfo":{"name":"instant-server","version":"0"}"#;
    format!(r#""result":{{"protocolVersion":{revision},{rest}}}"#)
}

fn list(tools: usize) -> String {
    let rest = concat!(
        r#""description":"Returns a prepared text at once, whatever the arguments are.","#,
        r#""inputSchema":{"type":"object","properties":{"path":{"type":"string","#,
        r#""description":"The file to read"},"limit":{"type":"integer"}},"required":["path"]},"#,
        r#""annotations":{"readOnlyHint":true}"#,
    );
    let tools: Vec<_> = (0..tools).map(|n| format!(r#"{{"name":"tool_{n}",{rest}}}"#)).collect();
    format!(r#""result":{{"tools":[{}]}}"#, tools.join(","))
}

fn result(bytes: usize) -> String {
    let text = LINE.repeat(bytes.div_ceil(LINE.len()));
    format!(r#""result":{{"content":[{{"type":"text","text":"{text}"}}],"isError":false}}"#)
}

fn send(output: &mut File, parts: [&[u8]; 5]) -> io::Result<()> {
    let mut rest = &mut parts.map(IoSlice::new)[..];
    while !rest.is_empty() {
        let written = output.write_vectored(rest)?;
        IoSlice::advance_slices(&mut rest, written);
    }
    Ok(())
}
