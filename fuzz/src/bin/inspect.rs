//! The input is the size of a read, and what a server sends to a host that shares its address.
#![no_main]

use mecha_egress::fuzzing::{inspected, target};
use mecha_fuzz::stretched;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [step, bytes @ ..] = input else { return };
    let bytes = stretched(bytes, 260);
    let step = usize::from(*step % 32 + 1).max(bytes.len() / 64);
    for step in [step, bytes.len() + 1] {
        let sent = inspected(&bytes, step, "a.test");
        read_as_an_origin(&String::from_utf8_lossy(&sent));
    }
});

/// No whole request may name another host. It stops at one that has a body.
fn read_as_an_origin(sent: &str) {
    let mut lines = sent.split_inclusive('\n').map(|line| line.trim_end_matches(['\r', '\n']));
    let is_whole = sent.ends_with('\n');
    while let Some(first) = lines.find(|line| !line.is_empty()) {
        let [method, _, "HTTP/1.0" | "HTTP/1.1"] = first.split(' ').collect::<Vec<_>>()[..] else {
            return;
        };
        if !is_whole || !["GET", "POST", "CONNECT"].contains(&method) {
            return;
        }
        let mut hosts = Vec::new();
        let mut has_body = false;
        loop {
            let Some(line) = lines.next() else { return };
            if line.is_empty() {
                break;
            }
            let (name, value) = line.split_once(':').unwrap_or((line, ""));
            match &*name.trim().to_lowercase() {
                "host" if !value.trim().is_empty() => hosts.push(value.trim()),
                "content-length" | "transfer-encoding" => has_body = true,
                _ => {}
            }
        }
        for host in hosts {
            assert!(target(host).is_some_and(|it| it.starts_with("a.test:")), "{sent:?}");
        }
        if has_body {
            return;
        }
    }
}
