//! `/readyz`, from the start to the drain.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::gateway::{Gateway, command, entry, eventually, scene};
use crate::secret_files::confined;

impl Gateway {
    /// Waits for `/readyz` to have this status and these words.
    #[track_caller]
    pub(crate) fn readiness(&self, status: u16, words: &str) -> Value {
        eventually(|| {
            let mut response = self.request("GET /readyz").without("authorization").send();
            let body = response.json();
            (response.status == status && body.to_string().contains(words)).then_some(body)
        })
    }
}

#[test]
fn a_probe_needs_no_token_and_no_host_but_a_web_page_is_kept_out() {
    let gateway = Gateway::of(&confined("a"), "");
    assert_eq!(gateway.readiness(200, ""), json!({"status": "ready"}));
    for line in ["GET /readyz", "HEAD /readyz", "GET /healthz"] {
        let probe = gateway.request(line).without("authorization");
        assert_eq!(probe.clone().without("host").send().status, 200);
        assert_eq!(probe.clone().with("host", "192.0.2.1:80").send().status, 200);
        assert_eq!(probe.clone().with("host", "other.test").send().status, 403);
        assert_eq!(probe.with("origin", "http://other.test").send().status, 403);
    }
    assert!(gateway.received("a", "initialize").is_empty());
}

#[test]
fn without_a_backend_it_stays_up_unready_and_starts_nothing() {
    let scene = scene(&entry("unnamed").replace("'none'", "'docker'"));
    let engine = format!("unix://{}/absent.sock", scene.root.display());
    let gateway = Gateway::with_env(&scene, "--token-env ONE", &[("DOCKER_HOST", &engine)]);
    let body = gateway.readiness(503, "servers cannot be confined").to_string();
    assert!(body.contains("absent.sock") && !body.contains("unnamed"), "{body}");
    eventually(|| gateway.log().contains("error: not ready: ").then_some(()));
    assert_eq!(gateway.request("GET /healthz").send().status, 200);
    let call = crate::client::work("unnamed", json!({}));
    gateway.session().post(call).send().refuses(200, "absent.sock");
    assert!(gateway.received("unnamed", "initialize").is_empty());

    scene.write("servers.toml", confined("unnamed"));
    gateway.signal(Signal::HUP);
    gateway.readiness(200, "ready");
}

#[test]
fn during_the_delay_it_is_unready_but_serves_and_keeps_no_connection() {
    let gateway = Gateway::start("--http-limit drain_delay=1h");
    let session = gateway.session();
    gateway.readiness(200, "ready");
    let mut before = session.ping();
    before.text();
    assert_eq!(before.header("connection"), None);
    gateway.signal(Signal::TERM);
    gateway.readiness(503, "draining");
    let mut after = session.call(json!({"echo": "served"})).begin_on(before.connection).response();
    assert_eq!((after.said().as_str(), after.header("connection")), ("served", Some("close")));
    assert_eq!(gateway.session().call(json!({"echo": "new"})).send().said(), "new");
}

#[test]
fn as_pid_1_it_reaps_orphans_and_drains() {
    let flags = ["--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"];
    if !Command::new("unshare").args(flags).arg("true").status().is_ok_and(|it| it.success()) {
        return mecha_harness::skip("no PID namespace can be made");
    }
    let scene = scene(&entry("a"));
    let serve = command(&scene, "--http 127.0.0.1:0 --token-env ONE");
    let leave_orphan = "(until [ -e go ]; do sleep 0.01; done & echo $! >orphan); exec \"$@\"";
    let mut unshare = Command::new("unshare");
    unshare.args(flags).args(["sh", "-c", leave_orphan, "sh"]).current_dir(&scene.workspace);
    unshare.arg(serve.get_program()).args(serve.get_args()).env_clear();
    unshare.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut gateway = Gateway::spawn(&scene, unshare);
    let session = gateway.session();
    let run = |line: &str| session.call(json!({"shell": line})).send().said();
    let look = "test -e /proc/$(cat orphan) && echo there";
    assert_eq!(run(look), "there");
    gateway.release("go");
    eventually(|| run(look).is_empty().then_some(()));
    assert_eq!(run("kill -TERM 1; echo answered"), "answered");
    assert_eq!(gateway.exit_code(), Some(0));
}
