//! The input is a DNS query from a server that is allowed nothing.
#![no_main]

libfuzzer_sys::fuzz_target!(|query: &[u8]| {
    let query = &query[..query.len().min(512)];
    let Some(reply) = mecha_egress::fuzzing::dns_reply(query) else {
        assert!(query.len() < 12, "a query with a whole header got no reply");
        return;
    };
    assert!(reply.len() <= 512 && reply[..2] == query[..2] && reply[2] & 0x80 != 0);
    match reply[6..8] {
        [0, 0] => {}
        [0, 1] => assert!(reply.ends_with(&[198, 18, 0, 1]), "an answer that is no placeholder"),
        _ => panic!("several answers"),
    }
});
