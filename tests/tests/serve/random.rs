//! Seeded conversations of unknown methods and fields: each side hears through `serve` what it
//! hears directly.

use serde_json::{Map, Value, json};

use crate::client::Client;
use crate::dice::Dice;
use crate::site::{Site, key};

const STEPS: usize = 150;
const KNOWN: [&str; 6] = [
    "tools/list",
    "prompts/list",
    "prompts/get",
    "resources/list",
    "resources/read",
    "completion/complete",
];

enum Step {
    Request(String, Value),
    Notification(String, Value),
    /// The server sends this during a call, and a request gets this answer.
    Said(Value, Value),
}

fn word(dice: &mut Dice) -> String {
    const PARTS: [&str; 12] = ["x", "Q", "/", ".", "_", "$", "é", "\"", "\\", " ", "\n", "🙂"];
    (0..=dice.below(6)).map(|_| PARTS[dice.below(PARTS.len())]).collect()
}

fn value(dice: &mut Dice, depth: usize) -> Value {
    match dice.below(if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => json!(dice.below(2) == 0),
        2 => json!(dice.below(usize::MAX)),
        3 => json!(dice.below(1_000) as f64 / -8.0),
        4 => word(dice).into(),
        5 => (0..dice.below(4)).map(|_| value(dice, depth - 1)).collect(),
        _ => Value::Object(members(dice, depth - 1)),
    }
}

fn members(dice: &mut Dice, depth: usize) -> Map<String, Value> {
    (0..=dice.below(3)).map(|_| (word(dice), value(dice, depth))).collect()
}

/// `object` with further members, in its `_meta` too.
fn padded(dice: &mut Dice, mut object: Value) -> Value {
    object.as_object_mut().unwrap().extend(members(dice, 2));
    object["_meta"] = members(dice, 1).into();
    object
}

/// The steps, and the server's settings.
fn script(dice: &mut Dice, is_stateless: bool) -> (Vec<Step>, Value) {
    let mut settings = json!({});
    for method in KNOWN.into_iter().chain(["initialize", "server/discover"]) {
        settings[method] = padded(dice, json!({}));
    }
    settings["tools/list"]["tools"] = json!([padded(dice, json!({"name": "do"}))]);
    let mut steps = Vec::new();
    for number in 0..STEPS {
        let (method, params) = (format!("{}{number}", word(dice)), padded(dice, json!({})));
        steps.push(match dice.below(if is_stateless { 5 } else { 6 }) {
            0 => Step::Request(KNOWN[dice.below(KNOWN.len())].into(), params),
            1 => {
                settings[&method] = padded(dice, json!({}));
                if is_stateless && dice.below(2) == 0 {
                    settings[&method]["resultType"] = word(dice).into();
                }
                Step::Request(method, params)
            }
            2 => {
                let error = json!({"code": dice.below(99), "message": word(dice)});
                settings[format!("{method} error")] = padded(dice, error);
                Step::Request(method, params)
            }
            3 => Step::Notification(method, params),
            4 => Step::Said(json!({"method": method, "params": params}), Value::Null),
            _ => Step::Said(
                json!({"id": number, "method": method, "params": params}),
                padded(dice, json!({})),
            ),
        });
    }
    if is_stateless {
        settings["stateless"] = true.into();
    }
    (steps, settings)
}

/// What the client heard, and then what the server did, without ids.
fn play(steps: &[Step], settings: &Value, hello: &Value, is_served: bool) -> Vec<Value> {
    let (site, mut heard) = (Site::of(&["a"]), Vec::new());
    site.set("a", settings.clone());
    let mut direct = site.0.command("python3");
    direct.args(["server.py", "a"]);
    let mut client = Client::start(if is_served { site.command("a") } else { direct });
    if settings.get("stateless").is_some() {
        client.meta.insert(key("protocolVersion"), "2026-07-28".into());
        client.meta.insert(key("clientCapabilities"), hello["capabilities"].clone());
        client.meta.insert(key("clientInfo"), hello["clientInfo"].clone());
        heard.push(client.request("server/discover", json!({})));
    } else {
        heard.push(client.request("initialize", hello.clone()));
        client.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    }
    for step in steps {
        match step {
            Step::Request(method, params) => heard.push(client.request(method, params.clone())),
            Step::Notification(method, params) => client.notify(method, params.clone()),
            Step::Said(message, answer) => {
                let mut orders = json!({"say": [message]});
                if let Some(id) = message.get("id") {
                    orders["after"] = id.clone();
                }
                let call =
                    json!({"name": "do", "arguments": orders, "_meta": {"progressToken": 1}});
                let id = client.send("tools/call", call);
                let said = client.until(|_| true);
                if !answer.is_null() {
                    client.answer(&said, answer.clone());
                }
                heard.extend([said, client.reply(id)]);
            }
        }
    }
    client.result("last", json!({}));
    assert_eq!(client.passed, [] as [Value; 0]);
    let mut received = site.messages("a").split_off(1);
    if is_served {
        // mecha's own listing, for the drift check.
        received.remove(received.iter().position(|it| it["method"] == "tools/list").unwrap());
    }
    heard.extend(received);
    for message in &mut heard {
        message["id"].take();
        if message["method"] == "tools/call" {
            message["params"]["_meta"]["progressToken"].take();
        }
    }
    heard
}

#[test]
fn unknown_methods_and_fields_pass_both_ways_in_both_eras() {
    let mut dice = Dice::new();
    for is_stateless in [false, true, false, true] {
        let (steps, settings) = script(&mut dice, is_stateless);
        let (offer, info) = (padded(&mut dice, json!({})), padded(&mut dice, json!({"name": "c"})));
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": offer, "clientInfo": info});
        let hello = padded(&mut dice, hello);
        let [direct, served] = [false, true].map(|it| play(&steps, &settings, &hello, it));
        direct.iter().zip(&served).for_each(|(direct, served)| assert_eq!(direct, served));
        assert!(direct.len() == served.len() && served.len() > STEPS);
    }
}
