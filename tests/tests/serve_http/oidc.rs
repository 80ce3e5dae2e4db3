//! People of OIDC, against the issuer in issuer.py. `staff` may use everything, `readers` one tool.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Stdio};
use std::sync::Arc;

use mecha_tests::{Scene, peers, ran};
use serde_json::{Value, json};

use crate::client::rpc;
use crate::gateway::{Gateway, eventually};
use crate::permissions::{call, is_running, server, team_scene, token};
use crate::wire::Request;

const REVISION: &str = "2025-11-25";
const METADATA: &str = "/.well-known/oauth-protected-resource";

struct Issuer {
    child: Child,
    address: SocketAddr,
    url: String,
    /// Its config has the issuer, the server `a`, the remote `far`, and the credential `robot`.
    scene: Arc<Scene>,
}

impl Issuer {
    fn start(args: &[&str]) -> Option<Self> {
        let scene = team_scene(&server("a"), &[("robot", "servers = ['*']")]);
        scene.write("issuer.py", include_str!("issuer.py"));
        let mut command = scene.command(peers::venv()?.join("bin/python"));
        let mut child = command.arg("issuer.py").args(args).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (address, url) = line.split_once(' ').unwrap();
        let config = std::fs::read_to_string(scene.workspace.join("servers.toml")).unwrap();
        let config = format!(
            "{config}[servers.far]\nurl = 'http://{address}/mcp'\nprotocol = 'legacy'\n\
             [oidc]\nissuer = '{url}'\naudience = 'mecha'\nscopes = ['openid', 'groups']\n\
             groups.staff.servers = ['*']\ngroups.readers.tools = ['a__read']\n\
             groups.travellers.servers = ['far']\n"
        );
        scene.write("servers.toml", config);
        Some(Self { child, address: address.parse().unwrap(), url: url.into(), scene })
    }

    fn gateway(&self, flags: &str) -> Gateway {
        Gateway::in_scene(&self.scene, flags)
    }

    fn post(&self, path: &str, body: Value) -> crate::wire::Response {
        Request::new(self.address, &format!("POST {path}")).body(body).send()
    }

    /// A token that differs from a good one as `changes` say.
    fn mint(&self, changes: Value) -> String {
        self.post("/mint", changes).json().as_str().unwrap().to_owned()
    }

