use proptest::prelude::*;
use tokio::io::{AsyncReadExt, BufReader, duplex};

use super::*;

const GOOD: &str = "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n";
const BAD: &str = "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n";

fn only_a(claim: Claim) -> bool {
    match claim {
        Claim::Host(host, _) => host.to_string() == "a.test",
        other => other == Claim::Nothing,
    }
}

/// What the origin gets of `bytes`, which arrive `step` at a time.
fn sent(bytes: impl AsRef<[u8]>, step: usize) -> Vec<u8> {
    let mut sent = Vec::new();
    copy_now(&mut BufReader::with_capacity(step, bytes.as_ref()), &mut sent, &only_a);
    sent
}

/// A TLS 1.2 hello, in records of at most `record` bytes.
fn hello(name: Option<&str>, record: usize) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let mut extensions = vec![0, 13, 0, 4, 0, 2, 4, 3];
    if let Some(name) = name {
        let list = sized(&[&[0], &sized(name.as_bytes())[..]].concat());
        extensions.extend([&[0, 0], &sized(&list)[..]].concat());
    }
    let body = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0xc0, 0x2b, 1, 0], &sized(&extensions)].concat();
    let message = [&[1, 0], &sized(&body)[..]].concat();
    message.chunks(record).flat_map(|part| [&[0x16, 3, 1], &sized(part)[..]].concat()).collect()
}

#[test]
fn a_request_that_names_another_host_in_any_way_never_arrives() {
    let long_line = format!("GET /{} HTTP/1.1\r\nHost: b.test", "x".repeat(70_000));
    for head in [
        "\r\n\r\nget / HTTP/1.0\nhOST:b.test.:80",
        " GET / HTTP/1.1\r\nHost: b.test",
        "GET\t/\thttp/1.1 \r\nHost: b.test",
        "GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test",
        "GET / HTTP/1.1\r\nHost: a.test\r\n b.test",
        "GET / HTTP/1.1\r\nHost : b.test",
        "GET / HTTP/1.1\r\nHost: a.test@b.test",
        "GET\x0b/\x1cHTTP/1.1\r\nHost: b.test",
        "GET http://b.test/",
        "GET / HTTP/1.2\r\nHost: b.test",
        "GET http://b.test/ HTTP/1.1\r\nHost: a.test",
        "GET http://a.test@b.test/ HTTP/1.1\r\nHost: a.test",
        "GET http://a.test/ HTTP/1.1\r\nHost: b.test",
        "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test",
        "GET ftp://b.test/",
        &long_line,
        &format!("{} / HTTP/1.1\r\nHost: b.test", "A".repeat(100)),
    ] {
        for step in [1, 7, 8192] {
            let sent = sent(format!("{head}\r\n\r\n"), step);
            assert!(!sent.trim_ascii_start().contains(&b'\n'), "{step}: {head:.80?}");
        }
    }
}

#[test]
fn a_later_request_is_checked_like_the_first() {
    let chunked = "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let quoting = format!("PUT / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{BAD}\r\n", BAD.len());
    let unanswered = "GET / HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\n\r\n";
    for first in [GOOD, chunked, &quoting, unanswered] {
        assert_eq!(
            sent(format!("{first}{GOOD}{BAD}{GOOD}"), 8192),
            format!("{first}{GOOD}").as_bytes()
        );
    }
}

#[tokio::test]
async fn only_the_origins_consent_ends_the_checks() {
    let websocket = "GET / HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\n\r\n";
    let connect = "CONNECT a.test:443 HTTP/1.1\r\n\r\n";
    let pipelined = &*format!("{GOOD}{connect}");
    for (upgrade, status, rest) in [
        (websocket, "101", BAD),
        (websocket, "200", ""),
        (connect, "200", BAD),
        (pipelined, "200", ""),
    ] {
        let (input, next_reply) = (format!("{upgrade}{BAD}"), NextReply::default());
        let (mut to, mut origin) = duplex(1024);
        let send = async {
            let _refused = copy(&mut input.as_bytes(), &mut to, &only_a, &next_reply).await;
            to.shutdown().await.unwrap();
        };
        let receive = async {
            origin.read_exact(&mut vec![0; upgrade.len()]).await.unwrap();
            next_reply.offer(format!("HTTP/1.1 {status} x\r\n\r\n").as_bytes());
            let mut rest = String::new();
            origin.read_to_string(&mut rest).await.map(|_| rest).unwrap()
        };
        assert_eq!(tokio::join!(send, receive).1, rest);
    }
}

#[tokio::test(start_paused = true)]
async fn only_tls_and_http_are_held_back_and_not_for_long() {
    let hello = hello(Some("a.test"), 1000);
    for (bytes, is_held) in
        [(&b"GET key"[..], false), (&GOOD.as_bytes()[..20], true), (&hello[..20], true)]
    {
        let ((mut client, from), mut to) = (duplex(64), Vec::new());
        client.write_all(bytes).await.unwrap();
        let (mut from, next_reply) = (BufReader::new(from), NextReply::default());
        let copied = copy(&mut from, &mut to, &only_a, &next_reply);
        let ended = tokio::time::timeout(head::TIMEOUT * 2, copied).await;
        assert_eq!((ended.is_ok(), to.is_empty()), (is_held, is_held));
    }
}

#[test]
fn a_record_before_the_hello_does_not_hide_it() {
    for first in [&[0x15, 3, 1, 0, 2, 1, 90][..], &[0x16, 3, 1, 0, 0], &[0x14, 3, 3, 0, 1, 1]] {
        assert_eq!(sent([first, &hello(Some("b.test"), 1000)].concat(), 8192), b"");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_hello_passes_by_its_name_however_it_is_cut(step in 1..100usize, record in 4..100usize) {
        for name in [Some("A.test"), None] {
            let allowed = [hello(name, record), vec![0x17; 9]].concat();
            prop_assert_eq!(sent(&allowed, step), allowed);
        }
        let other = hello(Some("b.test"), record);
        prop_assert!(sent(&other, step).len() <= 5);
        prop_assert_eq!(first_host(&other), Host::parse("b.test"));
    }

    #[test]
    fn another_protocol_passes_unchanged(
        start in "(|\r\n|\\*1\r\n|GET key\r\n|EHLO b.test\r\n|SSH-2.0-x\r\n|PRI \\* HTTP/2\\.0\r\n\r\n|\x16|\x16\x03\x00\x00)",
        rest in prop::collection::vec(0x20..=0xffu8, 0..100),
        step in 1..100usize,
    ) {
        let bytes = [start.as_bytes(), &rest, b"\n", BAD.as_bytes()].concat();
        prop_assume!(!rest.trim_ascii().is_empty());
        prop_assert_eq!(sent(&bytes, step), bytes);
    }
}
