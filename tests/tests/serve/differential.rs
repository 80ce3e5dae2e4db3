//! The same conversation, directly and through `serve`: the transcripts are equal but for the
//! differences that [`normalize`] names. `docs/reference/serve.md` lists those that users meet.
//!
//! The envelope is also written anew: a batch is split, unknown members beside `method` are
//! dropped, and absent `params` or `arguments` become `{}`. Every call has a progress token. The
//! gateway sends `notifications/initialized` itself, and answers the server's `ping`.

use std::process::Command;

use mecha_tests::{Scene, peers, ran};
use serde_json::{Value, json};

use crate::client::Client;
use crate::sdk::{Era, LEGACY, MODERN, STDIO, Sdk};
use crate::site::key;

/// A client that answers whatever it is asked, and keeps all that it hears.
struct Talk {
    client: Client,
    replies: Vec<Value>,
    others: Vec<Value>,
}

impl Talk {
    fn open(command: Command, era: Era) -> Self {
        let mut talk = Self { client: Client::start(command), replies: vec![], others: vec![] };
        let info = json!({"name": "differential", "version": "1"});
        let mut offer = json!({"roots": {}, "sampling": {}, "elicitation": {"form": {}}});
        offer["extensions"] = json!({"example.com/new": {"n": 1}});
        if era.name == LEGACY.name {
            let hello =
                json!({"protocolVersion": era.revision, "capabilities": offer, "clientInfo": info});
            talk.ask("initialize", hello);
            talk.client.notify("notifications/initialized", json!({}));
        } else {
            let tags = [
                ("protocolVersion", json!(era.revision)),
                ("clientCapabilities", offer),
                ("clientInfo", info),
            ];
            talk.client.meta.extend(tags.map(|(name, value)| (key(name), value)));
            talk.ask("server/discover", json!({}));
        }
        talk
    }

    fn ask(&mut self, method: &str, mut params: Value) -> Value {
        let id = self.client.send(method, params.clone());
        let reply = self.until(|message| message["id"] == id && message["method"].is_null());
        self.replies.push(reply.clone());
        let Some(requests) = reply["result"]["inputRequests"].as_object() else { return reply };
        for (name, request) in requests {
            params["inputResponses"][name] = answer(request);
        }
        if let Some(state) = reply["result"].get("requestState") {
            params["requestState"] = state.clone();
        }
        self.ask(method, params)
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": tool}}),
        )
    }

    fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut message = self.client.until(|_| true);
            if message.get("method").is_some() {
                if message.get("id").is_some() {
                    self.client.answer(&message, answer(&message));
                    message["id"].take();
                }
                self.others.push(message.clone());
            }
            if is_wanted(&message) {
                return message;
            }
        }
    }

    /// The replies in order, then the rest, whose order among them is the server's timing.
    fn transcript(mut self) -> Vec<Value> {
        self.replies.iter_mut().chain(&mut self.others).for_each(normalize);
        self.others.sort_by_key(Value::to_string);
        // Equal notifications of a change count once while they wait.
        self.others.dedup_by(|a, b| a == b && a["method"].to_string().contains("list_changed"));
        [self.replies, self.others].concat()
    }
}

fn answer(request: &Value) -> Value {
    match request["method"].as_str().unwrap() {
        "roots/list" => json!({"roots": [{"uri": "file:///project"}]}),
        "elicitation/create" => json!({"action": "accept", "content": {"name": "Ada"}}),
        _ => json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "Yes"}}),
    }
}

fn normalize(value: &mut Value) {
    let Some(object) = value.as_object_mut() else {
        return value.as_array_mut().into_iter().flatten().for_each(normalize);
    };
    for (name, value) in object {
        match (name.as_str(), value.as_str()) {
            // Ids, and the server's own clock.
            ("requestState" | "progressToken" | "taskId" | "createdAt" | "lastUpdatedAt", _) => {
                *value = Value::Null
            }
            // A marked question.
            ("message", Some(text)) if text.starts_with("[server \"") => {
                *value = text.split_once("] ").unwrap().1.into();
            }
            _ => normalize(value),
        }
    }
}

/// Plays `script` with the server that `line` starts, and with the same one confined behind `serve`.
fn compare(
    scene: &Scene,
    line: &[String],
    era: Era,
    script: impl Fn(&mut Talk) + Sync,
) -> Option<Vec<Value>> {
    peers::native()?;
    let (mut direct, mut served) = (scene.command(&line[0]), scene.mecha_run());
    direct.args(&line[1..]);
    served.args(["serve", "--backend", "native", "--startup-timeout", "120", "--ro"]);
    served.arg(peers::node_modules()?).arg("--").args(line);
    let play = |command| {
        let mut talk = Talk::open(command, era);
        script(&mut talk);
        talk.transcript()
    };
    let (direct, served) = std::thread::scope(|scope| {
        let direct = scope.spawn(|| play(direct));
        let served = play(served);
        (direct.join().unwrap(), served)
    });
    direct.iter().zip(&served).for_each(|(direct, served)| assert_eq!(direct, served));
    assert_eq!(direct.len(), served.len());
    Some(served)
}

