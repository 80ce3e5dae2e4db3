//! `require_auth`: what counts as a refusal.

use std::time::Duration;

use mecha::config::{Protocol, Transport};
use mecha_harness::check::{Code, Stage};
use serde_json::{Value, json};

use crate::assert_verdict;
use crate::mock::{Mock, Request, Response, TOKEN};

const KNOCKS: [&str; 5] = ["initialize", "tools/list", "server/discover*", "tools/list*", "GET"];
const ENDPOINT: &str = "event: endpoint\ndata: /messages\n\n";

/// Answers a stranger's request of one kind with `response`, and the others with `status`.
fn weak_at(what: &'static str, response: Response, status: u16) -> Mock {
    Mock::guarded(move |request| match request.what() == what {
        true => response.clone(),
        false => Response::status(status),
    })
}

fn error(data: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32001, "message": "no", "data": data}})
}

#[tokio::test]
async fn a_4xx_or_an_error_in_a_200_is_a_refusal() {
    let refusals = [
        Response::status(400),
        Response::status(401),
        Response::status(403),
        Response::status(499),
        Response::json(200, error(json!({"tools": []}))),
        Response::json(200, json!([error(Value::Null)])),
        Response::events(200, &format!("data: {}\n\n", error(Value::Null))),
    ];
    for refusal in refusals {
        let verdict = Mock::guarded(move |_| refusal.clone()).check_auth().await;
        assert_verdict(&verdict, Code::Ok, &["refuses no credential; refuses a wrong credential"]);
    }
}

#[tokio::test]
async fn both_tries_come_first_and_nothing_of_them_gets_into_the_session() {
    let mock = Mock::guarded(|_| Response::status(401));
    let stages: Vec<_> = mock.check_auth().await.steps.iter().map(|step| step.stage).collect();
    let expected = [Stage::NoCredential, Stage::WrongCredential, Stage::Handshake, Stage::Tools];
    assert_eq!(stages, expected);

    let seen = mock.seen();
    let (tries, session) = seen.split_at(10);
    for (requests, credential) in tries.chunks(5).zip(["", "Bearer aaaaaa-aaaaa"]) {
        assert_eq!(requests.iter().map(Request::what).collect::<Vec<_>>(), KNOCKS);
        assert!(requests.iter().all(|request| request.header("authorization") == credential));
    }
    assert!(session.iter().all(|request| request.header("authorization") == TOKEN));
    assert!(session.iter().any(|request| request.header("mcp-session-id") == "of-a-200"));
    assert!(seen.iter().all(|request| request.header("mcp-session-id") != "of-a-401"));
}

#[tokio::test]
async fn a_guard_that_is_missing_from_any_one_request_is_found() {
    for what in KNOCKS {
        let mock = weak_at(what, Response::json(200, json!({"id": 1, "result": {}})), 401);
        let words = ["does not enforce authentication: with no credential", "got a result"];
        assert_verdict(&mock.check_auth().await, Code::Auth, &words);
        assert_eq!(mock.seen().last().unwrap().what(), what, "no session follows");
    }
}

#[tokio::test]
async fn a_guard_that_takes_any_token_is_found() {
    let mock = Mock::guarded(|request| match request.header("authorization") {
        "" => Response::status(401),
        _ => request.served(),
    });
    assert_verdict(
        &mock.check_auth().await,
        Code::Auth,
        &["with a wrong credential, 'initialize'"],
    );
}

#[tokio::test]
async fn a_refusal_must_not_disclose_tools() {
    let leaks = [
        Response::json(401, json!({"tools": [{"name": "read"}]})),
        Response::json(200, error(json!({"availableTools": ["read"]}))),
        Response::json(403, error(json!(json!({"tools": ["read"]}).to_string()))),
        Response::new(404, "text/plain", "{\"name\": \"read\", \"inputSchema\" : {"),
        Response::new(401, "text/plain", "{\"tools\" :\n").then("[ \"read\"]}"),
    ];
    for leak in leaks {
        let verdict = weak_at("tools/list", leak, 401).check_auth().await;
        assert_verdict(&verdict, Code::Auth, &["'tools/list' got tools"]);
    }
}

#[tokio::test]
async fn no_endpoint_may_be_announced_whatever_the_transport_or_the_status() {
    let refused_first = format!("data: {}\n\n", error(Value::Null));
    let streams = [
        Response::events(200, ENDPOINT).held(),
        Response::events(401, ENDPOINT).held(),
        Response::events(200, &refused_first).then(ENDPOINT).held(),
    ];
    for (stream, transport) in
        streams.into_iter().zip([Transport::Auto, Transport::Http, Transport::Sse])
    {
        let mut mock = weak_at("GET", stream, 401);
        mock.remote().transport = transport;
        assert_verdict(&mock.check_auth().await, Code::Auth, &["event stream got an endpoint"]);
    }
}

