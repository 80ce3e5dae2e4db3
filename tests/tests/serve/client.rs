//! A client of `serve` that writes and reads plain lines.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use crate::site::{PATIENCE, eventually};

pub(crate) struct Client {
    child: Child,
    /// It holds one line, so a test that does not read is a slow client.
    lines: Receiver<String>,
    stderr: NamedTempFile,
    /// What was read while waiting for something else.
    pub(crate) passed: Vec<Value>,
    /// What every request gets in its `_meta`.
    pub(crate) meta: Map<String, Value>,
    last_id: u64,
}

impl Client {
    pub(crate) fn start(command: Command) -> Self {
        Self::logging_to(command, None)
    }

    /// The same, with a `log` in place of the file that [`stderr`](Self::stderr) reads.
    pub(crate) fn logging_to(mut command: Command, log: Option<Stdio>) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let log = log.unwrap_or_else(|| stderr.reopen().unwrap().into());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut child = command.spawn().unwrap();
        let (stdout, (sender, lines)) = (child.stdout.take().unwrap(), sync_channel(0));
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Self { child, lines, stderr, passed: Vec::new(), meta: Map::new(), last_id: 0 }
    }

    pub(crate) fn capped(self) -> Self {
        mecha_tests::cap(&self.child);
        self
    }

    pub(crate) fn write(&mut self, line: impl ToString) {
        self.child.stdin.as_ref().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        let line = self.lines.recv_timeout(PATIENCE);
        line.unwrap_or_else(|error| panic!("{error}: {:?}\n{}", self.passed, self.stderr()))
    }

    /// The first message, passed or to come, that is `wanted`.
    #[track_caller]
    pub(crate) fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.passed.iter().position(&wanted) {
            return self.passed.remove(index);
        }
        loop {
            let message = serde_json::from_str(&self.line()).unwrap();
            if wanted(&message) {
                return message;
            }
            self.passed.push(message);
        }
    }

    #[track_caller]
    pub(crate) fn hears(&mut self, method: &str) -> Value {
        self.until(|message| message["method"] == method)
    }

    #[track_caller]
    pub(crate) fn reply(&mut self, id: u64) -> Value {
        self.until(|message| message["id"] == id)
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub(crate) fn answer(&mut self, request: &Value, result: Value) {
        self.write(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    pub(crate) fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.meta.iter().for_each(|(key, value)| params["_meta"][key] = value.clone());
        self.last_id += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    #[track_caller]
    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    #[track_caller]
    pub(crate) fn result(&mut self, method: &str, params: Value) -> Value {
        let reply = self.request(method, params);
        reply.get("result").unwrap_or_else(|| panic!("{reply}")).clone()
    }

    #[track_caller]
    pub(crate) fn list(&mut self, what: &str) -> Value {
        self.result(&format!("{what}/list"), json!({}))
    }

    pub(crate) fn begin(&mut self, tool: &str, orders: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": orders}))
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, orders: Value) -> Value {
        let id = self.begin(tool, orders);
        self.reply(id)
    }

    /// A call that must succeed, with its text.
    #[track_caller]
    pub(crate) fn text(&mut self, tool: &str, orders: Value) -> String {
        let reply = self.call(tool, orders);
        reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")).into()
    }

    /// Repeats a call with one answer to every question of its `input_required` result.
    #[track_caller]
    pub(crate) fn retry(
        &mut self,
        tool: &str,
        orders: &Value,
        asked: &Value,
        answer: Value,
    ) -> Value {
        let keys = asked["result"]["inputRequests"]
            .as_object()
            .unwrap_or_else(|| panic!("{asked}"))
            .keys();
        let answers: Map<_, _> = keys.map(|key| (key.clone(), answer.clone())).collect();
        let state = &asked["result"]["requestState"];
        self.request(
            "tools/call",
            json!({"name": tool, "arguments": orders, "inputResponses": answers, "requestState": state}),
        )
    }

    /// Has a server send these messages.
    #[track_caller]
    pub(crate) fn make_say(&mut self, server: &str, messages: Value) {
        self.text(&format!("{server}__do"), json!({"say": messages}));
    }

    pub(crate) fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn close_input(&mut self) {
        self.child.stdin = None;
    }

    #[track_caller]
    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|ended| ended.is_none()) {
            self.signal(Signal::TERM);
            let _ = self.child.wait();
        }
    }
}
