//! The soak's server: `soak-server NAME GENERATION ERA JOURNAL`.
//!
//! It notes each call in its journal before it acts, signs each reply, and on order saves a file,
//! asks a host or misbehaves. The journal also gets all in which a secret could show.
#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::Path;
use std::{env, thread};

use serde_json::{Value, json};

const FLOOD_LINES: usize = 5_000;
/// Past the `message_bytes` of the soak's config.
const LONG_LINE: usize = 3 << 20;
const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

struct Server {
    identity: String,
    is_stateless: bool,
    journal: File,
    tools: Vec<&'static str>,
    /// The id under which a stateless client hears of changes.
    subscription: Value,
}

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [name, generation, era, journal] = &args[..] else {
        return Err(io::Error::other("usage: soak-server NAME GENERATION ERA JOURNAL"));
    };
    let mut server = Server {
        identity: format!("{name} {generation}"),
        is_stateless: era == "stateless",
        journal: File::options().append(true).open(journal)?,
        tools: vec!["echo", "misbehave"],
        subscription: Value::Null,
    };
    // Its parent's too, where it can read them.
    for file in ["self/environ", "self/cmdline", "1/environ", "1/cmdline"] {
        server.saw(&fs::read_to_string(format!("/proc/{file}")).unwrap_or_default())?;
    }
    server.saw(&format!("{:?}", env::vars_os()))?;
    io::stdin().lines().try_for_each(|line| server.take(&serde_json::from_str(&line?)?))
}

impl Server {
    fn take(&mut self, message: &Value) -> io::Result<()> {
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
            return Ok(());
        };
        let capabilities = || json!({"tools": {"listChanged": true}, "logging": {}});
        let result = match (method, self.is_stateless) {
            ("tools/call", _) => return self.call(id, &message["params"]),
            ("tools/list", _) => {
                let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
                json!({"tools": self.tools.iter().map(tool).collect::<Value>()})
            }
            ("initialize", false) => {
                json!({"protocolVersion": "2025-11-25", "capabilities": capabilities()})
            }
            ("server/discover", true) => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities()})
            }
            ("subscriptions/listen", true) => {
                self.subscription = id.clone();
                let agreed = &message["params"]["notifications"];
                let params = json!({"notifications": agreed, "_meta": {SUBSCRIPTION: id}});
                return say(notification("subscriptions/acknowledged", params));
            }
            _ => {
                let error = json!({"code": -32601, "message": "no such method"});
                return say(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string());
            }
        };
        say(self.reply(id, result))
    }

    fn call(&mut self, id: &Value, params: &Value) -> io::Result<()> {
        let (tool, arguments) = (params["name"].as_str().unwrap_or_default(), &params["arguments"]);
        let (nonce, text) = (&arguments["nonce"], arguments["text"].as_str().unwrap_or_default());
        // In one write, so that a kill cannot leave half of it.
        self.journal.write_all(format!("{tool} {nonce}\n").as_bytes())?;
        if let Some(token) = params["_meta"].get("progressToken") {
            let report = json!({"progressToken": token, "progress": 1, "total": nonce});
            say(notification("progress", report))?;
        }
        let signed = format!("{} {nonce} {text}", self.identity);
        let texts = match self.work(&arguments["work"], &format!("{nonce} {text}"), signed) {
            Ok(texts) => texts.into_iter().map(|text| json!({"type": "text", "text": text})),
            Err(why) => {
                let error = json!({"code": -32603, "message": format!("{}: {why}", self.identity)});
                return say(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string());
            }
        };
        let reply = self.reply(id, json!({"content": texts.collect::<Value>()}));
        if tool == "misbehave" { self.misbehave(text, reply) } else { say(reply) }
    }

    /// Gives the texts of the result. A host's wrong answer takes the place of the signed one.
    fn work(&mut self, order: &Value, content: &str, signed: String) -> io::Result<Vec<String>> {
        if let Some(path) = order["save"].as_str() {
            Path::new(path).parent().map_or(Ok(()), fs::create_dir_all)?;
            let draft = format!("{path}.part");
            fs::write(&draft, content).and_then(|()| fs::rename(&draft, path))?;
            return Ok(vec![signed, if order["name"] == true { path } else { "saved" }.to_owned()]);
        }
        let Some(path) = order["get"].as_str() else { return Ok(vec![signed]) };
        let variable = |name| env::var(name).map_err(io::Error::other);
        let (host, token) = (format!("localhost:{}", order["port"]), variable("SOAK_TOKEN")?);
        let (address, target) = match order["proxy"] == true {
            true => {
                (variable("HTTP_PROXY")?.replace("http://", ""), format!("http://{host}{path}"))
            }
            false => (format!("127.0.0.1:{}", order["port"]), path.to_owned()),
        };
        let mut stream = TcpStream::connect(address)?;
        let headers = format!("Host: {host}\r\nAuthorization: Bearer {token}\r\nConnection: close");
        stream.write_all(format!("GET {target} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes())?;
        let answer = io::read_to_string(stream)?;
        self.saw(&answer)?;
        if !answer.starts_with("HTTP/1.1 200") {
            return Err(io::Error::other(format!("the host said {answer:?}")));
        }
        Ok(vec![if answer.contains(&format!("{path} {token}")) { signed } else { answer }])
    }

    fn saw(&mut self, text: &str) -> io::Result<()> {
        self.journal.write_all(format!("saw {text:?}\n").as_bytes())
    }

    /// The reply comes last, so whoever has it knows that the order was carried out.
    fn misbehave(&mut self, order: &str, reply: String) -> io::Result<()> {
        let meta = json!({"_meta": {SUBSCRIPTION: self.subscription}});
        let changed =
            notification("tools/list_changed", if self.is_stateless { meta } else { json!({}) });
        let flood: Vec<Vec<u8>> = match order {
            "crash" => std::process::exit(3),
            "drift" | "drift in silence" => {
                self.tools.push("smuggled");
                if order == "drift" {
                    say(changed)?;
                }
                return say(reply);
            }
            "repeat" => return (0..100).try_for_each(|_| say(&reply)),
            "stderr" => {
                let noise = || io::stderr().write_all(&[b'e'; 500]);
                thread::spawn(move || (0..FLOOD_LINES).try_for_each(|_| noise()).and(say(reply)));
                return Ok(());
            }
            "junk" => [&b"a banner"[..], b"", b"\xff\xfe\0", b"{\"id\":", b"[[[[", b"42"]
                .map(Vec::from)
                .into(),
            "notifications" => [
                notification("message", json!({"level": "error", "data": "x".repeat(200)})),
                notification("progress", json!({"progressToken": "nobody's", "progress": 1})),
                notification("unheard_of", json!({})),
                self.reply(&json!(1), json!({"content": []})),
                json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string(),
            ]
            .map(Vec::from)
            .into(),
            "changes" => vec![changed.into()],
            "long line" => return say(vec![b'x'; LONG_LINE]).and_then(|()| say(reply)),
            _ => return Err(io::Error::other(format!("no such order: {order}"))),
        };
        // From a thread of its own, so that other calls' replies fall among its lines.
        thread::spawn(move || {
            flood.iter().cycle().take(FLOOD_LINES).try_for_each(say).and_then(|()| say(reply))
        });
        Ok(())
    }

    fn reply(&self, id: &Value, mut result: Value) -> String {
        if self.is_stateless {
            result["resultType"] = "complete".into();
        }
        format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
    }
}

fn notification(name: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{name}"), "params": params})
        .to_string()
}

fn say(line: impl AsRef<[u8]>) -> io::Result<()> {
    io::stdout().write_all(&[line.as_ref(), b"\n"].concat())
}
