//! Each limit at its default, just past it and far past it, with little memory and processor time.

use std::fs::File;

use mecha_tests::{CAPS, Ran, Scene, mecha_run, ran};

/// Far more than fits under the caps.
const ENDLESS: usize = 1 << 40;

/// `mecha-run`, and all that it starts, under the caps.
fn capped(scene: &Scene, line: &str) -> Ran {
    ran(scene.command("prlimit").args(CAPS).arg(mecha_run()).args(line.split_whitespace()))
}

/// A call to a server that has `amount` of what `limit` bounds, under these `[limits]` and flags.
fn call(limit: &str, amount: usize, table: &str, flags: &str) -> Ran {
    let scene = Scene::new();
    scene.write("excess.py", include_str!("excess.py"));
    let keys = format!("command = 'python3'\nargs = ['excess.py', '{limit}', '{amount}']");
    scene.write("m.toml", format!("[limits]\n{table}\n[servers.a]\n{keys}\n"));
    capped(&scene, &format!("call a__t0 --config m.toml --backend none {flags}"))
}

fn holds(limit: &str, default: usize, far: usize, words: &str) {
    call(limit, default, "", "").ok();
    for amount in [default + 1, far] {
        call(limit, amount, "", "").failed(1, &[words, limit]);
    }
    let table = format!("{limit} = 400");
    call(limit, 401, &table, "").failed(1, &["limit of 400", limit]);
    call(limit, 401, &table, &format!("--limit {limit}=401")).ok();
}

#[test]
fn a_message_may_have_64_mib() {
    holds("message_bytes", 64 << 20, ENDLESS, "limit of 64 MiB");
}

#[test]
fn a_result_may_nest_128_deep() {
    holds("json_depth", 128, 1 << 20, "limit of 128");
}

#[test]
fn a_server_may_have_10_000_tools() {
    holds("tools", 10_000, 100_000, "limit of 10000 tools");
}

#[test]
fn a_listing_may_have_1_000_pages() {
    holds("pages", 1_000, ENDLESS, "limit of 1000 pages");
}

#[test]
fn a_start_up_error_keeps_8_kib_and_40_lines() {
    for (limit, default, first) in [("stderr_bytes", 8 << 10, 5), ("stderr_lines", 40, 1)] {
        let keeps_all = |amount: usize, table: &str, flags: &str| {
            let ran = call(limit, amount - first, table, flags);
            assert!(ran.code == Some(8) && ran.err.len() < 10 << 10, "{ran:#?}");
            ran.err.contains("first")
        };
        assert!(keeps_all(default, "", ""));
        assert!(!keeps_all(default + 1, "", "") && !keeps_all(1 << 20, "", ""));
        assert!(keeps_all(default + 1, "", &format!("--limit {limit}={}", default + 1)));
        assert!(!keeps_all(default, &format!("{limit} = {}", default - 1), ""));
    }
}

#[test]
fn a_config_file_may_have_64_mib() {
    let scene = Scene::new();
    let explain = |flags: &str| capped(&scene, &format!("explain --backend none --config {flags}"));
    let mut text = r#"{"mcpServers": {"a": {"command": "true"}}, "history": ""#.to_owned();
    text += &"x".repeat((64 << 20) - text.len() - 2);
    scene.write("c.json", text.clone() + "\"}");
    explain("c.json").ok();
    let path = scene.write("c.json", text + "\"} ");
    explain("c.json").failed(2, &["`config_bytes`", "67108864"]);
    File::options().write(true).open(path).unwrap().set_len(1 << 33).unwrap();
    explain("c.json --limit config_bytes=65m").failed(2, &["`config_bytes`", "68157440"]);
}

#[test]
fn a_config_file_may_nest_128_deep() {
    let scene = Scene::new();
    let explain = |depth: usize, flags: &str| {
        let (open, close) = ("[".repeat(depth - 1), "]".repeat(depth - 1));
        let servers = r#""mcpServers": {"a": {"command": "true"}}"#;
        scene.write("c.json", format!(r#"{{{servers}, "more": {open}{close}}}"#));
        capped(&scene, &format!("explain --backend none --config c.json {flags}"))
    };
    explain(128, "").ok();
    for depth in [129, 1 << 20] {
        explain(depth, "").failed(2, &["json_depth", "128"]);
    }
    explain(129, "--limit json_depth=129").ok();
}
