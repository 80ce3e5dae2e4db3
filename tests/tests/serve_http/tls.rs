//! `--tls-cert` and `--tls-key`, as curl sees them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use mecha_tests::ran;
use serde_json::json;

use crate::client::work;
use crate::gateway::{Gateway, PATIENCE, TOKEN, command, entry, scene};
use crate::secret_files::confined;

const FLAGS: &str = "--token-env ONE --tls-cert own.txt --tls-key private.txt";

/// A new certificate for localhost, and its key.
fn pair() -> [String; 2] {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let pem = |kind: &str, der: &[u8]| {
        let lines = Vec::from_iter(der.chunks(48).map(|line| BASE64_STANDARD.encode(line)));
        format!("-----BEGIN {kind}-----\n{}\n-----END {kind}-----\n", lines.join("\n"))
    };
    [pem("CERTIFICATE", made.cert.der()), pem("PRIVATE KEY", &made.signing_key.serialize_der())]
}

fn start(config: &str, [certificate, key]: &[String; 2], flags: &str) -> Gateway {
    let scene = scene(config);
    scene.write("own.txt", certificate);
    scene.write("private.txt", key);
    Gateway::in_scene(&scene, &format!("{FLAGS} {flags}"))
}

/// What curl prints, where it trusts this certificate alone.
fn curl(gateway: &Gateway, trusted: &str, path: &str, more: &[&str]) -> String {
    gateway.scene.write("trusted.txt", trusted);
    let mut curl = Command::new("curl");
    curl.args(["-q", "-s4", "--noproxy", "*", "--cacert", "trusted.txt"]).args(more);
    curl.arg(format!("https://localhost:{}{path}", gateway.address.port()));
    String::from_utf8(curl.current_dir(&gateway.scene.workspace).output().unwrap().stdout).unwrap()
}

#[test]
fn calls_go_over_tls_whose_key_no_confined_server_can_read() {
    let own = pair();
    let gateway = start(&(confined("a") + &entry("control")), &own, "");
    let call = |server: &str, scheme: &str| {
        let mut body = work(server, json!({"shell": "cat private.txt; seq 100000"}));
        body["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        body["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        let headers = [
            format!("-Hauthorization: Bearer {TOKEN}"),
            format!("-Horigin: {scheme}://localhost:{}", gateway.address.port()),
            format!("-Hmcp-name: {server}__work"),
            format!("-d{body}"),
        ];
        let mut flags = Vec::from_iter(headers.iter().map(String::as_str));
        flags.extend(["-Hmcp-method: tools/call", "-Hmcp-protocol-version: 2026-07-28"]);
        curl(&gateway, &own[0], "/mcp", &flags)
    };
    assert!(call("control", "https").contains("PRIVATE KEY"));
    let said = call("a", "https");
    assert!(said.contains(r"\n100000") && !said.contains("PRIVATE KEY"));
    assert!(call("a", "http").contains("this origin"));
    assert_eq!(gateway.request("GET /status").send().status, 400);
}

#[test]
fn a_new_pair_is_used_once_it_is_whole_and_matches() {
    let (old, new) = (pair(), pair());
    let gateway = start(&entry("a"), &old, "");
    let shows = |pair: &[String; 2]| curl(&gateway, &pair[0], "/healthz", &[]).contains("ok");
    assert!(shows(&old) && !shows(&new));
    let steps = [
        ("own.txt", &new[0][..100], "not whole certificates"),
        ("own.txt", &new[0][..], "not the key of the first certificate"),
        ("private.txt", &new[1][..100], "no whole private key"),
    ];
    for (file, text, why) in steps {
        gateway.scene.write(file, text);
        assert!(shows(&old) && shows(&old), "{why}");
        gateway.logs(why, 1);
        assert_eq!(gateway.log().matches(why).count(), 1);
    }
    gateway.scene.write("private.txt", &new[1]);
    assert!(shows(&new) && !shows(&old));
}

#[test]
fn a_stalled_handshake_is_closed_in_time_or_for_a_newcomer() {
    let stall = |gateway: &Gateway| {
        let mut stream = TcpStream::connect(gateway.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&[0x16]).map(|()| stream).unwrap()
    };
    let is_closed = |stream: &mut TcpStream| {
        stream
            .read(&mut [0])
            .map_or_else(|it| it.kind() != std::io::ErrorKind::WouldBlock, |n| n == 0)
    };
    let own = pair();
    let timed = start(&entry("a"), &own, "--http-limit read_timeout=100ms");
    assert!(is_closed(&mut stall(&timed)));
    let full = start(&entry("a"), &own, "--http-limit read_timeout=1h --http-limit connections=2");
    let mut stalled = Vec::from_iter((0..100).map(|_| stall(&full)));
    assert!(is_closed(&mut stalled[0]));
    assert!(curl(&full, &own[0], "/healthz", &[]).contains("ok"));
}

#[test]
fn plain_http_off_loopback_and_a_bad_pair_are_refused_at_the_start() {
    let scene = scene(&entry("a"));
    // The port is taken, so a gateway that passes the check fails to listen.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let run = |flags: &str| ran(&mut command(&scene, &format!("--http 0.0.0.0:{port} {flags}")));
    run("--token-env ONE").failed(2, &["--tls-cert", "--behind-tls-proxy"]);
    run("--token-env ONE --behind-tls-proxy").failed(1, &["cannot listen"]);
    run("--token-env ONE --tls-cert own.txt").failed(2, &["--tls-key"]);
    run(FLAGS).failed(2, &["own.txt", "No such file"]);
    let [certificate, key] = pair();
    scene.write("own.txt", &certificate);
    scene.write("private.txt", &pair()[1]);
    run(FLAGS).failed(2, &["private.txt", "not the key of"]);
    scene.write("private.txt", &key);
    run(FLAGS).failed(1, &["cannot listen"]);
}
