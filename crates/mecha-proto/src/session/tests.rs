//! The session's rules, in virtual time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const TEN: Duration = Duration::from_secs(10);
const CEILING: Duration = Duration::from_secs(35);

/// A session and a clock that counts seconds.
struct Rig {
    session: Session,
    start: Instant,
    now: Instant,
}

impl Rig {
    fn new(limits: Limits) -> Self {
        let start = Instant::now();
        Self { session: Session::new(&limits), start, now: start }
    }

    fn open(&mut self, request: Request, timeouts: Timeouts) -> RequestId {
        let id = RequestId::fresh();
        self.session.request(self.now, id, request, timeouts);
        id
    }

    fn call(&mut self) -> RequestId {
        let request = Request::call_tool("t", &json::raw("{}"), None).unwrap();
        self.open(request, Timeouts { silence: TEN, ceiling: CEILING })
    }

    fn sent_call(&mut self) -> RequestId {
        let id = self.call();
        assert_eq!(self.sent().pop().unwrap()["id"], json!(id));
        id
    }

    fn at(&mut self, second: u64) {
        self.now = self.start + Duration::from_secs(second);
        self.session.expire(self.now);
    }

    fn receive(&mut self, message: Value) {
        self.session.receive(self.now, message.to_string().as_bytes()).unwrap();
    }

    fn sent(&mut self) -> Vec<Value> {
        let lines = std::iter::from_fn(|| self.session.poll_transmit());
        lines.map(|line| serde_json::from_str(&line).unwrap()).collect()
    }

    fn done(&mut self) -> Vec<(RequestId, Result<String, Fault>)> {
        let events = std::iter::from_fn(|| self.session.poll_event());
        let done = events.filter_map(|event| match event {
            Event::Done(id, outcome) => Some((id, outcome.map(|raw| raw.get().to_owned()))),
            _ => None,
        });
        done.collect()
    }
}

fn rig() -> Rig {
    Rig::new(Limits::default())
}

fn reply(id: RequestId) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": {}})
}

fn progress(id: RequestId) -> Value {
    let params = json!({"progressToken": id, "progress": 1});
    json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
}

fn ok(id: RequestId) -> (RequestId, Result<String, Fault>) {
    (id, Ok("{}".into()))
}

