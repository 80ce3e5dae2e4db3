//! Named credentials: what each may see and call. `all` may use everything, and is each control.

use std::fs;
use std::sync::Arc;

use mecha_tests::{Scene, peers, ran};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::client::{Session, hello, rpc};
use crate::gateway::{Gateway, TOKEN, command, entry, eventually, scene};

const REVISION: &str = "2025-11-25";
const PEOPLE: [(&str, &str); 4] = [
    ("all", "servers = ['*']"),
    ("only-a", "servers = ['a']"),
    ("reader", "tools = ['b__re*']"),
    ("nobody", ""),
];

pub(crate) fn server(name: &str) -> String {
    entry(name).replace("server.py", "team.py")
}

pub(crate) fn token(name: &str) -> String {
    format!("the-long-token-of-{name}")
}

fn credential((name, permissions): (&str, &str)) -> String {
    format!("[credentials.{name}]\ntoken.file = '{name}.token'\n{permissions}\n")
}

pub(crate) fn team_scene(servers: &str, people: &[(&str, &str)]) -> Arc<Scene> {
    let scene = scene(&people.iter().fold(servers.to_owned(), |all, it| all + &credential(*it)));
    scene.write("team.py", include_str!("team.py"));
    for (name, _) in people {
        scene.write(format!("{name}.token"), token(name) + "\n");
    }
    scene
}

/// The servers `a` and `b`, the second with these keys.
fn team(keys: &str, flags: &str) -> Gateway {
    Gateway::in_scene(&team_scene(&(server("a") + &server("b") + keys), &PEOPLE), flags)
}

pub(crate) fn call(name: &str, arguments: Value) -> Value {
    rpc("tools/call", json!({"name": name, "arguments": arguments}))
}

impl Session {
    pub(crate) fn tools(&self) -> Vec<String> {
        let reply = self.post(rpc("tools/list", json!({}))).send().reply();
        let tools = reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }
}

impl Gateway {
    fn session_for(&self, name: &str) -> Session {
        self.session_of(&token(name), REVISION)
    }

    pub(crate) fn status_for(&self, token: &str) -> u16 {
        self.request("GET /status").with_token(token).send().status
    }

    pub(crate) fn edit(&self, from: &str, to: &str) {
        let config = fs::read_to_string(self.scene.workspace.join("servers.toml")).unwrap();
        assert!(config.contains(from), "{config}");
        self.scene.write("servers.toml", config.replace(from, to));
        self.signal(Signal::HUP);
    }
}

pub(crate) fn is_running(pid: &str) -> bool {
    let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
    rustix::process::test_kill_process(pid).is_ok()
}

/// A request of each kind that reaches something of `b` other than `read`.
fn for_what_is_hidden(prefix: &str) -> Vec<Value> {
    let (name, argument) = (format!("{prefix}hidden"), json!({"name": "id", "value": ""}));
    let complete = |what| rpc("completion/complete", json!({"ref": what, "argument": argument}));
    vec![
        call(&name, json!({})),
        rpc("prompts/get", json!({"name": name})),
        rpc("resources/read", json!({"uri": "b://hidden"})),
        rpc("resources/read", json!({"uri": "b://hidden/7"})),
        rpc("resources/subscribe", json!({"uri": "b://hidden"})),
        complete(json!({"type": "ref/prompt", "name": name})),
        complete(json!({"type": "ref/resource", "uri": "b://hidden/{id}"})),
    ]
}

/// All that the handshakes, the lists in both eras and `/status` show.
fn all_shown(gateway: &Gateway, name: &str) -> String {
    let lists = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"];
    let session = gateway.session_for(name);
    let mut requests = Vec::from_iter(lists.map(|list| session.post(rpc(list, json!({})))));
    requests.extend(lists.map(|list| gateway.stateless(rpc(list, json!({})))));
    requests.push(gateway.stateless(rpc("server/discover", json!({}))));
    requests.push(gateway.request("POST /mcp").body(hello(REVISION)));
    requests.push(gateway.request("GET /status"));
    requests.into_iter().map(|it| it.with_token(&token(name)).send().reply().to_string()).collect()
}

