//! Which failures of a remote server are final, and which are worth another try.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use mecha_harness::check::{self, Code, Contract, ReadCall, Setting, Verdict};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::assert_verdict;
use crate::mock::{Mock, Request, Response, setting};

type Rule = fn(&Request) -> Response;

fn relayed(request: &Request, upstream_status: Value) -> Response {
    Response::json(502, request.error(json!({"upstream_status": upstream_status})))
}

/// The codes when `rule` answers the handshake, the listing and the read call.
async fn codes(rule: Rule) -> [u8; 3] {
    let contract = Contract { read: Some(ReadCall::new("read", json!({}))), ..Default::default() };
    let mut codes = [0; 3];
    for (code, at) in codes.iter_mut().zip(["initialize", "tools/list", "tools/call"]) {
        let mock = Mock::start(move |request| match request.what() == at {
            true => rule(request),
            false => request.served(),
        });
        let verdict = mock.check(&contract).await;
        assert!(mock.seen().iter().any(|request| request.what() == at), "{verdict}");
        *code = verdict.code().number();
    }
    codes
}

#[tokio::test]
async fn a_rate_limit_and_what_is_neither_a_4xx_nor_json_rpc_are_unreachable() {
    assert_eq!(codes(Request::served).await, [0; 3]);
    let rules: [Rule; 10] = [
        |_| Response::nothing(),
        |_| Response::status(503),
        |_| Response::status(429),
        |request| Response::json(429, request.error(Value::Null)),
        |request| relayed(request, json!(429)),
        |_| Response::new(200, "text/html", "<h1>Starting"),
        |_| Response::json(500, json!({"error": {"message": "oops"}})),
        |request| Response::json(502, request.error(Value::Null)),
        |request| relayed(request, json!(0)),
        |request| relayed(request, json!(500)),
    ];
    for (index, rule) in rules.into_iter().enumerate() {
        assert_eq!(codes(rule).await, [75; 3], "rule {index}");
    }
}

#[tokio::test]
async fn a_refusal_is_final_also_when_a_gateway_relays_it() {
    assert_eq!(codes(|_| Response::status(401)).await, [17; 3]);
    assert_eq!(codes(|request| relayed(request, json!(403))).await, [17; 3]);
    assert_eq!(codes(|_| Response::status(422)).await, [8, 10, 18]);
    assert_eq!(codes(|request| relayed(request, json!(404))).await, [8, 12, 18]);
    assert_eq!(codes(|it| Response::json(200, it.error(Value::Null))).await, [8, 12, 18]);
    assert_eq!(codes(|it| Response::json(500, it.error(Value::Null))).await, [8, 12, 18]);
}

#[tokio::test]
async fn it_answered_is_not_enough() {
    assert_eq!(codes(|it| Response::json(200, json!({"id": it.body["id"]}))).await, [12, 12, 18]);
    let to_another_id = |_: &Request| Response::json(200, json!({"id": 1, "result": {}}));
    assert_eq!(codes(to_another_id).await[..2], [9, 10]);
}

/// Answers the first `failures` requests with `status`.
async fn waited(failures: usize, status: u16, wait: Duration) -> (Verdict, usize) {
    let count = AtomicUsize::new(0);
    let mock = Mock::start(move |request| match count.fetch_add(1, Ordering::Relaxed) < failures {
        true => Response::status(status),
        false => request.served(),
    });
    let (contract, setting) = (Contract::default(), Setting { wait, ..setting() });
    let checking = check::server(&mock.definition, &contract, &setting);
    let verdict = timeout(Duration::from_secs(20), checking).await.unwrap();
    (verdict, mock.seen().iter().filter(|request| request.what() == "server/discover*").count())
}

#[tokio::test]
async fn waiting_retries_what_is_unreachable_and_nothing_else() {
    let long = Duration::from_secs(600);
    for (failures, status, wait, code, attempts) in [
        (1, 503, Duration::ZERO, Code::Unreachable, 1),
        (1, 503, long, Code::Ok, 2),
        (1, 401, long, Code::Auth, 1),
    ] {
        let (verdict, made) = waited(failures, status, wait).await;
        assert_eq!((verdict.code(), made), (code, attempts));
    }
    let (verdict, _) = waited(usize::MAX, 503, Duration::from_millis(50)).await;
    assert_verdict(&verdict, Code::Unreachable, &["UNREACHABLE: server \"127.0.0.1\" is unreach"]);
}

#[test]
fn of_several_codes_the_first_final_one_wins() {
    use Code::*;
    assert_eq!(Code::of_all([Ok, Unreachable, Auth, Usage, Ok]), Auth);
    assert_eq!(Code::of_all([Ok, Unreachable]), Unreachable);
    assert_eq!(Code::of_all([Ok, Ok]), Ok);
}
