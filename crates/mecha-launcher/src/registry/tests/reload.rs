//! Changing the config of a registry that is in use.

use mecha_config::Loader;
use mecha_mcp::McpErrorKind;
use tokio::time::timeout;

use super::*;
use crate::registry::MAX_CONCURRENT_STARTS;

fn changed(name: &str) -> Definition {
    let mut changed = server(name);
    changed.server.args.push("--new".into());
    changed
}

#[tokio::test(start_paused = true)]
async fn an_unchanged_server_keeps_its_connection_and_a_changed_one_closes_first() {
    let rig = Rig::new(["same", "changed", "removed"].map(server)).await;
    rig.tools().await;
    rig.up("changed").script().close_takes = SECOND;
    let mut changes = rig.registry.changes();
    let mut same = server("same");
    same.notes.push("now on another line".into());
    let (_, called) = tokio::join!(
        rig.registry.reload(file([same, changed("changed"), server("new")])),
        rig.call("changed__read")
    );
    called.unwrap();
    timeout(SECOND, changes.changed()).await.unwrap();
    assert_eq!(
        rig.up("changed").received(),
        ["launch", "list", "closed", "launch", "list", "read"]
    );
    assert_eq!(
        (rig.state("removed"), rig.up("removed").received().pop().unwrap()),
        ("absent", "closed".into())
    );
    assert_eq!(rig.tools().await, ["same__read", "changed__read", "new__read"]);
    assert_eq!(rig.up("same").received(), ["launch", "list"]);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_cannot_be_read_leaves_its_server_alone() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("mcp.json");
    std::fs::write(&path, r#"{"mcpServers": {"a": {"command": 1}, "never": {"command": 1}}}"#)
        .unwrap();
    let rig = Rig::new([server("a")]).await;
    rig.call("a__read").await.unwrap();
    rig.registry.reload(Loader::from_env().load(&path).unwrap()).await;
    rig.call("a__read").await.unwrap();
    assert_eq!(rig.up("a").received(), ["launch", "list", "read", "read"]);
    assert_eq!(
        (rig.call("never__read").await.unwrap_err().kind(), rig.state("never")),
        (McpErrorKind::Policy, "dead")
    );
}

#[tokio::test(start_paused = true)]
async fn a_reload_waits_for_a_start_and_for_its_call_and_reaps_what_it_closes() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("slow");
    let tool = rig.session.list().await.tools.remove(1);
    rig.registry.stop("a").await.unwrap();
    rig.up("a").received();
    rig.up("a").script().start_takes = SECOND;
    rig.up("a").script().close_takes = SECOND;
    let reload = async {
        settle().await;
        rig.registry.reload(file([changed("a")])).await;
        rig.up("a").received()
    };
    let ctx = ToolCtx::default();
    let (called, seen) = tokio::join!(tool.call(serde_json::json!({}), &ctx), reload);
    called.unwrap();
    assert_eq!(seen, ["launch", "list", "slow", "closed"]);
    tool.call(serde_json::json!({}), &ctx).await.expect("a listed tool outlives its server");
}

