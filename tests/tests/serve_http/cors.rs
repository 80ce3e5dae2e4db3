//! What a browser is told for a page at another origin.

use crate::client::hello;
use crate::gateway::Gateway;

const PAGE: &str = "https://app.test";

#[test]
fn a_preflight_is_answered_without_a_token_for_a_named_origin_alone() {
    let gateway = Gateway::start(&format!("--allow-origin {PAGE}"));
    let wanted = "authorization, mcp-session-id, mcp-param-region";
    let plain = gateway.request("OPTIONS /mcp").without("authorization").with("origin", PAGE);
    let preflight = plain.clone().with("access-control-request-method", "DELETE");
    let answer = preflight.clone().with("access-control-request-headers", wanted).send();
    assert_eq!((answer.status, answer.header("access-control-allow-origin")), (204, Some(PAGE)));
    assert_eq!(answer.header("access-control-allow-headers"), Some(wanted));
    assert_eq!(answer.header("access-control-allow-methods"), Some("GET, POST, DELETE"));
    assert_eq!(answer.header("access-control-allow-credentials"), None);

    for (name, value) in [("origin", "https://other.test"), ("origin", "null"), ("host", "a.test")]
    {
        let answer = preflight.clone().with(name, value).send();
        assert_eq!((answer.status, answer.header("access-control-allow-origin")), (403, None));
    }
    assert_eq!(plain.send().status, 401);
    assert_eq!(preflight.to("GET /status").send().status, 401);
}

#[test]
fn the_page_can_read_a_reply_its_session_and_a_refusal() {
    let gateway = Gateway::start(&format!("--allow-origin {PAGE}"));
    let post = gateway.request("POST /mcp").body(hello("2025-11-25"));
    assert_eq!(post.send().header("access-control-allow-origin"), None);
    let post = post.with("origin", PAGE);
    for (request, status) in [(post.clone(), 200), (post.without("authorization"), 401)] {
        let answer = request.send();
        assert_eq!((answer.status, answer.header("vary")), (status, Some("Origin")));
        assert_eq!(answer.header("access-control-allow-origin"), Some(PAGE));
        let exposed = answer.header("access-control-expose-headers");
        assert_eq!(exposed, Some("Mcp-Session-Id, WWW-Authenticate"));
    }
}
