//! `require_auth`: what each try is sent.

use mecha::config::OAuth;
use mecha_harness::check::{Code, Contract, Stage};
use serde_json::json;

use crate::assert_verdict;
use crate::mock::{KEY, Mock, Request, Response, TOKEN};

fn refusing() -> Mock {
    let mut mock = Mock::start(|_| Response::status(401));
    mock.remote().headers_from.clear();
    mock
}

fn with_path_key(variable: &str) -> Contract {
    Contract { require_auth: true, path_key_env: Some(variable.into()), ..Default::default() }
}

/// The first request with no credential, with a wrong one, and with the real one.
fn callers(mock: &Mock) -> [Request; 3] {
    [0, 5, 10].map(|index| mock.seen()[index].clone())
}

#[track_caller]
fn assert_sent(mock: &Mock, header: &str, values: [&str; 3]) {
    assert_eq!(callers(mock).map(|request| request.header(header).to_owned()), values);
}

#[tokio::test]
async fn a_wrong_credential_has_the_form_of_the_real_one_and_none_of_its_content() {
    let forms = [
        ("x-api-key", "sk-Live_42", "aa-aaaa_aa"),
        ("x-token", "aaaa", "aaaab"),
        ("authorization", "Token x.y.z", "Token a.a.a"),
        ("authorization", "Basic bWU6cHc=", "Basic bWVjaGEtY2hlY2s6d3Jvbmc="),
        ("Cookie", "sid=1234; bare", "sid=aaaa; aaaa"),
    ];
    for (name, real, wrong) in forms {
        let mut mock = refusing();
        mock.remote().headers.insert(name.into(), real.into());
        assert_verdict(&mock.check_auth().await, Code::Auth, &["refused authentication"]);
        assert_sent(&mock, &name.to_lowercase(), ["", wrong, real]);
    }
}

#[tokio::test]
async fn the_tries_differ_from_the_session_in_the_credential_alone() {
    let mut mock = Mock::guarded(|_| Response::status(401));
    let remote = mock.remote();
    remote.headers_from.insert("X-Tenant".into(), "TENANT".into());
    remote.headers.extend([("X-Version", "2"), ("Host", "old")].map(|(a, b)| (a.into(), b.into())));
    let host_header = Some("mcp.example".into());
    let contract = Contract { require_auth: true, host_header, ..Default::default() };
    assert_verdict(&mock.check(&contract).await, Code::Ok, &[]);
    assert_sent(&mock, "x-tenant", ["tenant-7"; 3]);
    assert_sent(&mock, "x-version", ["2"; 3]);
    assert_sent(&mock, "host", ["mcp.example"; 3]);
}

#[tokio::test]
async fn where_no_name_tells_the_credential_is_what_comes_from_the_host() {
    let mut mock = refusing();
    mock.definition.server.env_expanded.push("KEY".into());
    let remote = mock.remote();
    remote.headers_from.extend(["X-Who", "Host"].map(|name| (name.into(), "TENANT".into())));
    remote.headers.extend([("X-Pass", KEY), ("X-Version", "2")].map(|(a, b)| (a.into(), b.into())));
    assert_verdict(&mock.check_auth().await, Code::Auth, &[]);
    assert_sent(&mock, "x-who", ["", "aaaaaa-a", "tenant-7"]);
    assert_sent(&mock, "x-pass", ["", "aaa-aa-aaa-aaaa", KEY]);
    assert_sent(&mock, "x-version", ["2"; 3]);
    assert_sent(&mock, "host", ["tenant-7"; 3]);
}

#[tokio::test]
async fn a_password_in_the_url_is_a_credential() {
    let mut mock = refusing();
    mock.remote().url = mock.origin.replace("//", "//me:pw@") + "/mcp?v=1";
    mock.remote().headers_from.insert("X-Tenant".into(), "TENANT".into());
    assert_verdict(&mock.check_auth().await, Code::Auth, &[]);
    assert_sent(&mock, "authorization", ["", "Basic bWVjaGEtY2hlY2s6d3Jvbmc=", "Basic bWU6cHc="]);
    assert_sent(&mock, "x-tenant", ["tenant-7"; 3]);
    assert_eq!(callers(&mock).map(|request| request.path), ["/mcp?v=1"; 3]);
}