    fn seen(&self) -> String {
        self.post("/seen", json!({})).text()
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn a_token_needs_the_issuers_signature_and_the_right_claims() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let gateway = issuer.gateway("");
    let send = |token: &str| gateway.request("GET /status").with_token(token).send();
    for good in [
        json!({}),
        json!({"key": "rsa"}),
        json!({"key": "ed", "kid": ""}),
        json!({"aud": ["other", "mecha"], "groups": "readers"}),
    ] {
        assert_eq!(send(&issuer.mint(good.clone())).status, 200, "{good}");
    }
    for (wrong, words) in [
        (json!({"lasts": -1}), "expired"),
        (json!({"exp": null}), "no expiry"),
        (json!({"nbf": 1_u64 << 40}), "not valid yet"),
        (json!({"iss": format!("{}/", issuer.url)}), "another issuer"),
        (json!({"iss": null}), "no issuer"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": null}), "no audience"),
        (json!({"sub": null}), "no `sub`"),
        (json!({"sub": "x".repeat(256)}), "no `sub`"),
        (json!({"key": "next", "kid": "ec"}), "signature is wrong"),
        (json!({"key": "rsa", "alg": "PS256"}), "signature is wrong"),
        (json!({"key": "shared", "kid": "rsa"}), "signature is wrong"),
        (json!({"key": "shared"}), "does not list"),
        (json!({"alg": "none"}), "is wrong"),
    ] {
        let mut response = send(&issuer.mint(wrong));
        assert!(response.header("www-authenticate").unwrap().contains("invalid_token"), "{words}");
        response.refuses(401, words);
    }
    send(&issuer.mint(json!({"groups": ["others"]}))).refuses(403, "no group");

    gateway.edit("[oidc]\n", "[oidc]\ngroups_claim = 'realm.roles'\n");
    let nested = issuer.mint(json!({"groups": null, "realm": {"roles": ["staff"]}}));
    eventually(|| (send(&nested).status == 200).then_some(()));
}

#[test]
fn a_refreshed_token_is_the_same_person_with_the_groups_that_it_has_now() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let gateway = issuer.gateway("--events events.jsonl");
    let session = gateway.session_of(&issuer.mint(json!({})), REVISION);
    let (read, hidden) = (call("a__read", json!({})), call("a__hidden", json!({})));
    let pid = session.post(&hidden).send().said();
    assert_eq!(session.tools().len(), 3);
    let mut stream = session.listen();

    let narrow = issuer.mint(json!({"groups": ["readers", "travellers"]}));
    for request in [session.post(&hidden), gateway.stateless(hidden.clone())] {
        request.with_token(&narrow).send().refuses(200, "there is no tool");
    }
    assert_eq!(stream.message().unwrap()["method"], "notifications/tools/list_changed");
    assert_eq!(session.post(&read).with_token(&narrow).send().said(), pid);
    assert_eq!(session.post(call("far__read", json!({}))).with_token(&narrow).send().said(), "far");
    assert_eq!(gateway.stateless(hidden).with_token(&issuer.mint(json!({}))).send().said(), pid);

    // Neither another person, nor one whose `sub` is a credential's name.
    let robot = gateway.stateless(read.clone()).with_token(&token("robot")).send().said();
    for sub in ["robot", "../ada\n"] {
        let other = issuer.mint(json!({"sub": sub}));
        assert_eq!(session.post(&read).with_token(&other).send().status, 404);
        let own = gateway.stateless(read.clone()).with_token(&other).send().said();
        assert!(own != pid && own != robot);
    }
    let events = std::fs::read_to_string(issuer.scene.workspace.join("events.jsonl")).unwrap();
    for caller in ["oidc:ada", "robot", "oidc:robot", r"oidc:../ada\\n"] {
        assert!(events.contains(&format!(r#""caller":"{caller}","event":"call""#)), "{events}");
    }
}

#[test]
fn a_stateless_request_keeps_the_permissions_of_its_own_token() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let gateway = issuer.gateway("");
    let (wide, narrow) = (issuer.mint(json!({})), issuer.mint(json!({"groups": ["readers"]})));
    let filter = json!({"notifications": {"resourceSubscriptions": ["a://hidden"]}});
    let mut stream =
        gateway.stateless(rpc("subscriptions/listen", filter)).with_token(&wide).send();
    assert!(stream.message().unwrap().to_string().contains("a://hidden"));
    let send = |request| gateway.stateless(request).with_token(&narrow).send();
    send(call("a__hidden", json!({}))).refuses(200, "there is no tool");
    send(call("a__read", json!({"announce": "x"}))).said();
    assert_eq!(stream.message().unwrap()["method"], "notifications/resources/updated");
}

#[test]
fn a_cancelled_call_does_not_bring_back_the_permissions_of_its_token() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let gateway = issuer.gateway("");
    let session = gateway.session_of(&issuer.mint(json!({})), REVISION);
    session.post(rpc("prompts/list", json!({}))).send().reply();
    let pending = session.post(call("a__read", json!({"until": "go"}))).begin();
    gateway.receives("a", "tools/call", 1);
    let narrow = issuer.mint(json!({"groups": ["readers"]}));
    let send = |request: Request| request.with_token(&narrow).send();
    let mut stream = send(session.post("").to("GET /mcp"));
    assert_eq!(stream.message().unwrap()["method"], "notifications/prompts/list_changed");
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(send(session.post(cancel)).status, 202);
    assert_eq!(pending.response().message(), None);
    send(session.post("").to("DELETE /mcp"));
    assert_eq!(stream.message(), None);
    gateway.release("go");
}

#[test]
fn streams_end_with_their_token_and_the_session_stays() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let gateway = issuer.gateway("");
    let session = gateway.session_of(&issuer.mint(json!({})), REVISION);
    let listen = rpc("subscriptions/listen", json!({"notifications": {}}));
    for request in [session.post("").to("GET /mcp"), gateway.stateless(listen)] {
        // On a busy machine, a token may have expired before it arrives.
        let (mut stream, brief) = eventually(|| {
            let brief = issuer.mint(json!({"lasts": 0.7}));
            Some((request.clone().with_token(&brief).send(), brief)).filter(|it| it.0.status == 200)
        });
        while stream.message().is_some() {}
        assert_eq!(gateway.status_for(&brief), 401);
    }
    assert_eq!(session.ping().status, 200);
}

#[test]
fn a_new_key_counts_at_once_a_removed_one_stops_and_strangers_cause_few_fetches() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let (gateway, old) = (issuer.gateway(""), issuer.mint(json!({})));
    eventually(|| issuer.seen().contains("/keys").then_some(()));
    assert_eq!(gateway.status_for(&old), 200);
    issuer.post("/set", json!({"listed": ["ec", "next"]}));
    let new = issuer.mint(json!({"key": "next"}));
    assert_eq!(gateway.status_for(&new), 200);