#[test]
fn a_long_reply_arrives_whole_and_one_flaw_in_its_bulk_is_seen() {
    let mut rig = rig();
    let (id, bulk) = (rig.sent_call(), r#"a \"line\" é\n"#.repeat(20_000));
    let result = format!(r#"{{"a":"{bulk}","b":"{bulk}!{bulk}"}}"#);
    let line = format!(r#"{{"before":"{bulk}","result":{result},"id":{id}}}"#);
    for flaw in ["\t", r"\x", "\""] {
        assert!(rig.session.receive(rig.now, line.replace('!', flaw)).is_err(), "{flaw}");
    }
    rig.session.receive(rig.now, line).unwrap();
    let Some(Event::Done(_, Ok(got))) = rig.session.poll_event() else { panic!("no result") };
    assert!(got.get() == result && got.abridged().len() < 4_096);
}

#[test]
fn silence_fails_a_call_on_time_and_cancels_it() {
    let mut rig = rig();
    let id = rig.sent_call();
    assert_eq!(rig.session.next_deadline(), Some(rig.start + TEN));
    rig.at(9);
    assert_eq!(rig.done(), []);
    rig.at(10);
    assert_eq!(rig.done(), [(id, Err(Fault::Timeout(TEN)))]);
    let cancellation = rig.sent().remove(0);
    assert_eq!(cancellation["method"], "notifications/cancelled");
    assert_eq!(cancellation["params"]["requestId"], json!(id));
    rig.receive(reply(id));
    assert_eq!(rig.done(), [], "a late reply is ignored");
}

#[test]
fn progress_restarts_its_own_calls_timeout_only() {
    let mut rig = rig();
    let (busy, silent) = (rig.sent_call(), rig.sent_call());
    rig.at(9);
    rig.receive(progress(busy));
    rig.at(18);
    assert_eq!(rig.done(), [(silent, Err(Fault::Timeout(TEN)))]);
    rig.at(19);
    assert_eq!(rig.done(), [(busy, Err(Fault::Timeout(TEN)))]);
}

#[test]
fn progress_cannot_keep_a_call_past_the_ceiling() {
    let mut rig = rig();
    let id = rig.sent_call();
    for second in 1..35 {
        rig.at(second);
        rig.receive(progress(id));
    }
    assert_eq!(rig.done(), []);
    rig.at(35);
    assert_eq!(rig.done(), [(id, Err(Fault::Ceiling(CEILING)))]);
}

#[test]
fn extreme_timeouts_neither_overflow_nor_end_a_call_early() {
    let mut rig = rig();
    rig.open(Request::ping(), Timeouts::fixed(Duration::MAX));
    let id = rig.open(Request::ping(), Timeouts { silence: TEN, ceiling: Duration::ZERO });
    rig.sent();
    rig.receive(progress(id));
    rig.at(9);
    assert_eq!(rig.done(), []);
    rig.at(1_000_000);
    assert_eq!(rig.done(), [(id, Err(Fault::Timeout(TEN)))]);
}

#[test]
fn initialize_is_never_cancelled() {
    let mut rig = rig();
    let id = rig.open(Request::initialize(Object::default()), Timeouts::fixed(TEN));
    assert_eq!(rig.sent()[0]["params"]["protocolVersion"], "2025-11-25");
    rig.at(10);
    assert_eq!(rig.done(), [(id, Err(Fault::Timeout(TEN)))]);
    assert!(rig.sent().is_empty());
}

#[test]
fn a_request_that_ends_before_it_is_written_is_never_sent() {
    let mut rig = rig();
    let (timed_out, cancelled) = (rig.call(), rig.call());
    rig.session.cancel(rig.now, cancelled);
    rig.receive(reply(timed_out));
    rig.at(10);
    assert_eq!(rig.done(), [(timed_out, Err(Fault::Timeout(TEN)))]);
    assert!(rig.sent().is_empty());
}

#[test]
fn requests_past_the_limit_wait_in_order_and_then_get_their_whole_time() {
    let mut rig = rig();
    let ids: Vec<_> = (0..1_026).map(|_| rig.call()).collect();
    assert_eq!(rig.sent().len(), 1_024);
    rig.at(9);
    rig.receive(reply(ids[7]));
    assert_eq!(rig.sent().iter().map(|m| &m["id"]).collect::<Vec<_>>(), [&json!(ids[1_024])]);
    rig.at(18);
    assert_eq!(rig.done().len(), 1_024);
    rig.at(19);
    assert_eq!(rig.done(), [(ids[1_024], Err(Fault::Timeout(TEN)))]);
}

#[test]
fn a_batch_is_taken_apart_and_its_requests_are_answered_in_one() {
    let mut rig = rig();
    let id = rig.sent_call();
    rig.receive(json!([{"id": 1, "method": "ping"}, reply(id), {"id": "x", "method": "other"}]));
    assert_eq!(rig.done(), [ok(id)]);
    let answers = rig.sent().remove(0);
    assert_eq!(answers[0], json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    assert_eq!((&answers[1]["id"], &answers[1]["error"]["code"]), (&json!("x"), &json!(-32601)));
}

#[test]
fn a_reply_needs_a_result_object_or_an_error_with_a_code() {
    let mut rig = rig();
    for rest in ["", r#","result":null"#, r#","result":[]"#, r#","error":"no""#] {
        let id = rig.sent_call();
        rig.session.receive(rig.now, format!(r#"{{"id":{id}{rest}}}"#).as_bytes()).unwrap();
        let outcome = rig.done().remove(0).1;
        assert!(
            matches!(outcome, Err(Fault::Malformed(why)) if why.contains("no 'result' object"))
        );
    }
    let id = rig.sent_call();
    rig.receive(json!({"id": id, "result": {}, "error": {"code": 7, "message": "m"}}));
    assert!(
        matches!(&rig.done()[..], [(done, Err(Fault::Rejected { code: 7, message, .. }))] if *done == id && message == "m")
    );
}

#[test]
fn an_over_long_line_fails_what_was_sent_and_spares_the_rest() {
    let mut rig = Rig::new(Limits { message_bytes: 500, ..Limits::default() });
    let (sent, unsent) = (rig.sent_call(), rig.call());
    rig.session.receive_too_long(rig.now);
    assert_eq!(rig.done(), [(sent, Err(Limit::MessageBytes(500).into()))]);
    rig.sent();
    rig.receive(reply(unsent));
    assert_eq!(rig.done(), [ok(unsent)]);
}

#[test]
fn what_an_official_sdk_reads_is_read() {
    let mut rig = rig();
    for (result, read) in [
        (&b"{\"a\":\"caf\xe9\"}"[..], "{\"a\":\"caf\u{fffd}\"}"),
        (br#"{"NaN":[NaN,-Infinity,"\"NaN",Infinity]}"#, r#"{"NaN":[null,null,"\"NaN",null]}"#),
    ] {
        let id = rig.sent_call();
        let head = format!(r#"{{"id":"{id}","error":null,"result":"#);
        let line = [head.as_bytes(), result, b"}"].concat();
        rig.session.receive(rig.now, line).unwrap();
        assert_eq!(rig.done(), [(id, Ok(read.into()))]);
    }
    for code in [json!("-32601"), json!(-32601.0)] {
        let id = rig.sent_call();
        rig.receive(json!({"id": id, "error": {"code": code}}));
        assert!(matches!(rig.done()[..], [(_, Err(Fault::Rejected { code: -32601, .. }))]));
    }
}

impl Rig {
    /// Takes lines that are no messages, with `#` for the id, and lets a second pass.
    fn garble(&mut self, id: RequestId, lines: &str) -> Vec<(RequestId, Result<String, Fault>)> {
        for line in lines.replace('#', &id.to_string()).lines() {
            assert!(self.session.receive(self.now, line).is_err(), "{line}");
        }
        self.at((self.now - self.start).as_secs() + 1);
        self.done()
    }
}

#[test]
fn a_reply_that_cannot_be_parsed_fails_its_own_call_long_before_the_timeout() {
    for lines in [
        r#"{"id":#,"result":{"text":"cut sh"#,
        r#"{"result":{"text":"C:\users"},"id":#}"#,
        r#"{"id":#,"error":{code:1}}"#,
        r#"loading...{"id":#,"result":{}}"#,
        r#"{"id":#,"result":{}}{"id":1,"result":{}}{"id":#,"result":{}}"#,
        "{\"result\":{\"text\":\"a raw\nline break\"},\"id\":#}",
        "{\n  \"id\": #,\n  \"result\": {\n  }\n}",
    ] {
        let mut rig = rig();
        let (id, _other) = (rig.sent_call(), rig.sent_call());
        let done = rig.garble(id, lines);
        assert!(matches!(done[..], [(it, Err(Fault::Unparsable(_)))] if it == id), "{lines}");
    }
}

#[test]
fn a_server_may_log_a_request_or_its_reply_among_its_messages() {
    let mut rig = rig();
    let id = rig.sent_call();
    let logged = "working on #\ngot {\"id\":#,\"method\":\"m\",\"params\":{\"result\":1}}";
    assert_eq!(rig.garble(id, logged), []);
    assert!(rig.session.receive(rig.now, format!("sending {}", reply(id))).is_err());
    rig.receive(reply(id));
    assert_eq!(rig.done(), [ok(id)]);
}

#[test]
fn an_error_without_an_id_fails_a_call_only_if_it_can_mean_nothing_else() {
    let refusal = r#"{"id":null,"error":{"code":-32600,"message":"too large"}}"#;
    let mut rig = rig();
    rig.session.initialized();
    let first = rig.sent_call();
    assert_eq!(rig.garble(first, refusal), [], "it may answer the notification");
    let second = rig.sent_call();
    rig.receive(reply(first));
    let third = rig.sent_call();
    assert_eq!(rig.garble(second, refusal), [ok(first)], "it may answer either call");
    rig.receive(reply(third));
    assert_eq!(rig.garble(second, &refusal.replace("32600", "32000")), [ok(third)]);
    let done = rig.garble(second, refusal);
    assert!(matches!(done[..], [(id, Err(Fault::Rejected { code: -32600, .. }))] if id == second));
}

#[test]
fn answers_to_a_server_that_reads_nothing_are_bounded() {
    let mut rig = rig();
    let ping = json!({"id": "x".repeat(1 << 20), "method": "ping"}).to_string();
    (0..8).for_each(|_| rig.session.receive(rig.now, ping.as_bytes()).unwrap());
    assert_eq!(rig.sent().len(), 4);
    rig.session.receive(rig.now, ping.as_bytes()).unwrap();
    assert_eq!(rig.sent().len(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_request_ends_once_and_leaves_nothing_behind(
        steps in prop::collection::vec((0..7u8, any::<prop::sample::Index>()), 0..80),
    ) {
        let mut rig = Rig::new(Limits { in_flight: 3, ..Limits::default() });
        let (mut ids, mut ended, mut second) = (vec![rig.call()], Vec::new(), 0);
        for (step, index) in steps {
            let id = *index.get(&ids);
            match step {
                0 => ids.push(rig.call()),
                1 => drop(rig.session.poll_transmit()),
                2 => rig.receive(reply(id)),
                3 => rig.receive(progress(id)),
                4 => rig.session.receive_too_long(rig.now),
                5 if !ended.contains(&id) => {
                    rig.session.cancel(rig.now, id);
                    ended.push(id);
                }
                _ => {
                    second += 4;
                    rig.at(second);
                }
            }
            ended.extend(rig.done().into_iter().map(|(id, _)| id));
            prop_assert!(rig.session.deadlines.len() <= 3);
        }
        while let Some(deadline) = rig.session.next_deadline() {
            rig.session.expire(deadline);
        }
        ended.extend(rig.done().into_iter().map(|(id, _)| id));
        ids.sort();
        ended.sort();
        prop_assert_eq!(ended, ids);
        prop_assert!(rig.session.open.is_empty() && rig.session.waiting.is_empty());
    }
}