#[tokio::test]
async fn a_login_has_a_wrong_token_in_its_place() {
    let mut mock = refusing();
    mock.remote().oauth = Some(OAuth::default());
    mock.remote().headers_from.insert("X-Tenant".into(), "TENANT".into());
    assert_eq!(mock.check_auth().await.steps.last().unwrap().stage, Stage::Handshake);
    assert_sent(&mock, "authorization", ["", "Bearer mecha-check-wrong-credential", ""]);
    assert_sent(&mock, "x-tenant", ["tenant-7"; 3]);

    mock.remote().url += "/{key}";
    assert_verdict(&mock.check(&with_path_key("KEY")).await, Code::Usage, &["stored login"]);
}

#[tokio::test]
async fn with_no_credential_to_give_it_never_passes() {
    // It would let the session in, whatever that sent. Only the probes have the id 1.
    let mut mock = Mock::start(|request| match request.body["id"].as_u64() > Some(1) {
        true => request.served(),
        false => Response::status(401),
    });
    assert_verdict(&mock.check_auth().await, Code::Ok, &[]);
    mock.remote().headers_from.clear();
    assert_verdict(&mock.check_auth().await, Code::Auth, &["has no credential"]);
}

#[tokio::test]
async fn with_a_path_key_it_is_the_key_that_is_left_out_and_made_wrong() {
    let paths = [
        ("/{key}/mcp", ["/mcp", "/aaa-aa-aaa-aaaa/mcp", "/k3y-in-the-path/mcp"]),
        ("/m/k3y-in-the-path?v=1", ["/m?v=1", "/m/aaa-aa-aaa-aaaa?v=1", "/m/k3y-in-the-path?v=1"]),
        ("/k:{key}", ["/k:", "/k:aaa-aa-aaa-aaaa", "/k:k3y-in-the-path"]),
    ];
    for (path, sent) in paths {
        let mut mock = Mock::start(|request| match request.path.contains(KEY) {
            true => request.served(),
            false => Response::status(404),
        });
        mock.remote().url = format!("{}{path}", mock.origin);
        assert_verdict(&mock.check(&with_path_key("KEY")).await, Code::Ok, &[]);
        assert_eq!(callers(&mock).map(|request| request.path), sent);
        assert_sent(&mock, "authorization", ["", TOKEN, TOKEN]);
    }
}

#[tokio::test]
async fn a_guard_on_the_header_does_not_vouch_for_the_path_key() {
    let mut mock = Mock::guarded(|_| Response::status(401));
    mock.remote().url += "/{key}";
    assert_verdict(&mock.check(&with_path_key("KEY")).await, Code::Auth, &["a wrong credential"]);
}

#[tokio::test]
async fn a_path_key_that_is_unset_or_not_in_the_url_is_a_mistake() {
    let mut mock = refusing();
    mock.remote().url += &format!("#{KEY}");
    assert_verdict(&mock.check(&with_path_key("KEY")).await, Code::Usage, &["holds neither"]);
    let verdict = mock.check(&with_path_key(KEY)).await;
    assert_verdict(&verdict, Code::Usage, &["unset or empty"]);
    assert!(!format!("{verdict:?}").contains(KEY) && mock.seen().is_empty());
}

#[tokio::test]
async fn a_refused_path_key_is_not_repeated() {
    let mut mock =
        Mock::start(|_| Response::json(404, json!(format!("neither {KEY} nor {TOKEN} is known"))));
    mock.remote().url += "/key-{key}";
    let verdict = mock.check(&Contract { require_auth: false, ..with_path_key("KEY") }).await;
    assert_verdict(&verdict, Code::Auth, &["neither [REDACTED] nor"]);
    assert!(!format!("{verdict:?}").contains("s3cret"));
}