    let made_up = Vec::from_iter((0..15).map(|it| issuer.mint(json!({"kid": it.to_string()}))));
    let fetches = || issuer.seen().matches("/keys").count();
    let before = fetches();
    assert!(made_up.iter().all(|token| gateway.status_for(token) == 401));
    assert!(fetches() - before < 5);

    issuer.post("/set", json!({"listed": ["next"]}));
    eventually(|| (gateway.status_for(&old) != 200).then_some(()));
    assert_eq!(gateway.status_for(&new), 200);
}

#[test]
fn an_issuer_that_cannot_be_used_is_named_and_blocks_no_static_token() {
    let Some(issuer) = Issuer::start(&["tls"]) else { return };
    let (good, roots) = (issuer.mint(json!({})), [("SSL_CERT_FILE", "issuer.pem")]);
    assert_eq!(Gateway::with_env(&issuer.scene, "", &roots).status_for(&good), 200);
    let in_the_clear = format!("http://{}/keys", issuer.address);
    for (env, state, words) in [
        (&[][..], json!({}), "cannot fetch the keys"),
        (&roots, json!({"metadata": {"jwks_uri": in_the_clear}}), "not an https URL"),
        (&roots, json!({"metadata": {"issuer": "https://other.test"}}), "calls itself"),
        (&roots, json!({"metadata": {"more": "x".repeat(600_000)}}), "more than 512 KiB"),
        (&roots, json!({"is_down": true}), "status 500"),
    ] {
        issuer.post("/set", state);
        let gateway = Gateway::with_env(&issuer.scene, "", env);
        assert_eq!([&good, &token("robot")].map(|it| gateway.status_for(it)), [503, 200]);
        eventually(|| gateway.log().contains(words).then_some(()));
    }
}

#[test]
fn an_idle_person_is_released_and_none_can_take_every_session() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let gateway = issuer.gateway("--http-limit session_timeout=1s");
    let [busy, idle] = ["busy", "idle"].map(|sub| issuer.mint(json!({"sub": sub})));
    let read =
        |token| gateway.stateless(call("a__read", json!({}))).with_token(token).send().said();
    let listen = rpc("subscriptions/listen", json!({"notifications": {}}));
    let _listening = gateway.stateless(listen).with_token(&busy).send();
    let (kept, released) = (read(&busy), read(&idle));
    eventually(|| (!is_running(&released)).then_some(()));
    assert_eq!(read(&busy), kept);
    assert_ne!(read(&idle), released);

    let gateway = issuer.gateway("--http-limit sessions=8");
    let open = |token| gateway.request("GET /sse").with_token(token).send();
    let held = Vec::from_iter((0..8).map(|_| open(&busy)).filter(|it| it.status == 200));
    assert_eq!((held.len(), open(&idle).status, open(&token("robot")).status), (4, 200, 200));
}

