//! The drain.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use crate::client::work;
use crate::gateway::{Gateway, eventually};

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
    assert_eq!(idle.connection.0.read(&mut [0]).unwrap(), 0);
    // Seen in the kernel's table, since a port that was given up may be another's by now.
    let listener = format!("0100007F:{:04X} 00000000:0000 0A", gateway.address.port());
    eventually(|| {
        (!std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&listener)).then_some(())
    });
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