#[test]
fn a_forbidden_server_is_not_shown_reached_or_started() {
    let gateway = Gateway::in_scene(&team_scene(&(server("a") + &server("b")), &PEOPLE), "");
    let shows_b = |shown: &str| ["b__", "hidden-b", "b://", r#""b""#].map(|it| shown.contains(it));
    for (name, tools) in [("only-a", &["a__read", "a__hidden"][..]), ("nobody", &[])] {
        let session = gateway.session_for(name);
        assert_eq!(session.tools(), tools);
        assert_eq!(shows_b(&all_shown(&gateway, name)), [false; 4]);
        session.post(rpc("logging/setLevel", json!({"level": "debug"}))).send().reply();
        for request in for_what_is_hidden("b__") {
            let reply = session.post(&request).send().reply().to_string();
            // The only server with resources is asked for every URI.
            assert!(reply.contains("error") || reply.contains("hidden-a"), "{request}: {reply}");
        }
    }
    assert!(!gateway.scene.workspace.join("b.received").exists());
    assert_eq!(shows_b(&all_shown(&gateway, "all")), [true; 4]);
    let all = gateway.session_for("all");
    for request in for_what_is_hidden("b__") {
        assert!(all.post(&request).send().reply().get("result").is_some(), "{request}");
    }
}

#[test]
fn single_tools_give_nothing_else_of_their_server_also_when_it_is_the_only_one() {
    for (only, prefix) in [("", "b__"), ("b", "")] {
        let gateway = team("", only);
        let (reader, all) = (gateway.session_for("reader"), gateway.session_for("all"));
        assert_eq!(reader.tools(), [format!("{prefix}read")]);
        reader.post(call(&format!("{prefix}read"), json!({"announce": "x"}))).send().said();
        assert!(!all_shown(&gateway, "reader").contains("hidden"));
        let mut requests = for_what_is_hidden(prefix);
        requests.extend((only == "b").then(|| rpc("custom/method", json!({}))));
        for request in &requests {
            assert!(reader.post(request).send().reply().get("error").is_some(), "{request}");
        }
        let received = fs::read_to_string(gateway.scene.workspace.join("b.received")).unwrap();
        assert!(!received.contains("hidden") && !received.contains("custom"), "{received}");
        assert!(all_shown(&gateway, "all").contains("hidden-b"));
        for request in &requests {
            assert!(all.post(request).send().reply().get("result").is_some(), "{request}");
        }
        assert!(!all_shown(&gateway, "nobody").contains("hidden"));
    }
}

#[test]
fn a_forbidden_tool_looks_like_an_unknown_one() {
    let gateway = team("", "");
    for (name, forbidden, unknown) in
        [("only-a", "b__read", "c__read"), ("reader", "b__hidden", "b__absent")]
    {
        let session = gateway.session_for(name);
        let replies = |tool: &str| {
            let stateless = gateway.stateless(call(tool, json!({}))).with_token(&token(name));
            [session.post(call(tool, json!({}))), stateless].map(|request| {
                let mut response = request.send();
                (response.status, response.reply()["error"].to_string().replace(tool, "TOOL"))
            })
        };
        assert_eq!(replies(forbidden), replies(unknown));
        assert!(replies(forbidden).iter().all(|(_, error)| error.contains("there is no tool")));
    }
    assert!(gateway.received("b", "tools/call").is_empty());
}

#[test]
fn drift_names_no_forbidden_tool() {
    for (only, tool) in [("", "b__read"), ("b", "read")] {
        let gateway = team("expected_tools = ['read']\non_drift = 'block'\n", only);
        for (name, sees_it) in [("reader", false), ("all", true)] {
            for request in [
                gateway.stateless(call(tool, json!({}))),
                gateway.stateless(rpc("tools/list", json!({}))),
            ] {
                let reply = request.with_token(&token(name)).send().reply().to_string();
                assert!(reply.contains("has drifted"), "{reply}");
                assert_eq!(reply.contains("added hidden"), sees_it, "{reply}");
            }
        }
    }
}

#[test]
fn a_shared_server_is_heard_only_by_those_who_may_use_it() {
    let gateway = team("share = true\n", "");
    let sessions = ["all", "only-a", "reader"].map(|name| gateway.session_for(name));
    let mut streams = sessions.each_ref().map(|session| {
        session.tools();
        session.post(rpc("prompts/list", json!({}))).send().reply();
        session.listen()
    });
    let mut called = sessions[0].post(call("b__read", json!({"announce": "x"}))).send();
    assert_eq!(called.message().unwrap()["params"]["data"], "hidden-b");
    while called.message().is_some() {}
    eventually(|| all_shown(&gateway, "all").contains(r#""description":"x""#).then_some(()));
    // Not even during a call of their own.
    assert!(!sessions[2].post(call("b__read", json!({"announce": "x"}))).send().is_stream());
    sessions.iter().for_each(|session| drop(session.delete()));
    let heard = streams.each_mut().map(|stream| {
        std::iter::from_fn(|| stream.message()).map(|it| it.to_string()).collect::<String>()
    });
    assert!(heard[0].contains("prompts/list_changed"));
    assert_eq!(heard[1], "");
    assert!(heard[2].contains("tools/list_changed") && !heard[2].contains("hidden"));
}

#[test]
fn a_group_is_permitted_as_one_server() {
    let servers = server("a") + &server("b") + &server("c") + "[groups.g]\nmembers = ['a', 'b']\n";
    let people = [("whole", "servers = ['g']"), ("part", "tools = ['g__read']")];
    let gateway = Gateway::in_scene(&team_scene(&servers, &people), "");
    assert_eq!(gateway.session_for("whole").tools(), ["g__read", "g__hidden"]);
    let part = gateway.session_for("part");
    assert_eq!(part.tools(), ["g__read"]);
    part.post(call("g__read", json!({}))).send().said();
    part.post(call("g__hidden", json!({}))).send().refuses(200, "there is no tool");
    assert!(!gateway.scene.workspace.join("c.received").exists());
}

#[test]
fn a_task_of_a_permitted_tool_is_its_callers_for_as_long_as_that_is_permitted() {
    let servers = entry("t").replace("server.py", "tasks.py") + "share = true\n";
    let scene = team_scene(&servers, &[("own", "tools = ['t__slow']"), PEOPLE[0]]);
    scene.write("tasks.py", include_str!("../serve/tasks.py"));
    let gateway = Gateway::in_scene(&scene, "");
    let (own, other) = (gateway.session_for("own"), gateway.session_for("all"));
    let create = rpc("tools/call", json!({"name": "t__slow", "arguments": {}, "task": {}}));
    let created = own.post(create).without("accept").send().reply();
    let get = rpc("tasks/get", json!({"taskId": created["result"]["task"]["taskId"]}));
    let has_it = |session: &Session| {
        session.post(&get).without("accept").send().reply().get("result").is_some()
    };
    assert_eq!([&own, &other].map(has_it), [true, false], "{created}");
    gateway.edit("tools = ['t__slow']", "");
    eventually(|| (!has_it(&own)).then_some(()));
}

#[test]
fn a_rotated_token_keeps_its_sessions_and_its_call_and_the_old_one_loses_its_stream() {
    let gateway = team("", "");
    let (session, new) = (gateway.session_for("only-a"), "a-new-token-for-the-same-name");
    let mut stream = session.listen();
    let pending = session.post(call("a__read", json!({"until": "go"}))).begin();
    gateway.receives("a", "tools/call", 1);
    gateway.scene.write("only-a.token", new);
    gateway.signal(Signal::HUP);
    assert_eq!(stream.message(), None);
    assert_eq!(session.ping().status, 401);
    gateway.release("go");
    let again = session.post(call("a__read", json!({}))).with_token(new);
    assert_eq!(pending.response().said(), again.send().said());
}

#[test]
fn a_listener_does_not_keep_the_sse_stream_of_a_replaced_token_open() {
    let gateway = team("", "");
    let mut stream = gateway.request("GET /sse").with_token(&token("all")).send();
    let event = stream.event().unwrap();
    let endpoint = event.strip_prefix("event: endpoint\ndata: ").unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let listen = rpc("subscriptions/listen", json!({"notifications": {}, "_meta": meta}));
    let post = gateway.request(&format!("POST {endpoint}")).with_token(&token("all"));
    assert_eq!(post.body(listen).send().status, 202);
    assert_eq!(stream.message().unwrap()["method"], "notifications/subscriptions/acknowledged");
    gateway.scene.write("all.token", "a-new-token-for-the-same-name");
    gateway.signal(Signal::HUP);
    assert!(stream.message().unwrap().get("result").is_some());
    assert_eq!(stream.message(), None);
}

#[test]
fn a_narrowed_or_removed_credential_takes_effect_in_what_is_open() {
    let gateway = team("", "");
    let session = gateway.session_for("all");
    let pids = ["a__read", "b__read"].map(|it| session.post(call(it, json!({}))).send().said());
    assert_eq!(session.tools().len(), 4);
    let mut stream = session.listen();
    let listen = rpc("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let mut listener = gateway.stateless(listen).with_token(&token("all")).send();
    listener.message().unwrap();

    gateway.edit("servers = ['*']", "tools = ['a__read']");
    for stream in [&mut stream, &mut listener] {
        assert_eq!(stream.message().unwrap()["method"], "notifications/tools/list_changed");
    }
    assert_eq!(session.tools(), ["a__read"]);
    session.post(call("b__read", json!({}))).send().refuses(200, "there is no tool");
    eventually(|| (!is_running(&pids[1])).then_some(()));
    assert_eq!(session.post(call("a__read", json!({}))).send().said(), pids[0]);

    gateway.edit(&credential(("all", "tools = ['a__read']")), "");
    while stream.message().or_else(|| listener.message()).is_some() {}
    assert_eq!(session.ping().status, 401);
    eventually(|| (!is_running(&pids[0])).then_some(()));
    let status = gateway.request("GET /status").with_token(&token("nobody")).send().json();
    assert_eq!(status["sessions"]["open"], 0);
}

#[test]
fn credentials_replace_the_stored_token_for_good_and_a_bad_reload_changes_nothing() {
    let scene = team_scene(&(server("a") + "# none\n"), &[]);
    let (gateway, own) = (Gateway::in_scene(&scene, ""), credential(("new", "servers = ['a']")));
    let stored = ran(scene.mecha_run().arg("token")).ok();
    let statuses = || [&stored, &token("new")].map(|token| gateway.status_for(token));
    scene.write("new.token", "short");
    gateway.edit("# none\n", &own);
    eventually(|| gateway.log().contains(r#"credential "new": its token has fewer"#).then_some(()));
    assert_eq!(statuses(), [200, 401]);
    scene.write("new.token", token("new"));
    gateway.signal(Signal::HUP);
    eventually(|| (gateway.status_for(&token("new")) == 200).then_some(()));
    assert_ne!(gateway.status_for(&stored), 200);
    gateway.edit(&own, "");
    eventually(|| (gateway.status_for(&token("new")) != 200).then_some(()));
    assert_ne!(gateway.status_for(&stored), 200);
}

#[test]
fn an_unusable_token_ends_its_own_credential_and_holds_up_no_revocation() {
    let gateway = team("", "");
    let statuses = || ["all", "only-a", "nobody"].map(|name| gateway.status_for(&token(name)));
    assert_eq!(statuses(), [200; 3]);
    fs::remove_file(gateway.scene.workspace.join("only-a.token")).unwrap();
    gateway.edit(&credential(("all", "servers = ['*']")), "");
    eventually(|| (gateway.status_for(&token("all")) != 200).then_some(()));
    assert_eq!(statuses(), [401, 401, 200]);
}

#[test]
fn a_mistake_in_the_callers_is_named_and_no_token_is_shown() {
    let oidc = "[oidc]\naudience = 'a'\nissuer =";
    let with = |keys: &str| credential(("p", keys));
    let cases = [
        (with("servers = ['c']"), "not a server or group"),
        (with("servers = ['b']"), r#"member of "g""#),
        (with("tools = ['read']"), "SERVER__TOOL"),
        (with("tool = []"), "did you mean `tools`"),
        (format!("[credentials.p]\ntoken = {TOKEN:?}"), "cannot be in the config"),
        ("[credentials.p]".into(), "needs a `token`"),
        ("[credentials.'oidc:p']\ntoken.env = 'TWO'".into(), "cannot name a credential"),
        ("[credentials.p]\ntoken.env = 'UNSET'".into(), r#""UNSET" is not set"#),
        ("[credentials.p]\ntoken.file = 'absent'".into(), "cannot be used"),
        ("[credentials.p]\ntoken.env = 'ONE'".into(), r#"the same token as "ONE""#),
        ("[credentials.ONE]\ntoken.env = 'TWO'".into(), r#"two tokens are named "ONE""#),
        (format!("{oidc} 'http://login.test'"), "an https URL"),
        ("[oidc]\nissuer = 'https://login.test'".into(), "needs an `audience`"),
    ];
    for (callers, words) in cases {
        let scene = scene(&(entry("a") + &entry("b") + "[groups.g]\nmembers = ['b']\n" + &callers));
        let run = ran(&mut command(&scene, "--http 0 --token-env ONE"));
        assert!(!run.err.contains(TOKEN));
        run.failed(2, &[words]);
    }
}

#[test]
fn a_projects_callers_are_shown_before_trust_and_never_reach_the_users_servers() {
    let scene = team_scene("", &[("guest", "")]);
    let oidc =
        "[oidc]\nissuer = 'https://login.test'\naudience = 'a'\ngroups.g.tools = ['b__read']";
    scene.write("mecha.toml", server("b") + &credential(("guest", "servers = ['*']")) + oidc);
    let trusted = ran(scene.mecha_run().arg("trust"));
    let summary = trusted.out + &trusted.err;
    for words in [r#"lets in credential "guest""#, "guest.token", "login.test", "b__read"] {
        assert!(summary.contains(words) && !summary.contains(&token("guest")), "{summary}");
    }
    scene.write(scene.home.join(".config/mecha/mecha.toml"), server("a"));
    // A mistake that is found after the callers are settled, so that it ends.
    let served = ran(scene.mecha_run().args(["serve", "--http", "0", "--accept-host", "/"]));
    assert!(!served.err.contains("lets in"));
    served.failed(2, &["`credentials` and `oidc` are ignored", "the bearer token is in"]);
}

#[test]
fn a_credential_has_a_home_of_its_own_which_a_variable_of_its_name_does_not_share() {
    let Some(()) = peers::native() else { return };
    let confined = entry("a").replace("'none'", "'native'");
    let scene = team_scene(&confined, &[("ONE", "servers = ['a']")]);
    let keep = |flags, token: &str, word: &str| {
        let gateway = Gateway::in_scene(&scene, flags);
        gateway.session_of(token, REVISION).call(json!({"keep": word})).send().said()
    };
    assert_eq!([keep("", &token("ONE"), "1"), keep("", &token("ONE"), "2")], ["1", "12"]);
    scene.write("servers.toml", confined);
    assert_eq!(keep("--token-env ONE", TOKEN, "3"), "3");
}

#[test]
fn events_and_the_history_name_who_called_what() {
    let mut gateway = team("share = true\n", "--events events.jsonl");
    gateway.session_for("all").post(call("b__read", json!({}))).send().said();
    gateway.session_for("only-a").post(call("b__read", json!({}))).send().reply();
    gateway.stateless(call("b__hidden", json!({}))).with_token(&token("reader")).send().reply();
    gateway.signal(Signal::TERM);
    gateway.exit_code();
    let events = fs::read_to_string(gateway.scene.workspace.join("events.jsonl")).unwrap();
    let history = ran(gateway.scene.mecha_run().args(["log", "--json"])).ok();
    for text in [events, history] {
        let lines =
            Vec::from_iter(text.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
        let calls = lines.iter().filter(|line| line["event"] == "call");
        let calls = calls.map(|it| json!([it["caller"], it["server"], it["tool"], it["outcome"]]));
        let expected = json!([
            ["all", "b", "b__read", "ok"],
            ["only-a", "b", "b__read", "refused"],
            ["reader", "b", "b__hidden", "refused"],
        ]);
        assert_eq!(Value::from_iter(calls), expected);
        assert!(lines.iter().any(|it| it["event"] == "started" && it["caller"] == "only-a"));
        assert!(!text.contains("long-token"));
    }
    assert!(ran(gateway.scene.mecha_run().arg("log")).ok().contains("[all] b__read: ok"));
    assert!(!gateway.log().contains("long-token"));
}

#[test]
fn wrong_tokens_get_429_and_lock_nobody_out() {
    for flags in ["", "--behind-tls-proxy"] {
        let gateway = team("", flags);
        let from = |address: &str, token: &str| {
            let request = gateway.request("GET /status").with_token(token);
            request.with("x-forwarded-for", &format!("192.0.2.200, {address}"))
        };
        assert_eq!(from("192.0.2.1", &token("all")).send().status, 200);
        let flood = Vec::from_iter((0..60).map(|_| from("192.0.2.1", "a-guess").begin()));
        let limited = flood.into_iter().rev().map(|it| it.response()).find(|it| it.status != 401);
        let limited = limited.unwrap();
        assert_eq!(limited.status, 429);
        assert!(limited.header("retry-after").unwrap().parse::<u32>().unwrap() > 0);
        assert_eq!(from("192.0.2.1", &token("all")).send().status, 200);
        // Without the flag, a guesser could name a new address each time. Two addresses may share a
        // bucket, so two are tried.
        let is_fresh = |address| from(address, "a-guess").send().status == 401;
        assert_eq!(is_fresh("192.0.2.2") || is_fresh("192.0.2.3"), !flags.is_empty());
    }
}