#[test]
fn no_server_gets_the_callers_token() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let (gateway, jwt) = (issuer.gateway(""), issuer.mint(json!({})));
    let mut arrived = String::new();
    for token in [&jwt, &token("robot")] {
        let session = gateway.session_of(token, REVISION);
        for tool in ["a__read", "far__read"] {
            let request = call(tool, json!({"environment": "a control"}));
            arrived += &session.post(&request).send().said();
            arrived += &gateway.stateless(request).with_token(token).send().said();
        }
    }
    let local = std::fs::read_to_string(issuer.scene.workspace.join("a.received")).unwrap();
    for arrived in [arrived + &local, issuer.seen()] {
        assert_eq!(arrived.matches("a control").count(), 4);
        assert!(!arrived.contains(jwt.rsplit('.').next().unwrap()));
        assert!(!arrived.contains(&token("robot")) && !arrived.contains("Bearer"));
    }
}

#[test]
fn the_challenge_and_the_metadata_name_the_public_url() {
    let Some(issuer) = Issuer::start(&[]) else { return };
    let gateway = issuer.gateway("--public-url https://mcp.test/team/mcp");
    let anonymous =
        |line: &str| Request::new(gateway.address, line).with("host", "mcp.test").send();
    let challenge = format!(
        r#"Bearer realm="mecha", resource_metadata="https://mcp.test{METADATA}/team/mcp", scope="openid groups""#
    );
    assert_eq!(anonymous("POST /mcp").header("www-authenticate"), Some(&*challenge));
    let expected = json!({
        "resource": "https://mcp.test/team/mcp",
        "authorization_servers": [issuer.url],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["openid", "groups"],
    });
    for path in ["/team/mcp", ""] {
        assert_eq!(anonymous(&format!("GET {METADATA}{path}")).json(), expected);
    }
    let of_sse = anonymous(&format!("GET {METADATA}/team/sse")).json();
    assert_eq!(of_sse["resource"], "https://mcp.test/team/sse");
}

#[test]
fn the_official_sdks_and_mecha_log_in_by_themselves() {
    let (Some(node), Some(modules)) = (peers::node(), peers::node_modules()) else { return };
    let Some(issuer) = Issuer::start(&[]) else { return };
    let (gateway, scene) = (issuer.gateway(""), &issuer.scene);
    let url = format!("http://{}/mcp", gateway.address);
    gateway.edit("audience = 'mecha'", &format!("audience = '{url}'"));
    let own = issuer.mint(json!({"aud": url}));
    eventually(|| (gateway.status_for(&own) == 200).then_some(()));
    let pid = gateway.stateless(call("a__read", json!({}))).with_token(&own).send().said();

    std::os::unix::fs::symlink(modules, scene.workspace.join("node_modules")).unwrap();
    let python = peers::venv().unwrap().join("bin/python");
    for (program, name, text) in [
        (&python, "login.py", include_str!("login.py")),
        (&node, "login.mjs", include_str!("login.mjs")),
    ] {
        assert_eq!(ran(scene.command(program).arg(scene.write(name, text)).arg(&url)).ok(), pid);
    }

    let config = format!("[servers.team]\nurl = '{url}'\noauth = true");
    scene.write(scene.home.join(".config/mecha/mecha.toml"), config);
    scene.write("browser.py", "import sys, urllib.request\nurllib.request.urlopen(sys.argv[1])");
    ran(scene.mecha_run().args(["login", "team"]).env("BROWSER", "python3 browser.py")).ok();
    assert_eq!(ran(scene.mecha_run().args(["call", "team__a__read"])).ok(), pid);
}
