//! The drain.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use crate::client::work;
use crate::gateway::Gateway;

#[test]
fn sigterm_finishes_the_calls_in_flight_and_takes_no_more() {
    let mut gateway = Gateway::start("--http-limit drain_timeout=1h --http-limit read_timeout=1h");
    let mut stranger = TcpStream::connect(gateway.address).unwrap();
    stranger.write_all(b"GET /healthz HT").unwrap();
    let (session, (mut older, post)) = (gateway.session(), gateway.sse());
    let (mut stream, mut idle) = (session.listen(), session.ping());
    idle.text();
    let orders = json!({"until": "go", "echo": "done"});
    post.body(work("a", orders.clone())).send();
    let calls =
        [session.call(orders.clone()).begin(), gateway.stateless(work("a", orders)).begin()];
    gateway.receives("a", "tools/call", 3);

    gateway.signal(Signal::TERM);
    gateway.readiness(503, "draining");
    assert_eq!(idle.connection.0.read(&mut [0]).unwrap(), 0);
    session.call(json!({})).send().refuses(503, "nothing was sent");
    assert_eq!(gateway.received("a", "tools/call").len(), 3);
    assert!(gateway.received("a", "(end)").is_empty());

    gateway.release("go");
    assert_eq!(calls.map(|call| call.response().said()), ["done", "done"]);
    assert_eq!((older.said().as_str(), older.message(), stream.message()), ("done", None, None));
    assert_eq!(gateway.exit_code(), Some(0));
    assert_eq!(gateway.received("a", "(end)").len(), 1);
}

#[test]
fn a_call_that_outlasts_the_drain_gets_an_error() {
    let mut gateway = Gateway::start("--http-limit drain_timeout=100ms");
    let call = gateway.session().call(json!({"until": "never"})).begin();
    gateway.receives("a", "tools/call", 1);
    gateway.signal(Signal::TERM);
    assert_eq!(call.response().refuses(200, "")["id"], 1);
    assert_eq!(gateway.exit_code(), Some(0));
    assert!(gateway.log().contains("(drain_timeout)"));
}

#[test]
fn a_second_signal_cuts_the_drain_short() {
    let mut gateway = Gateway::start("--http-limit drain_timeout=1h");
    let mut stream = gateway.session().listen();
    let _call = gateway.session().call(json!({"until": "never"})).begin();
    gateway.receives("a", "tools/call", 1);
    gateway.signal(Signal::INT);
    assert_eq!(stream.message(), None);
    gateway.signal(Signal::INT);
    assert_eq!(gateway.exit_code(), Some(130));
}

#[test]
fn a_request_that_crosses_the_signal_is_answered() {
    let mut gateway = Gateway::start("");
    let session = gateway.session();
    let mut idle = session.ping();
    idle.text();
    // Stopped, so that it meets the signal and the requests all at once.
    gateway.signal(Signal::STOP);
    gateway.signal(Signal::TERM);
    let call = session.call(json!({}));
    let mut calls = Vec::from_iter((0..20).map(|_| call.begin()));
    calls.push(call.begin_on(idle.connection));
    gateway.signal(Signal::CONT);
    for call in calls {
        assert!(matches!(call.response().status, 200 | 503));
    }
    assert_eq!(gateway.exit_code(), Some(0));
}
