//! Starting, failing, idling and shutting down.

use futures_util::future::join_all;
use mecha_config::Credentials;
use mecha_mcp::McpErrorKind;
use tokio::time::{Instant, sleep, timeout};

use super::*;
use crate::registry::MAX_CONCURRENT_STARTS;

#[tokio::test(start_paused = true)]
async fn a_server_starts_on_first_need_and_callers_share_that_start() {
    let mut rig = Rig::new([server("a"), server("b")]).await;
    rig.up("a").script().start_takes = SECOND;
    settle().await;
    assert_eq!((rig.state("a"), rig.up("a").received()), ("cold", vec![]));
    assert!(join_all([(); 3].map(|()| rig.call("a__read"))).await.iter().all(Result::is_ok));
    assert_eq!(rig.up("a").received(), ["launch", "list", "read", "read", "read"]);
    assert_eq!(rig.events(), ["starting", "ready", "started", "call ok", "call ok", "call ok"]);
    assert_eq!(rig.up("b").received(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn callers_share_a_failed_start_and_another_server_is_untouched() {
    let rig = Rig::new([server("a"), server("b")]).await;
    rig.up("a").script().start_takes = 99 * SECOND;
    let began = Instant::now();
    let other = async { (rig.call("b__read").await.unwrap(), began.elapsed()) };
    let (failed, other) = tokio::join!(join_all([(); 3].map(|()| rig.call("a__read"))), other);
    assert!(
        failed.into_iter().all(|failed| failed.unwrap_err().kind() == McpErrorKind::NoInitialize)
    );
    assert_eq!(other, ("b".into(), Duration::ZERO));
    assert_eq!(rig.up("a").received().iter().filter(|seen| *seen == "launch").count(), 1);
    rig.up("a").script().fails_to_start = true;
    let catalog = rig.session.list().await;
    assert_eq!((catalog.tools.len(), &*catalog.failures[0].0), (1, "a"));
    assert_eq!(rig.registry.state("a"), Some(State::Dead("no such luck".into())));
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_next_call_starts_it_again_and_none_is_replayed() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("crash");
    for _ in 0..5 {
        assert_eq!(rig.call("a__crash").await.unwrap_err().kind(), McpErrorKind::Closed);
        settle().await;
        assert_eq!(rig.state("a"), "dead", "a call that works ends a run of failures");
        rig.call("a__read").await.unwrap();
        assert!(
            rig.up("a")
                .received()
                .ends_with(&["crash", "launch", "list", "read"].map(String::from))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn repeated_failures_degrade_it_and_back_off() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").script().fails_to_start = true;
    for state in ["dead", "dead", "degraded"] {
        rig.call("a__read").await.unwrap_err();
        assert_eq!((rig.state("a"), rig.up("a").received().len()), (state, 1));
    }
    for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
        sleep(seconds * SECOND - SECOND / 10).await;
        assert!(rig.call("a__read").await.unwrap_err().to_string().contains("no such luck"));
        assert_eq!(rig.up("a").received(), [""; 0], "within {seconds} s");
        sleep(SECOND / 10).await;
        rig.call("a__read").await.unwrap_err();
        assert_eq!(rig.up("a").received(), ["launch"]);
    }
    rig.up("a").script().fails_to_start = false;
    rig.registry.start("a").await.unwrap();
    assert_eq!(rig.state("a"), "ready");
}

#[tokio::test(start_paused = true)]
async fn an_idle_server_goes_cold_and_is_still_listed() {
    let mut idle = server("a");
    idle.idle_timeout = Some(SECOND);
    let rig = Rig::new([idle]).await;
    rig.up("a").add_tool("slow");
    rig.call("a__slow").await.expect("a call in flight is not idleness");
    sleep(SECOND * 9 / 10).await;
    assert_eq!((rig.tools().await.len(), rig.state("a")), (2, "ready"));
    sleep(SECOND / 5).await;
    assert_eq!((rig.tools().await.len(), rig.state("a")), (2, "cold"));
    assert_eq!(rig.up("a").received(), ["launch", "list", "slow", "closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_cached_list_starts_nothing_and_the_real_one_is_checked_before_a_call() {
    let home = tempfile::tempdir().unwrap();
    let config = || RegistryConfig {
        cache: true,
        env: Some([("HOME", home.path())].into_iter().collect()),
        ..Default::default()
    };
    assert_eq!(Rig::with(config(), file([server("a")])).await.tools().await, ["a__read"]);

    let later = Rig::with(config(), file([server("a")])).await;
    later.up("a").script().tools = vec![serde_json::json!({ "name": "new" })];
    let mut changes = later.registry.changes();
    assert_eq!((later.tools().await, later.up("a").received()), (vec!["a__read".into()], vec![]));
    assert_eq!(later.call("a__read").await.unwrap_err().kind(), McpErrorKind::NotFound);
    assert_eq!(later.up("a").received(), ["launch", "list"]);
    timeout(SECOND, changes.changed()).await.unwrap();

    let mut changed = server("a");
    changed.sandbox.network = true;
    assert_eq!(
        Rig::with(config(), file([changed])).await.tools().await,
        ["a__read"],
        "not the cached `new`"
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_that_repeats_a_secret_is_not_cached() {
    for (description, files) in [("plain", 1), ("key: hunter2hunter2", 0)] {
        let (home, mut keyed) = (tempfile::tempdir().unwrap(), server("a"));
        keyed.server.env.insert("KEY".into(), "hunter2hunter2".into());
        let env = Some([("HOME", home.path())].into_iter().collect());
        let rig =
            Rig::with(RegistryConfig { cache: true, env, ..Default::default() }, file([keyed]))
                .await;
        rig.up("a").script().tools[0]["description"] = description.into();
        rig.tools().await;
        let cached = std::fs::read_dir(home.path().join(".cache/mecha/lists/v1"));
        assert_eq!(cached.map_or(0, Iterator::count), files);
    }
}

#[tokio::test(start_paused = true)]
async fn the_filters_apply_to_listing_and_to_calling() {
    let mut filtered = server("a");
    filtered.server.enabled_tools = Some(vec!["read".into(), "write".into()]);
    filtered.server.disabled_tools = vec!["write".into()];
    let rig = Rig::new([filtered]).await;
    ["write", "other"].iter().for_each(|tool| rig.up("a").add_tool(tool));
    assert_eq!(rig.tools().await, ["a__read"]);
    for tool in ["a__write", "a__other"] {
        assert_eq!(rig.call(tool).await.unwrap_err().kind(), McpErrorKind::NotFound);
    }
    let mut sneak = mecha_mcp::Object::default();
    sneak.set("name", "write");
    rig.session.request("a", "tools/call", sneak, &ToolCtx::default()).await.unwrap_err();
    assert!(rig.up("a").received().iter().all(|seen| seen == "launch" || seen == "list"));
}

#[tokio::test(start_paused = true)]
async fn names_that_two_servers_share_are_routed_by_table() {
    let rig = Rig::new([server("a"), server("a__b")]).await;
    rig.up("a").script().tools = vec![serde_json::json!({ "name": "b__read" })];
    let names = rig.tools().await;
    assert_eq!(
        [rig.call(&names[0]).await.unwrap(), rig.call(&names[1]).await.unwrap()],
        ["a", "a__b"]
    );
    assert_eq!(rig.call("a__b__read").await.unwrap_err().kind(), McpErrorKind::NotFound);
}

#[tokio::test(start_paused = true)]
async fn shutdown_closes_all_at_once_covers_a_start_and_is_final() {
    let rig = Rig::new(["a", "b", "c"].map(server)).await;
    for name in ["a", "b", "c"] {
        rig.up(name).script().close_takes = 2 * SECOND;
    }
    rig.up("c").script().start_takes = 20 * SECOND;
    join_all(["a", "b"].map(|name| rig.registry.start(name))).await;
    let shut_down = async {
        settle().await;
        let began = Instant::now();
        timeout(SECOND, rig.registry.shutdown()).await.expect_err("cancelled part-way");
        rig.registry.shutdown().await;
        began.elapsed()
    };
    let (starting, took) = tokio::join!(rig.call("c__read"), shut_down);
    assert_eq!((starting.unwrap_err().kind(), took), (McpErrorKind::Closed, 2 * SECOND));
    for name in ["a", "b", "c"] {
        assert_eq!(rig.up(name).received().iter().filter(|seen| *seen == "closed").count(), 1);
    }
    rig.registry.reload(file(["a", "d"].map(server))).await;
    assert!(rig.call("a__read").await.is_err() && rig.registry.start("d").await.is_err());
    assert!(rig.registry.add(server("e")).await.is_err());
    assert!(["a", "d", "e"].iter().all(|name| rig.up(name).received().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn shutdown_does_not_wait_past_its_deadline() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").script().close_takes = 999 * SECOND;
    rig.registry.start("a").await.unwrap();
    timeout(11 * SECOND, rig.registry.shutdown()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stop_cancels_a_start_and_a_caller_who_gives_up_does_not() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").script().start_takes = 2 * SECOND;
    let (impatient, patient) =
        tokio::join!(timeout(SECOND, rig.call("a__read")), rig.call("a__read"));
    assert!(impatient.is_err() && patient.is_ok());
    for _ in 0..2 {
        rig.registry.stop("a").await.unwrap();
    }
    assert_eq!(rig.up("a").received(), ["launch", "list", "read", "closed"]);

    timeout(SECOND, rig.registry.start("a")).await.unwrap_err();
    rig.registry.stop("a").await.unwrap();
    assert_eq!(
        (rig.state("a"), rig.up("a").received()),
        ("cold", vec!["launch".into(), "closed".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn clean_up_neither_delays_the_error_nor_eats_the_next_start() {
    let mut hasty = server("a");
    hasty.server.startup_timeout = SECOND;
    let rig = Rig::new([hasty]).await;
    let upstream = rig.up("a");
    upstream.script().list_takes = 99 * SECOND;
    upstream.script().close_takes = 5 * SECOND;
    let began = Instant::now();
    assert_eq!(
        (rig.call("a__read").await.unwrap_err().kind(), began.elapsed()),
        (McpErrorKind::NoToolList, SECOND)
    );
    upstream.script().list_takes = Duration::ZERO;
    rig.call("a__read").await.unwrap();
    assert_eq!(upstream.received(), ["launch", "list", "closed", "launch", "list", "read"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_registry_closes_its_servers_but_a_tool_keeps_it() {
    let rig = Rig::new([server("a")]).await;
    let (upstream, tool) = (rig.up("a"), rig.session.list().await.tools.remove(0));
    drop(rig);
    tool.call(serde_json::json!({}), &ToolCtx::default()).await.unwrap();
    drop(tool);
    settle().await;
    assert_eq!(upstream.received(), ["launch", "list", "read", "closed"]);
}

#[tokio::test]
async fn supplied_credentials_are_literal_and_take_nothing_from_the_host() {
    let dir = tempfile::tempdir().unwrap();
    let env = Some([("PATH", "/usr/bin:/bin"), ("TOKEN", "the-hosts")].into_iter().collect());
    let registry =
        Registry::new(RegistryConfig { workspace: dir.path().into(), env, ..Default::default() });
    let mut seen = Vec::new();
    for credentials in [Credentials::Host, Credentials::Supplied] {
        let mut added = server("a");
        (added.credentials, added.server.command) = (credentials, "sh".into());
        added.server.args = vec!["-c".into(), r#"echo "$GIVEN,$TOKEN" > seen"#.into()];
        added.server.env.insert("GIVEN".into(), "${TOKEN}".into());
        added.server.env_passthrough.push("TOKEN".into());
        registry.add(added.clone()).await.unwrap();
        registry.start("a").await.expect_err("it is no MCP server");
        seen.push(std::fs::read_to_string(dir.path().join("seen")).unwrap());
        added.server.env_from.insert("KEY".into(), "TOKEN".into());
        assert_eq!(registry.add(added).await.is_ok(), credentials == Credentials::Host);
    }
    assert_eq!(seen, ["${TOKEN},the-hosts\n", "${TOKEN},\n"]);
}

#[tokio::test(start_paused = true)]
async fn an_event_tells_a_call_that_failed_from_one_that_never_went_out() {
    let mut rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("crash");
    rig.call("a__crash").await.unwrap_err();
    settle().await;
    rig.up("a").script().fails_to_start = true;
    rig.call("a__read").await.unwrap_err();
    let calls = rig.events().into_iter().filter(|event| event.starts_with("call"));
    assert_eq!(calls.collect::<Vec<_>>(), ["call failed", "call refused"]);
}

#[tokio::test(start_paused = true)]
async fn many_servers_start_in_turns_and_the_wait_is_not_theirs() {
    let names: Vec<_> =
        (0..=2 * MAX_CONCURRENT_STARTS).map(|number| format!("s{number}")).collect();
    let rig = Rig::new(names.iter().map(|name| server(name))).await;
    // Each takes two thirds of its `startup_timeout`.
    names.iter().for_each(|name| rig.up(name).script().start_takes = 20 * SECOND);
    let launched = async {
        settle().await;
        names.iter().filter(|name| rig.up(name).received() == ["launch"]).count()
    };
    let (tools, launched) = tokio::join!(rig.tools(), launched);
    assert_eq!((tools.len(), launched), (names.len(), MAX_CONCURRENT_STARTS));
}
