//! The handshake, and JSON-RPC itself.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::fs::{OFlags, fcntl_getfl};
use serde_json::{Value, json};

use crate::client::Client;
use crate::site::{Site, assert_error};

const BIG: &str = "123456789012345678901234567890";

/// A whole session, without `notifications/initialized` and without a last newline.
const SCRIPT: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}
{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a__do"}}"#;

#[test]
fn the_answer_is_in_the_clients_revision_or_else_the_newest() {
    let site = Site::of(&[]);
    let spoken = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"].map(|it| (it, it));
    for (asked, answered) in spoken.into_iter().chain([("2099-01-01", "2025-11-25")]) {
        let mut client = Client::start(site.command(""));
        let result = client.result("initialize", json!({"protocolVersion": asked}));
        assert_eq!(result["protocolVersion"], answered);
        assert_eq!(result["capabilities"]["tasks"], Value::Null);
    }
}

#[test]
fn nothing_starts_before_initialize_which_brings_the_servers_instructions() {
    let site = Site::of(&["a"]);
    site.set("a", json!({"initialize": {"instructions": "Count twice."}}));
    let mut client = Client::start(site.command(""));
    assert_error(&client.request("server/discover", json!({})), -32602, "_meta");
    assert_error(&client.call("a__do", json!({})), -32600, "initialize");
    assert_eq!(site.record("a"), "");
    // The second run has them from the cache, however slow the machine is.
    site.serve("").list("tools");
    let instructions = client.result("initialize", json!({}))["instructions"].to_string();
    assert!(instructions.contains("`a__`") && instructions.contains("Count twice."));
    assert_eq!(site.received("a", "(start)").len(), 1);
}

#[test]
fn unknown_fields_and_big_numbers_pass_both_ways_ids_included() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("");
    let result = format!(r#"{{"content":[],"new":{{"n":{BIG},"f":1.10,"e":1e999}}}}"#);
    let (raw, meta) = (Value::from(&*result), format!(r#""trace":{BIG}1"#));
    client.write(format!(
        r#"{{"jsonrpc":"2.0","id":{BIG},"method":"tools/call","params":{{"name":"a__do","arguments":{{"n":{BIG}2,"raw":{raw}}},"later":{BIG}3,"task":{{}},"_meta":{{{meta}}}}}}}"#
    ));
    assert_eq!(client.line(), format!(r#"{{"jsonrpc":"2.0","id":{BIG},"result":{result}}}"#));
    let record = site.record("a");
    for sent in [meta, format!(r#""n":{BIG}2"#), format!(r#""later":{BIG}3"#)] {
        assert!(record.contains(&sent), "{sent} is not in {record}");
    }
    assert!(!record.contains("task"), "{record}");
}

#[test]
fn a_batch_gets_one_array_without_its_notifications_and_cancelled_calls() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_batches();
    let call = |id, orders| json!({"id": id, "method": "tools/call", "params": {"name": "a__do", "arguments": orders}});
    client.write(json!([{"method": "notifications/initialized"}]));
    client.write(json!([
        call("x", json!({})), call("y", json!({"hang": 1})), {"id": "z", "method": "ping"}, 7,
        {"method": "notifications/cancelled", "params": {"requestId": "y"}},
    ]));
    let replies: Vec<Value> = serde_json::from_str(&client.line()).unwrap();
    let ids: Vec<_> = replies.iter().map(|reply| reply["id"].clone()).collect();
    assert_eq!(ids, [json!("z"), Value::Null, json!("x")]);
}

#[test]
fn no_part_of_a_batch_is_obeyed_in_a_revision_without_batches() {
    let site = Site::of(&["a"]);
    let batch = json!([{"id": 9, "method": "tools/call", "params": {"name": "a__do"}}]);
    for mut client in [site.serve(""), site.serve_stateless(json!({}))] {
        client.write(&batch);
        assert_error(&client.until(|_| true), -32600, "2025-03-26");
    }
    assert_eq!(site.received("a", "tools/call").len(), 0);
    let mut client = site.serve_batches();
    client.write(&batch);
    assert_eq!(client.until(|_| true)[0]["result"]["content"][0]["text"], "a");
}

#[test]
fn a_bad_message_gets_its_error_and_the_session_goes_on() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("");
    for (line, code) in [
        ("{", -32700),
        ("[{", -32700),
        ("[]", -32600),
        ("7", -32600),
        (r#"{"id":null,"method":"ping"}"#, -32600),
        (r#"{"id":1,"method":7}"#, -32600),
        (r#"{"id":1,"method":"initialize"}"#, -32600),
        (r#"{"id":1,"method":"tasks/list"}"#, -32601),
        (r#"{"id":1,"method":"tools/call","params":[]}"#, -32602),
        (r#"{"id":1,"method":"tools/call","params":{"name":"a__do","arguments":1}}"#, -32602),
        (r#"{"id":1,"method":"tools/call","params":{"name":"a__none"}}"#, -32602),
        (r#"{"id":1,"method":"tools/list","params":{"cursor":"x"}}"#, -32602),
    ] {
        client.write(line);
        assert_eq!(client.until(|_| true)["error"]["code"], code, "{line}");
    }
    assert_eq!(site.received("a", "tools/call").len(), 0);
    assert_eq!(client.text("a__do", json!({})), "a");
}

#[track_caller]
fn assert_script_was_answered(output: &str) {
    let replies: Vec<Value> = output.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(replies.len(), 2, "{output}");
    assert_eq!(replies[0]["result"]["serverInfo"]["name"], "mecha");
    assert_eq!(replies[1]["result"]["content"][0]["text"], "a");
}

#[test]
fn files_serve_as_streams_and_the_output_holds_only_the_protocol() {
    let site = Site::of(&["a"]);
    let (input, output) = (site.0.write("in", SCRIPT), site.0.root.join("out"));
    let mut command = site.command("");
    command.env("RUST_LOG", "trace").stdin(File::open(input).unwrap());
    assert!(command.stdout(File::create(&output).unwrap()).output().unwrap().status.success());
    assert_script_was_answered(&std::fs::read_to_string(output).unwrap());
}

#[test]
fn one_socket_serves_as_both_streams_and_is_left_blocking() {
    let site = Site::of(&["a"]);
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(SCRIPT.as_bytes()).unwrap();
    ours.shutdown(std::net::Shutdown::Write).unwrap();
    let stream = || OwnedFd::from(theirs.try_clone().unwrap());
    assert!(site.command("").stdin(stream()).stdout(stream()).status().unwrap().success());
    assert!(!fcntl_getfl(&theirs).unwrap().contains(OFlags::NONBLOCK));
    drop(theirs);
    let mut output = String::new();
    ours.read_to_string(&mut output).unwrap();
    assert_script_was_answered(&output);
}

#[test]
fn a_server_gets_only_the_member_that_was_checked_and_no_object_of_endless_members() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("");
    let mut read = |members: &str| {
        let params = format!(r#"{{{members}"uri":"x://checked"}}"#);
        client.write(format!(r#"{{"id":9,"method":"resources/read","params":{params}}}"#));
        client.reply(9)
    };
    assert_eq!(read(r#""uri":"x://hidden","#)["result"]["from"], "a");
    assert!(site.record("a").contains("x://checked") && !site.record("a").contains("hidden"));
    let many = r#""":0,"#.repeat(1_024);
    for members in [format!(r#""_meta":{{{many}"":0}},"#), many] {
        assert_error(&read(&members), -32602, "the limit of 1024 members");
    }
}
