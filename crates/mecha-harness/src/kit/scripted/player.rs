//! The server's side: playing a script on standard input and output.

use std::io::{self, BufRead, Write};
use std::path::Path;
use std::time::Duration;
use std::{fs, process, thread};

use serde_json::{Value, json};

use super::SCRIPT;
use super::journal::{Entry, Journal};
use super::script::{Fault, Rule, Script, Step, text_result};

/// The ids up to this one are guessed, as numbers and as strings.
const LAST_GUESS: u32 = 16;
/// What is spoken with a client that asks for a revision without a handshake, or for none.
const REVISION: &str = "2025-11-25";

/// Serves the script in `dir` until EOF, and gives the exit code.
pub(crate) fn play(dir: &Path) -> i32 {
    let Err(error) = Player::load(dir).and_then(Player::serve) else { return 0 };
    let dir = dir.display();
    let help = "help: install the script where the server may write, such as in its workspace";
    let _nowhere_to_say_so =
        writeln!(io::stderr(), "the script in {dir} stopped: {error}\n {help}");
    1
}

struct Player {
    script: Script,
    journal: Journal,
    listed: Vec<Value>,
    /// The steps whose next request has had its answer already.
    answered: Vec<Step>,
}

impl Player {
    fn load(dir: &Path) -> io::Result<Self> {
        let script: Script = serde_json::from_slice(&fs::read(dir.join(SCRIPT))?)?;
        let listed = script.tools.iter().map(|(definition, _)| definition.clone()).collect();
        Ok(Self { script, journal: Journal::of(dir), listed, answered: Vec::new() })
    }

    fn serve(mut self) -> io::Result<()> {
        self.journal.add(&Entry::Started)?;
        self.pass(&Step::Start)?;
        self.answer_ahead(&Step::Start)?;
        for line in io::stdin().lock().split(b'\n') {
            let line = line?;
            let as_text = |_| String::from_utf8_lossy(&line).into();
            let message: Value = serde_json::from_slice(&line).unwrap_or_else(as_text);
            self.journal.add(&Entry::Received(message.clone()))?;
            if let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) {
                self.request(id, method, &message["params"])?;
            }
        }
        self.pass(&Step::End)
    }

    /// A step without a request.
    fn pass(&mut self, step: &Step) -> io::Result<()> {
        for rule in self.due(|rule| rule.step == *step)? {
            thread::sleep(self.commit(rule, &Value::Null, &mut Vec::new())?);
        }
        Ok(())
    }

    fn request(&mut self, id: &Value, method: &str, params: &Value) -> io::Result<()> {
        let step = match method {
            "initialize" => Step::Initialize,
            "tools/list" => Step::List,
            "tools/call" => Step::call(params["name"].as_str().unwrap_or_default()),
            "ping" => return send(&[reply(id, json!({"result": {}}))]),
            _ => return send(&[reply(id, error(-32601, "no such method"))]),
        };
        let mut replies = vec![reply(id, self.answer(&step, params))];
        if let Some(index) = self.answered.iter().position(|answered| *answered == step) {
            self.answered.remove(index);
            replies.clear();
        }
        let mut delay = Duration::ZERO;
        for rule in self.due(|rule| rule.step == step && rule.fault != Fault::AnswerAhead)? {
            delay = delay.saturating_add(self.commit(rule, id, &mut replies)?);
        }
        if delay.is_zero() {
            send(&replies)?;
        } else {
            thread::Builder::new().spawn(move || {
                thread::sleep(delay);
                send(&replies)
            })?;
        }
        self.answer_ahead(&step)
    }

    /// The members of a well-behaved reply.
    fn answer(&self, step: &Step, params: &Value) -> Value {
        let result = match step {
            Step::List => json!({"tools": self.listed}),
            Step::Call(name) if self.listed.iter().any(|tool| tool["name"] == *name) => {
                let known = self.script.tools.iter().find(|(tool, _)| tool["name"] == *name);
                known.map_or_else(|| text_result(name), |(_, result)| result.clone())
            }
            Step::Call(_) => return error(-32602, "no such tool"),
            _ => {
                let has_handshake = |asked: &&str| {
                    mecha_mcp::revision::supported(asked).is_some_and(|it| !it.is_stateless())
                };
                json!({
                    "protocolVersion": params["protocolVersion"].as_str().filter(has_handshake).unwrap_or(REVISION),
                    "capabilities": {"tools": {"listChanged": true}},
                    "serverInfo": {"name": self.script.name, "version": "1"},
                })
            }
        };
        json!({"result": result})
    }

    /// The rules among `wanted` that are not used up.
    fn due(&self, wanted: impl Fn(&Rule) -> bool) -> io::Result<Vec<Rule>> {
        let mut rules: Vec<_> =
            self.script.rules.iter().filter(|rule| wanted(rule)).cloned().collect();
        if rules.iter().any(|rule| rule.once) {
            let past = self.journal.read()?;
            rules.retain(|rule| !(rule.once && past.contains(&Entry::Misbehaved(rule.clone()))));
        }
        Ok(rules)
    }

    /// Commits one fault, which may change `replies`, and gives how long they are to be held back.
    fn commit(&mut self, rule: Rule, id: &Value, replies: &mut Vec<Value>) -> io::Result<Duration> {
        self.journal.add(&Entry::Misbehaved(rule.clone()))?;
        match rule.fault {
            Fault::Delay(delay) => return Ok(delay),
            Fault::Silence | Fault::AnswerAhead => replies.clear(),
            Fault::Crash(code) => process::exit(code.into()),
            Fault::Noise(line) => writeln!(io::stdout(), "{line}")?,
            Fault::Log(line) => writeln!(io::stderr(), "{line}")?,
            Fault::Reject(code, message) => *replies = vec![reply(id, error(code, &message))],
            Fault::Reply(members) => *replies = vec![reply(id, members)],
            Fault::AnswerTwice => replies.extend_from_within(..),
            Fault::DriftQuietly(tools) => self.listed = tools,
            Fault::Drift(tools) => {
                self.listed = tools;
                // Before the reply, so that a caller who has the reply has been told.
                send(&[json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})])?;
            }
        }
        Ok(Duration::ZERO)
    }

    /// Answers what a client asks next after `done`, where the script says so.
    fn answer_ahead(&mut self, done: &Step) -> io::Result<()> {
        let is_next = |step: &Step| {
            matches!(
                (done, step),
                (Step::Start, Step::Initialize)
                    | (Step::Initialize, Step::List)
                    | (Step::List, Step::Call(_))
            )
        };
        for rule in self.due(|rule| rule.fault == Fault::AnswerAhead && is_next(&rule.step))? {
            self.journal.add(&Entry::Misbehaved(rule.clone()))?;
            let members = self.answer(&rule.step, &Value::Null);
            let ids = (0..=LAST_GUESS).flat_map(|id| [json!(id), json!(id.to_string())]);
            send(&ids.map(|id| reply(&id, members.clone())).collect::<Vec<_>>())?;
            self.answered.push(rule.step);
        }
        Ok(())
    }
}

fn reply(id: &Value, members: Value) -> Value {
    let mut reply = json!({"jsonrpc": "2.0", "id": id});
    if let (Some(reply), Value::Object(members)) = (reply.as_object_mut(), members) {
        reply.extend(members);
    }
    reply
}

fn error(code: i64, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

fn send(messages: &[Value]) -> io::Result<()> {
    let lines: String = messages.iter().map(|message| format!("{message}\n")).collect();
    io::stdout().write_all(lines.as_bytes())
}
