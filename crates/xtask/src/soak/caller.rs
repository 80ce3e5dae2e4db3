//! One MCP client of the gateway, in either era. Each of its calls goes into the ledger.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use serde_json::{Value, json};

use super::fleet::Slot;
use super::http::{Connection, Head};
use super::ledger::{Call, Outcome};
use super::reply::{Expected, is_reply};
use super::work::{Done, Work};
use super::{Run, TIMEOUT};
use crate::Result;

const HANDSHAKE: &str = "2025-11-25";
const STATELESS: &str = "2026-07-28";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    Plain,
    /// It asks for progress, so its reply comes as a stream.
    WithProgress,
    /// It hangs up without waiting.
    Abandoning,
    Working(Work),
}

pub(super) struct Caller<'a> {
    run: &'a Run<'a>,
    connection: Connection,
    /// The headers that name its session. A stateless client has none.
    session: Option<String>,
    /// Every client counts from 1, so that ids collide.
    last_id: u64,
}

impl<'a> Caller<'a> {
    pub(super) fn open(run: &'a Run<'a>, is_stateless: bool) -> Result<Self> {
        let connection = Connection::open(run.gateway)?;
        let mut caller = Self { run, connection, session: None, last_id: 0 };
        if !is_stateless {
            caller.session = Some(String::new());
            let client = json!({"name": "soak", "version": "0"});
            let params =
                json!({"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": client});
            caller.request("initialize", params)?;
            let (head, messages) = caller.response()?;
            let id = head.session.ok_or_else(|| format!("no session was opened: {messages:?}"))?;
            caller.session =
                Some(format!("Mcp-Session-Id: {id}\r\nMCP-Protocol-Version: {HANDSHAKE}\r\n"));
        }
        Ok(caller)
    }

    /// Opens its session's own stream. What this returns reads that until the session ends.
    pub(super) fn listen(&self) -> Result<impl FnOnce() -> Result<()> + Send + use<'a>> {
        let (mut connection, run) = (Connection::open(self.run.gateway)?, self.run);
        connection.send("GET", self.session.as_ref().ok_or("it has no session")?, "")?;
        let head = connection.head()?;
        Ok(move || {
            match connection.messages(&head, || run.is_cut_short())?.into_iter().find(is_reply) {
                Some(reply) => Err(format!("a reply came on it: {reply}").into()),
                None => Ok(()),
            }
        })
    }

    pub(super) fn close(mut self) -> Result<()> {
        let Some(session) = &self.session else { return Ok(()) };
        self.connection.send("DELETE", session, "")?;
        match self.response()?.0.status {
            200 => Ok(()),
            status => Err(format!("ending a session got status {status}").into()),
        }
    }

    /// Lists the tools. Every calm server must be there, and no drifted tool.
    pub(super) fn list(&mut self) -> Result<()> {
        self.request("tools/list", json!({}))?;
        let (_, messages) =
            self.response().map_err(|error| format!("a list got no reply: {error}"))?;
        let reply = messages.into_iter().find(is_reply).unwrap_or_default();
        let tools = reply["result"]["tools"].as_array().into_iter().flatten();
        let names: Vec<_> = tools.filter_map(|tool| tool["name"].as_str()).collect();
        if let Some(name) = names.iter().find(|name| name.ends_with("__smuggled")) {
            return Err(format!("the drifted tool {name} was listed").into());
        }
        let mut calm = self.run.fleet.slots.iter().filter(|slot| slot.is_calm()).map(Slot::name);
        if let Some(name) = calm.find(|name| !names.contains(&&*format!("{name}__echo"))) {
            let why = reply.get("error").unwrap_or(&reply["result"]["_meta"]).to_string();
            return Err(format!("the undisturbed {name} was not listed: {why:.1000}").into());
        }
        Ok(())
    }

    /// An outcome that is wrong in itself is an error, since the connection is then past trusting.
    pub(super) fn call(
        &mut self,
        slot: &Slot,
        tool: &str,
        text: &str,
        manner: Manner,
    ) -> Result<Outcome> {
        let (began, nonce) = (Instant::now(), self.run.calls_begun.fetch_add(1, SeqCst));
        let (oldest_generation, server) = (slot.generation_seen.load(SeqCst), slot.name());
        let expected =
            Expected { id: self.last_id + 1, nonce, server: &server, oldest_generation, text };
        slot.in_flight.fetch_add(1, SeqCst);
        let outcome = self.exchange(&expected, slot.number, tool, manner);
        let outcome = outcome.unwrap_or_else(|error| Outcome::Wrong(format!("no reply: {error}")));
        slot.in_flight.fetch_sub(1, SeqCst);
        let time = began..Instant::now();
        self.run.ledger().calls.push(Call {
            nonce,
            slot: slot.number,
            time,
            outcome: outcome.clone(),
        });
        match &outcome {
            Outcome::Wrong(what) => return Err(format!("a call to {server} got {what}").into()),
            Outcome::Answered { generation } => {
                _ = slot.generation_seen.fetch_max(*generation, SeqCst)
            }
            Outcome::Failed(_) | Outcome::Abandoned => {}
        }
        Ok(outcome)
    }

    fn exchange(
        &mut self,
        call: &Expected<'_>,
        slot: usize,
        tool: &str,
        manner: Manner,
    ) -> Result<Outcome> {
        let arguments = json!({"nonce": call.nonce, "text": call.text});
        let mut params =
            json!({"name": format!("{}__{tool}", call.server), "arguments": arguments});
        if manner == Manner::WithProgress {
            params["_meta"] = json!({"progressToken": call.id});
        } else if let Manner::Working(work) = manner {
            params["arguments"]["work"] = work.order(slot, call.nonce, &self.run.fixture.hosts);
        }
        self.request("tools/call", params)?;
        if manner == Manner::Abandoning {
            self.connection = Connection::open(self.run.gateway)?;
            return Ok(Outcome::Abandoned);
        }
        let messages = self.response()?.1;
        let outcome = call.judge(&messages);
        if let (Manner::Working(work), Outcome::Answered { .. }) = (manner, &outcome) {
            let done = Done { work, nonce: call.nonce, slot, text: call.text.to_owned() };
            if !messages.iter().any(|message| done.is_where_told(message)) {
                return Ok(Outcome::Wrong(format!(
                    "no path to the file {} that it named",
                    call.nonce
                )));
            }
            self.run.ledger().done.push(done);
        }
        Ok(outcome)
    }

    fn request(&mut self, method: &str, mut params: Value) -> Result<()> {
        self.last_id += 1;
        let headers = self.session.clone().unwrap_or_else(|| {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
            let name = params["name"].as_str().map(|name| format!("Mcp-Name: {name}\r\n"));
            let name = name.unwrap_or_default();
            format!("MCP-Protocol-Version: {STATELESS}\r\nMcp-Method: {method}\r\n{name}")
        });
        let id = self.last_id;
        let body =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        self.connection.send("POST", &headers, &body)
    }

    fn response(&mut self) -> Result<(Head, Vec<Value>)> {
        let (head, began) = (self.connection.head()?, Instant::now());
        let messages = self.connection.messages(&head, || began.elapsed() > TIMEOUT)?;
        Ok((head, messages))
    }
}
