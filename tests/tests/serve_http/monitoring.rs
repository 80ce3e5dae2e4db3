//! `--metrics` and `--log-format json`.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::client::{rpc, work};
use crate::gateway::{Gateway, entry, eventually};
use crate::secret_files::confined;
use crate::wire::Request;

fn address(gateway: &Gateway) -> SocketAddr {
    let log = gateway.log();
    log.split("metrics on http://").nth(1).unwrap().split('/').next().unwrap().parse().unwrap()
}

/// Each series, and its value.
fn scrape(gateway: &Gateway) -> BTreeMap<String, f64> {
    let text = Request::new(address(gateway), "GET /metrics").send().text();
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
}

#[test]
fn metrics_count_what_happens_in_series_that_only_the_config_can_add() {
    let drifting = entry("drifting") + "expected_tools = []\n";
    let odd = entry("odd").replace("servers.odd", r#"servers."q\"\\\n""#);
    let a = confined("a") + "sandbox.allow_hosts = ['allowed.test']\n";
    let config = [a.clone(), entry("b"), drifting, odd].concat();
    let gateway = Gateway::of(&config, "--metrics 127.0.0.1:0");
    let session = gateway.session();
    let before = scrape(&gateway);

    let denied = "echo >.bashrc; echo >.zshrc; getent hosts denied.test";
    session.call(json!({"shell": denied})).send().said();
    session.post(rpc("tools/call", json!({"name": "a__unknown"}))).send().reply();
    session.post(work("drifting", json!({}))).send().refuses(200, "");
    session.post(work("b", json!({"shell": "kill -9 $PPID"}))).send().refuses(200, "");
    session.post(work("b", json!({"shell": "sleep 0.01"}))).send().said();
    let expected = [
        (r#"calls_total{server="a",outcome="ok"}"#, 1),
        (r#"calls_total{server="b",outcome="failed"}"#, 1),
        (r#"call_errors_total{server="b"}"#, 1),
        (r#"call_duration_seconds_count{server="b"}"#, 2),
        (r#"call_duration_seconds_bucket{server="b",le="120"}"#, 2),
        (r#"drift_total{server="drifting"}"#, 1),
        (r#"server_restarts_total{server="a"}"#, 0),
        (r#"server_restarts_total{server="b"}"#, 1),
        (r#"server_failures_total{server="q\"\\\n"}"#, 0),
        ("sessions", 1),
    ];
    // A name that is only looked up is reported a little later.
    let [paths, hosts] =
        ["path", "host"].map(|kind| format!(r#"mecha_denials_total{{server="a",kind="{kind}"}}"#));
    let after =
        eventually(|| Some(scrape(&gateway)).filter(|it| it[&paths] >= 2.0 && it[&hosts] >= 1.0));
    for (series, count) in expected {
        assert_eq!(after[&format!("mecha_{series}")], f64::from(count), "{series}");
    }
    assert!(after[r#"mecha_call_duration_seconds_sum{server="b"}"#] >= 0.01);
    assert!(before.keys().eq(after.keys()));

    let _idle = Vec::from_iter((0..40).map(|_| TcpStream::connect(address(&gateway)).unwrap()));
    gateway.scene.write("servers.toml", &a);
    gateway.signal(Signal::HUP);
    let reloads = r#"mecha_config_reloads_total{outcome="ok"}"#;
    let last = eventually(|| Some(scrape(&gateway)).filter(|it| it[reloads] == 1.0));
    assert!(last.keys().all(|series| !series.contains("server=") || series.contains("\"a\"")));
    assert_eq!(last[r#"mecha_calls_total{server="a",outcome="ok"}"#], 1.0);
    assert_eq!(gateway.request("GET /metrics").send().status, 404);
    assert_eq!(Request::new(address(&gateway), "GET /status").send().status, 404);
}

#[test]
fn every_line_of_a_json_log_is_one_object_that_no_server_can_forge() {
    let mut gateway = Gateway::start("--log-format json --events /dev/stderr");
    let forged = r#"{"event": "forged"} \"#;
    let line = format!(r"printf '%s\n\377\033[31m\n' '{forged}' >/proc/$PPID/fd/2");
    gateway.session().call(json!({"shell": line})).send().said();
    gateway.scene.write("servers.toml", "[servers.a]\nallow_hosts = []");
    gateway.signal(Signal::HUP);
    gateway.logs("nothing was reloaded", 1);
    gateway.signal(Signal::TERM);
    assert_eq!(gateway.exit_code(), Some(0));

    let log = gateway.log();
    let lines = Vec::from_iter(log.lines().map(|it| serde_json::from_str::<Value>(it).expect(it)));
    assert!(lines.iter().all(|line| line["time"].is_string() && line["event"] != "forged"));
    let has = |wanted: &dyn Fn(&Value) -> bool| lines.iter().any(wanted);
    assert!(has(&|it| it["server"] == "a" && it["stream"] == "stderr" && it["message"] == forged));
    assert!(has(&|it| it["event"] == "call" && it["tool"] == "a__work" && it["caller"] == "ONE"));
    assert!(has(&|it| it["level"] == "warn" && it.to_string().contains("help:")));
}
