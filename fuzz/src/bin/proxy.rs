//! The input is the size of a read, and what a server writes to the proxy.
#![no_main]

use mecha_egress::fuzzing::{Handled, handle, target};
use mecha_fuzz::stretched;

const UPSTREAM: &str = "http://user:password@proxy.test";
const LONGEST_HEAD: usize = 64 << 10;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [step, request @ ..] = input else { return };
    let request = stretched(request, 260);
    let step = usize::from(*step % 32 + 1).max(request.len() / 64);
    let direct = handle(&request, request.len() + 1, None);
    assert_eq!(handle(&request, step, None), direct);

    let Some(direct) = direct else { return };
    assert_eq!(target(&direct.target).as_ref(), Some(&direct.target));
    assert!(handle(&request[..request.len().min(LONGEST_HEAD)], 4096, None).is_some());
    if direct.sent.is_none() {
        return;
    }
    check(&handle(&request, 4096, Some(UPSTREAM)).unwrap(), true);
    if check(&direct, false) {
        let more = [&request[..], b"GET http://other.test/ HTTP/1.1\r\n\r\n"].concat();
        assert_eq!(handle(&more, 4096, None), Some(direct), "a second request got through");
    }
});

/// Reads what was sent as a strict next hop would. It must find one request, for the judged host.
/// Says whether that request is whole.
fn check(handled: &Handled, to_upstream: bool) -> bool {
    let sent = handled.sent.as_deref().unwrap();
    let end = sent.windows(4).position(|four| four == b"\r\n\r\n").unwrap();
    let (head, body) = (String::from_utf8_lossy(&sent[..end]), &sent[end + 4..]);
    let lines: Vec<&str> = head.split("\r\n").collect();
    assert!(lines.iter().all(|line| !line.contains(['\r', '\n', '\0'])), "{head:?}");

    let [method, url, "HTTP/1.0" | "HTTP/1.1"] = lines[0].split(' ').collect::<Vec<_>>()[..] else {
        panic!("{head:?}")
    };
    assert!(!matches!(&*method.to_uppercase(), "CONNECT" | "TRACE"));
    let host = handled.target.strip_suffix(":80").unwrap_or(&handled.target);
    let start = if to_upstream { format!("http://{host}/") } else { "/".into() };
    assert!(url.starts_with(&start) && !url.contains(['\t', '#']), "{url:?}");

    let header = |line: &&str| {
        let (name, value) = line.split_once(": ").unwrap();
        assert!(!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic()), "{line:?}");
        (name.to_lowercase().replace('_', "-"), value.to_owned())
    };
    let headers: Vec<_> = lines[1..].iter().map(header).collect();
    let values = |start: &str| -> Vec<&str> {
        let is_it = |name: &str| name == start || (start.ends_with('-') && name.starts_with(start));
        headers.iter().filter(|(name, _)| is_it(name)).map(|(_, value)| &**value).collect()
    };
    assert_eq!((values("host"), values("connection")), (vec![host], vec!["close"]));
    assert_eq!((values("proxy-").len(), values("upgrade").len()), (usize::from(to_upstream), 0));

    let length = match (&values("content-length")[..], &values("transfer-encoding")[..]) {
        ([], []) => 0,
        ([length], []) => length.parse().unwrap(),
        ([], ["chunked"]) => return ends_with_its_last_chunk(body),
        _ => panic!("the length is unclear: {head:?}"),
    };
    assert!(body.len() as u64 <= length);
    body.len() as u64 == length
}

/// False if the body breaks off. Anything but bare chunks is a failure.
fn ends_with_its_last_chunk(mut body: &[u8]) -> bool {
    while let Some(end) = body.windows(2).position(|pair| pair == b"\r\n") {
        let size = usize::from_str_radix(str::from_utf8(&body[..end]).unwrap(), 16).unwrap();
        match body[end + 2..].get(size..) {
            None | Some([]) => return false,
            Some(rest) => body = rest.strip_prefix(b"\r\n").unwrap(),
        }
        if size == 0 {
            assert_eq!(body, b"");
            return true;
        }
    }
    assert_eq!(body, b"");
    false
}