#[tokio::test(start_paused = true)]
async fn a_hanging_call_does_not_hold_a_hurried_reload_up_for_long() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("hang");
    let reload = async {
        settle().await;
        let reload = timeout(6 * SECOND, rig.registry.reload(file([changed("a")])));
        tokio::join!(biased; reload, async { rig.registry.hurry("a") }).0
    };
    let (called, reloaded) = tokio::join!(rig.call("a__hang"), reload);
    assert!(reloaded.is_ok() && called.unwrap_err().kind() == McpErrorKind::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_hanging_call_keeps_no_grant_for_long() {
    for next in [file([server("a")]), file([])] {
        let mut wide = server("a");
        wide.sandbox.allow_hosts.push("example.com".into());
        let rig = Rig::new([wide]).await;
        rig.up("a").add_tool("hang");
        let reload = async {
            settle().await;
            timeout(6 * SECOND, rig.registry.reload(next)).await
        };
        let (called, reloaded) = tokio::join!(rig.call("a__hang"), reload);
        assert!(reloaded.is_ok() && called.unwrap_err().kind() == McpErrorKind::Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn servers_are_added_and_removed_at_run_time() {
    let rig = Rig::new([]).await;
    rig.registry.add(server("a")).await.unwrap();
    let tool = rig.session.list().await.tools.remove(0);
    rig.registry.remove("a").await.unwrap();
    assert_eq!(
        tool.call(serde_json::json!({}), &ToolCtx::default()).await.unwrap_err().kind(),
        McpErrorKind::NotFound
    );
    assert_eq!(rig.up("a").received(), ["launch", "list", "closed"]);
}

#[tokio::test(start_paused = true)]
async fn callers_who_waited_for_a_reload_share_one_start_that_lasts() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("slow");
    let (tool, ctx) = (rig.session.list().await.tools.remove(1), ToolCtx::default());
    let call = || tool.call(serde_json::json!({}), &ctx);
    let later = async {
        settle().await;
        let calls = futures_util::future::join_all([(); 3].map(|()| call()));
        tokio::join!(biased; rig.registry.reload(file([changed("a")])), calls).1
    };
    let (first, later) = tokio::join!(call(), later);
    assert!(first.is_ok() && later.iter().all(Result::is_ok));
    assert_eq!(
        rig.up("a").received(),
        ["launch", "list", "slow", "closed", "launch", "list", "slow", "slow", "slow"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_reload_closes_a_server_as_soon_as_it_is_unused() {
    for (tool, takes) in [("a__read", Duration::ZERO), ("a__slow", 2 * SECOND)] {
        let rig = Rig::new([server("a")]).await;
        rig.up("a").add_tool("slow");
        let reload = async {
            settle().await;
            timeout(takes + SECOND / 10, rig.registry.reload(file([changed("a")]))).await
        };
        let (called, reloaded) = tokio::join!(rig.call(tool), reload);
        assert!(called.is_ok() && reloaded.is_ok(), "{tool}");
        assert_eq!(rig.up("a").received().pop().unwrap(), "closed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_waits_for_its_turn_is_never_launched_by_the_old_config() {
    let busy = || (0..MAX_CONCURRENT_STARTS).map(|number| server(&format!("s{number}")));
    let rig = Rig::new(busy().chain(["same", "changed", "removed"].map(server))).await;
    busy().for_each(|it| rig.up(&it.server.name).script().start_takes = 20 * SECOND);
    let fill = busy().map(async |it| rig.call(&format!("{}__read", it.server.name)).await);
    let queued = async {
        settle().await;
        tokio::join!(rig.call("same__read"), rig.call("changed__read"), rig.call("removed__read"))
    };
    let reload = async {
        tokio::time::sleep(SECOND).await;
        let next = file(busy().chain([server("same"), changed("changed")]));
        timeout(SECOND, rig.registry.reload(next)).await
    };
    let (_, (same, changed, removed), reloaded) =
        tokio::join!(futures_util::future::join_all(fill), queued, reload);
    assert_eq!(rig.up("removed").received(), [""; 0]);
    assert_eq!(removed.unwrap_err().kind(), McpErrorKind::NotFound);
    assert!(same.is_ok() && changed.is_ok() && reloaded.is_ok());
    for name in ["same", "changed"] {
        assert_eq!(rig.up(name).received(), ["launch", "list", "read"], "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_between_two_reloads_launches_nothing_that_the_second_removed() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("slow");
    let later = async {
        settle().await;
        let (change, remove) = (file([changed("a")]), file([]));
        let registry = &rig.registry;
        tokio::join!(biased; registry.reload(change), rig.call("a__read"), registry.reload(remove))
            .1
    };
    let (first, later) = tokio::join!(rig.call("a__slow"), later);
    assert!(first.is_ok() && later.is_err());
    assert_eq!(rig.up("a").received(), ["launch", "list", "slow", "closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_behind_a_reload_cancels_the_call_between_them() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("slow");
    let later = async {
        settle().await;
        let (change, registry) = (file([changed("a")]), &rig.registry);
        tokio::join!(biased; registry.reload(change), rig.call("a__read"), registry.stop("a")).1
    };
    let (_, later) = tokio::join!(rig.call("a__slow"), later);
    assert_eq!(later.unwrap_err().kind(), McpErrorKind::Closed);
    assert_eq!(rig.up("a").received().iter().filter(|it| *it == "launch").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reload_cuts_off_no_call_and_holds_up_no_list_for_long() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("hang");
    let later = async {
        settle().await;
        let list = timeout(6 * SECOND, rig.tools());
        tokio::join!(biased; rig.registry.reload(file([changed("a")])), list).1
    };
    let (called, listed) = tokio::join!(rig.call("a__hang"), later);
    assert_eq!(called.unwrap_err().kind(), McpErrorKind::Timeout);
    assert!(listed.unwrap().iter().any(|tool| tool == "a__hang"));
}