#[tokio::test]
async fn a_stream_is_heard_out_until_it_answers() {
    let chatter = Response::events(200, "data: {\"method\": \"notifications/message\"}\n\n");
    let slow = (0..40).fold(chatter, |stream, _| stream.then(": wait\n\n"));
    let mut mock = weak_at("GET", slow.then(ENDPOINT).held(), 401);
    mock.remote().transport = Transport::Sse;
    assert_verdict(&mock.check_auth().await, Code::Auth, &["got an endpoint"]);
}

#[tokio::test]
async fn nothing_else_passes_for_a_refusal() {
    let answers = [
        (Response::status(500), Code::Unreachable),
        (Response::status(202), Code::Unreachable),
        (Response::nothing(), Code::Unreachable),
        (Response::new(200, "text/html", "<p>Log in"), Code::Unreachable),
        (Response::json(200, json!({"error": "no"})), Code::Unreachable),
        (Response::json(502, error(Value::Null)), Code::Unreachable),
        (Response::json(200, json!({"id": 1})), Code::Auth),
        (Response::json(302, error(Value::Null)), Code::Auth),
        (Response::json(500, error(Value::Null)), Code::Auth),
        (Response::json(502, error(json!({"upstream_status": 401}))), Code::Auth),
    ];
    for (answer, code) in answers {
        let verdict = weak_at("initialize", answer, 401).check_auth().await;
        assert_verdict(&verdict, code, &[]);
        assert_eq!(verdict.steps.len(), 1);
    }
}

#[tokio::test]
async fn silence_is_no_refusal() {
    for silence in [Response::nothing().held(), Response::events(200, ": hello\n\n").held()] {
        let mut mock = weak_at("initialize", silence, 401);
        mock.definition.server.startup_timeout = Duration::from_millis(200);
        let verdict = mock.check_auth().await;
        assert_verdict(&verdict, Code::Unreachable, &[]);
        assert_eq!(verdict.steps[0].stage, Stage::NoCredential);
        mecha_harness::wait::until("the request", || !mock.seen().is_empty());
    }
}

#[tokio::test]
async fn a_gift_wins_over_a_doubt() {
    let mock = weak_at("tools/list", Response::json(200, json!({"result": {}})), 503);
    assert_verdict(&mock.check_auth().await, Code::Auth, &["got a result"]);
}

/// The requests for which a failure is not good enough, beside refusals with `status`.
async fn due(transport: Transport, protocol: Protocol, status: u16, failure: &Response) -> String {
    let mut due = Vec::new();
    for what in KNOCKS {
        let mut mock = weak_at(what, failure.clone(), status);
        (mock.remote().transport, mock.definition.server.protocol) = (transport, protocol);
        due.extend((mock.check_auth().await.steps[0].code != Code::Ok).then_some(what));
    }
    due.join(" ")
}

#[tokio::test]
async fn each_way_that_the_session_may_take_needs_a_refusal_and_no_other_does() {
    use {Protocol as P, Transport as T};
    let (posts, down) = (KNOCKS[..4].join(" "), Response::status(503));
    let page = Response::new(200, "text/html", "<h1>Welcome");
    assert_eq!(due(T::Auto, P::Auto, 401, &page).await, posts);
    assert_eq!(due(T::Auto, P::Auto, 405, &page).await, KNOCKS.join(" "));
    assert_eq!(due(T::Auto, P::Auto, 401, &down).await, KNOCKS.join(" "));
    assert_eq!(due(T::Auto, P::Auto, 404, &Response::status(501)).await, posts);
    assert_eq!(due(T::Http, P::Legacy, 405, &Response::nothing()).await, KNOCKS[..2].join(" "));
    assert_eq!(due(T::Http, P::Modern, 401, &down).await, KNOCKS[2..4].join(" "));
    assert_eq!(due(T::Sse, P::Auto, 401, &Response::status(501)).await, "GET");
}

#[tokio::test]
async fn only_the_answer_to_initialize_sends_a_session_on_to_the_stream() {
    for (refused, code) in [("initialize", Code::Unreachable), ("tools/list", Code::Ok)] {
        let mock = Mock::guarded(move |request| match request.what().as_str() {
            "GET" => Response::new(200, "text/html", "<h1>Welcome"),
            what => Response::status(if what == refused { 405 } else { 401 }),
        });
        assert_verdict(&mock.check_auth().await, code, &[]);
    }
}

#[tokio::test]
async fn a_server_that_refuses_everybody_does_not_pass() {
    for refusal in [Response::status(404), Response::json(200, error(Value::Null))] {
        let mock = Mock::start(move |_| refusal.clone());
        assert_verdict(&mock.check_auth().await, Code::Auth, &["refused authentication: it answ"]);
    }
}
