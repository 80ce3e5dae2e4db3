//! Nothing crosses between clients that share a server.

use serde_json::json;

use crate::client::{sampled, work};
use crate::gateway::{Gateway, OTHER_TOKEN, entry};

#[test]
fn equal_ids_and_tokens_get_their_own_progress_and_results() {
    let gateway = Gateway::start("");
    let (one, two) = (gateway.session(), gateway.session());
    let orders = |name: &str| json!({"progress": name, "until": name, "echo": name});
    let calls = [
        ("first", one.call(orders("first"))),
        ("again", one.call(orders("again"))),
        ("other", two.call(orders("other"))),
        ("modern", gateway.stateless(work("a", orders("modern")))),
        ("twin", gateway.stateless(work("a", orders("twin")))),
    ];
    for (name, mut stream) in calls.map(|(name, call)| (name, call.send())).into_iter().rev() {
        let progress = stream.message().unwrap()["params"].take();
        assert_eq!((&progress["message"], &progress["progressToken"]), (&json!(name), &json!(1)));
        gateway.release(name);
        assert_eq!((stream.said().as_str(), stream.message()), (name, None));
    }
    assert_eq!(gateway.received("a", "initialize").len(), 1);
}

#[test]
fn one_session_cannot_cancel_the_call_of_another() {
    let gateway = Gateway::start("");
    let (one, two) = (gateway.session(), gateway.session());
    let call = one.call(json!({"until": "go", "echo": "kept"})).begin();
    gateway.receives("a", "tools/call", 1);
    let cancel = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(two.post(cancel).send().status, 202);
    gateway.release("go");
    assert_eq!(call.response().said(), "kept");
}

#[test]
fn a_servers_request_goes_to_its_caller_who_alone_can_answer() {
    let gateway = Gateway::start("");
    let (other, caller) = (gateway.session(), gateway.session());
    let mut overheard = other.listen();
    let mut stream = caller.call(json!({"ask": "private"})).send();
    let question = stream.message().unwrap();
    assert_eq!(question["method"], "sampling/createMessage");
    assert_eq!(other.post(sampled(&question, "wrong")).send().status, 202);
    assert_eq!(caller.post(sampled(&question, "right")).send().status, 202);
    assert_eq!(stream.said(), "right");
    other.delete();
    assert_eq!(overheard.message(), None);
}

#[test]
fn a_request_that_could_be_for_either_of_two_clients_is_refused() {
    let gateway = Gateway::start("");
    let (one, two) = (gateway.session(), gateway.session());
    let rivals = [
        ("session", one.call(json!({"until": "session"}))),
        ("modern", gateway.stateless(work("a", json!({"until": "modern"})))),
    ];
    for (round, (name, rival)) in rivals.into_iter().enumerate() {
        let waiting = rival.begin();
        gateway.receives("a", "tools/call", 2 * round + 1);
        assert_eq!(two.call(json!({"ask": "whose?"})).send().said(), "refused", "{name}");
        gateway.release(name);
        assert_eq!(waiting.response().said(), "");
    }
    let question = two.call(json!({"ask": "alone"})).send().message().unwrap();
    assert_eq!(question["method"], "sampling/createMessage");
}

#[test]
fn an_unshared_server_runs_once_for_each_session_and_ends_with_it() {
    let gateway = Gateway::of(&(entry("a") + "share = false\n" + &entry("b")), "");
    let (one, two) = (gateway.session(), gateway.session());
    let pids =
        |server| [&one, &two].map(|it| it.post(work(server, json!({"pid": 1}))).send().said());
    let (own, shared) = (pids("a"), pids("b"));
    assert!(own[0] != own[1] && shared[0] == shared[1], "{own:?} {shared:?}");

    // With a server each, no request is ambiguous.
    let _waiting = one.call(json!({"until": "never"})).begin();
    gateway.receives("a", "tools/call", 3);
    let mut stream = two.call(json!({"ask": "?"})).send();
    two.post(sampled(&stream.message().unwrap(), "mine")).send();
    assert_eq!(stream.said(), "mine");

    one.delete();
    let process = std::path::Path::new("/proc").join(&own[0]);
    crate::gateway::eventually(|| (!process.exists()).then_some(()));
    assert_eq!(two.call(json!({"pid": 1})).send().said(), own[1]);
}

/// `inbox` gives private data and untrusted input, and `out` can send.
fn guarded() -> Gateway {
    let inbox = entry("inbox") + "capabilities = { private_data = true, untrusted_input = true }\n";
    let out = entry("out") + "capabilities = { external_send = true }\n";
    Gateway::of(&format!("interlock = 'block'\n{inbox}{out}"), "")
}

#[test]
fn the_interlock_is_per_session() {
    let gateway = guarded();
    let (exposed, fresh) = (gateway.session(), gateway.session());
    exposed.post(work("inbox", json!({}))).send().said();
    exposed.post(work("out", json!({}))).send().refuses(200, "interlock");
    assert!(gateway.received("out", "tools/call").is_empty());
    fresh.post(work("out", json!({}))).send().said();
}

#[test]
fn the_interlock_is_per_credential_for_stateless_clients() {
    let gateway = guarded();
    let send = gateway.stateless(work("out", json!({})));
    gateway.stateless(work("inbox", json!({}))).send().said();
    send.send().refuses(200, "interlock");
    assert!(gateway.received("out", "tools/call").is_empty());
    send.with("authorization", &format!("Bearer {OTHER_TOKEN}")).send().said();
}
