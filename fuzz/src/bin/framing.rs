//! The input is a limit, a seed for the reads, and a stream.
#![no_main]

use mecha_fuzz::{pieces, stretched};
use mecha_proto::{Frame, Framer};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [limit, seed, stream @ ..] = input else { return };
    let (limit, stream) = (usize::from(*limit).pow(2) / 8, stretched(stream, 40));
    let expected = model(limit, &stream);
    assert_eq!(frames(limit, [&stream[..]]), expected);
    assert_eq!(frames(limit, pieces(&stream, *seed)), expected);
});

/// Each line, or `None` for one that is too long.
fn frames<'a>(limit: usize, reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<Option<Vec<u8>>> {
    let (mut framer, mut found) = (Framer::new(limit), Vec::new());
    let mut keep = |frame: Frame<'_>| match frame {
        Frame::Line(line) => found.push(Some(line.into_owned())),
        Frame::TooLong => found.push(None),
        Frame::Dropped(_) => assert_eq!(found.last(), Some(&None)),
    };
    reads.into_iter().for_each(|read| framer.push(read, &mut keep));
    framer.finish(&mut keep);
    found
}

fn model(limit: usize, stream: &[u8]) -> Vec<Option<Vec<u8>>> {
    let lines = stream.split_inclusive(|&byte| byte == b'\n');
    let lines = lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    lines.map(|line| (line.len() <= limit).then(|| line.to_vec())).collect()
}