fn is_the_same_behind_serve(sdk: Sdk, era: Era) {
    let scene = Scene::new();
    let Some(line) = sdk.line(&scene, "server", era, STDIO) else { return };
    let script = |talk: &mut Talk| {
        for list in ["tools", "prompts", "resources", "resources/templates"] {
            talk.ask(&format!("{list}/list"), json!({}));
        }
        talk.call("greet", json!({"greeting": "Grüß dich"}));
        talk.ask("prompts/get", json!({"name": "none"}));
        talk.ask("resources/read", json!({"uri": "none://x"}));
        talk.ask("example/unknown", json!({"n": 1}));
        if era.name == LEGACY.name {
            talk.ask("ping", json!({}));
            talk.ask("logging/setLevel", json!({"level": "error"}));
            talk.ask("resources/subscribe", json!({"uri": "none://x"}));
            talk.ask("resources/unsubscribe", json!({"uri": "none://x"}));
        }
    };
    let Some(transcript) = compare(&scene, &line, era, script) else { return };
    assert!(Value::from(transcript).to_string().contains(&era.greeting()));
}

#[test]
fn the_typescript_sdk() {
    [LEGACY, MODERN].into_iter().for_each(|era| is_the_same_behind_serve(Sdk::TypeScript, era));
}

#[test]
fn the_python_sdk() {
    [LEGACY, MODERN].into_iter().for_each(|era| is_the_same_behind_serve(Sdk::Python, era));
}

#[test]
fn the_rust_sdk() {
    [LEGACY, MODERN].into_iter().for_each(|era| is_the_same_behind_serve(Sdk::Rmcp, era));
}

fn everything() -> Option<Vec<String>> {
    let program =
        peers::node_modules()?.join("@modelcontextprotocol/server-everything/dist/index.js");
    Some([peers::node()?, program].map(|path| path.display().to_string()).into())
}

/// It speaks only the older era.
#[test]
fn the_everything_server() {
    let Some(line) = everything() else { return };
    let script = |talk: &mut Talk| {
        talk.until(|message| message["params"]["data"].to_string().contains("Roots updated"));
        let research = json!({"topic": "x", "ambiguous": true});
        let call = json!({"name": "simulate-research-query", "arguments": research, "task": {}});
        let task = json!({"taskId": talk.ask("tools/call", call)["result"]["task"]["taskId"]});
        for list in ["tools", "prompts", "resources", "resources/templates"] {
            talk.ask(&format!("{list}/list"), json!({}));
        }
        for (tool, arguments) in [
            ("echo", json!({"message": "Grüße"})),
            ("get-sum", json!({"a": "not a number"})),
            ("get-tiny-image", json!({})),
            ("get-structured-content", json!({"location": "Chicago"})),
            ("get-resource-links", json!({"count": 2})),
            ("get-roots-list", json!({})),
            ("trigger-long-running-operation", json!({"duration": 0.1, "steps": 2})),
            ("trigger-sampling-request", json!({"prompt": "Well?"})),
            ("trigger-elicitation-request", json!({})),
            ("simulate-research-query", json!({"topic": "without a task"})),
            ("no-such-tool", json!({})),
        ] {
            talk.call(tool, arguments);
        }
        talk.ask("prompts/get", json!({"name": "args-prompt", "arguments": {"city": "Bern"}}));
        let prompt = json!({"type": "ref/prompt", "name": "completable-prompt"});
        talk.ask(
            "completion/complete",
            json!({"ref": prompt, "argument": {"name": "department", "value": "E"}}),
        );
        let document = json!({"uri": "demo://resource/static/document/features.md"});
        for method in ["resources/read", "resources/subscribe", "resources/unsubscribe", "x/y"] {
            talk.ask(method, document.clone());
        }
        talk.ask("logging/setLevel", json!({"level": "error"}));
        for method in ["tasks/result", "tasks/get", "tasks/list"] {
            talk.ask(method, task.clone());
        }
    };
    let Some(transcript) = compare(&Scene::new(), &line, LEGACY, script) else { return };
    let transcript = Value::from(transcript).to_string();
    for words in
        ["Research Report", "notifications/tasks/status", "notifications/progress", "Engineering"]
    {
        assert!(transcript.contains(words), "{words}");
    }
}

#[test]
fn call_gets_the_result_of_the_everything_servers_task() {
    let Some(line) = everything() else { return };
    let scene = Scene::new();
    let mut call = scene.mecha_run();
    call.args(["call", "simulate-research-query", r#"{"topic": "x"}"#, "--backend", "none", "--"]);
    assert!(ran(call.args(line)).ok().contains("# Research Report: x"));
}
