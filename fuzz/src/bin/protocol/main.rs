//! The input is a script. A line that starts with a small letter is a step of the client, and any
//! other comes from the server. In those, `#0` to `#9` stand for the ids of the first requests.
#![no_main]

mod conversation;
mod results;

use conversation::Conversation;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut conversation = Conversation::new();
    for line in input.split(|&byte| byte == b'\n').take(64) {
        match line {
            [step @ b'a'..=b'z', rest @ ..] => conversation.act(*step, rest),
            _ => conversation.hear(line),
        }
    }
    conversation.end();
});
