//! A lean MCP client, the same for every contender. It checks each reply once the clock has stopped.

mod http;
mod stdio;

use std::time::Instant;

use serde_json::Value;

pub(super) use self::http::{Http, Listening};
pub(super) use self::stdio::Stdio;
use super::rounds::millis_since;
use crate::Result;

pub(super) const INITIALIZE: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","#,
    r#""capabilities":{},"clientInfo":{"name":"bench","version":"0"}}}"#,
    "\n",
);
const INITIALIZED: &str = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n";

pub(super) trait Transport {
    fn notify(&mut self, message: &str) -> Result<()>;
    fn exchange(&mut self, request: &str) -> Result<&[u8]>;
}

pub(super) struct Client<T> {
    pub(super) transport: T,
    last_id: u64,
}

impl<T: Transport> Client<T> {
    pub(super) fn initialize(mut transport: T) -> Result<Self> {
        expect(transport.exchange(INITIALIZE)?, "serverInfo")?;
        transport.notify(INITIALIZED)?;
        Ok(Self { transport, last_id: 0 })
    }

    /// Calls `tool`, whose result has at least `bytes`. Returns the milliseconds that it took.
    pub(super) fn call(&mut self, tool: &str, bytes: usize) -> Result<f64> {
        let params = format!(r#"{{"name":"{tool}","arguments":{{"path":"src/main.rs"}}}}"#);
        let request = self.request("tools/call", &params);
        let start = Instant::now();
        let reply = self.transport.exchange(&request)?;
        let taken = millis_since(start);
        expect(reply, "let greeting")?;
        if reply.len() < bytes {
            return Err(format!("a result has only {} bytes", reply.len()).into());
        }
        Ok(taken)
    }

    /// The reply to `tools/list`, for [`expect_tools`].
    pub(super) fn list(&mut self) -> Result<&[u8]> {
        let request = self.request("tools/list", "{}");
        self.transport.exchange(&request)
    }

    fn request(&mut self, method: &str, params: &str) -> String {
        self.last_id += 1;
        let id = self.last_id;
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#) + "\n"
    }
}

pub(super) fn expect_tools(reply: &[u8], count: usize) -> Result<()> {
    let listed =
        serde_json::from_slice::<Value>(reply)?["result"]["tools"].as_array().map(Vec::len);
    if listed != Some(count) {
        return Err(format!("expected {count} tools, and got {listed:?}: {}", start(reply)).into());
    }
    Ok(())
}

fn expect(reply: &[u8], words: &str) -> Result<()> {
    match start(reply) {
        start if start.contains(words) => Ok(()),
        start => Err(format!("an unexpected reply: {start}").into()),
    }
}

fn start(reply: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&reply[..reply.len().min(1024)])
}
