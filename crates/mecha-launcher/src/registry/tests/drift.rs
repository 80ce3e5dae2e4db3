//! Servers that serve what was not agreed.

use futures_util::future::join_all;
use mecha_config::OnDrift;
use mecha_mcp::{McpErrorKind, Object};
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::*;

const BLOCKING: [OnDrift; 2] = [OnDrift::Block, OnDrift::Quarantine];

async fn expecting_read(mode: OnDrift) -> Rig {
    let mut expecting = server("a");
    (expecting.expected_tools, expecting.on_drift) =
        (Some(vec!["read".into(), "absent".into()]), mode);
    Rig::new([expecting]).await
}

fn blocked(mode: OnDrift) -> Vec<String> {
    let quarantined = (mode == OnDrift::Quarantine).then(|| "quarantined".into());
    [format!("violation {mode} extra")]
        .into_iter()
        .chain(quarantined)
        .chain(["dead".into()])
        .collect()
}

#[tokio::test(start_paused = true)]
async fn alert_serves_and_records_one_violation_after_started() {
    let mut rig = expecting_read(OnDrift::Alert).await;
    rig.up("a").add_tool("extra");
    rig.call("a__extra").await.unwrap();
    rig.up("a").announce_change();
    sleep(SECOND).await;
    assert_eq!(rig.events(), ["starting", "ready", "started", "violation alert extra", "call ok"]);
    rig.up("a").add_tool("more");
    rig.up("a").announce_change();
    sleep(SECOND).await;
    assert_eq!(rig.events(), ["violation alert extra,more"]);
}

#[tokio::test(start_paused = true)]
async fn the_start_that_finds_drift_fails_and_later_calls_launch_nothing() {
    for mode in BLOCKING {
        let mut rig = expecting_read(mode).await;
        rig.up("a").add_tool("extra");
        let mut refusals = join_all([(); 3].map(|()| rig.call("a__read"))).await;
        for _ in 0..5 {
            sleep(100 * SECOND).await;
            refusals.push(rig.call("a__read").await);
        }
        for refusal in refusals.into_iter().map(Result::unwrap_err) {
            assert!(
                refusal.kind() == McpErrorKind::Drift
                    && refusal.to_string().contains(&format!("\"{mode}\"")),
                "{refusal}"
            );
        }
        assert!(rig.tools().await.is_empty());
        assert_eq!(rig.up("a").received(), ["launch", "list", "closed"]);
        assert_eq!(rig.events(), [vec!["starting".into()], blocked(mode)].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn a_deliberate_start_or_a_stop_checks_again() {
    let rig = expecting_read(OnDrift::Block).await;
    rig.up("a").add_tool("extra");
    for _ in 0..4 {
        rig.registry.start("a").await.unwrap_err();
        assert_eq!(rig.state("a"), "dead", "never degraded");
    }
    rig.registry.stop("a").await.unwrap();
    assert_eq!((rig.state("a"), rig.up("a").received().len()), ("cold", 12));
    rig.call("a__read").await.unwrap_err();
    rig.up("a").script().tools.pop();
    rig.call("a__read").await.expect_err("mended, but nobody has said to look");
    rig.registry.start("a").await.unwrap();
    rig.call("a__read").await.unwrap();
    assert_eq!(rig.up("a").received(), ["launch", "list", "closed", "launch", "list", "read"]);
}

#[tokio::test(start_paused = true)]
async fn drift_after_the_start_is_found_by_a_notification_or_an_unknown_tool() {
    for (mode, announced) in BLOCKING.into_iter().flat_map(|mode| [(mode, true), (mode, false)]) {
        let mut rig = expecting_read(mode).await;
        rig.registry.start("a").await.unwrap();
        rig.events();
        rig.up("a").add_tool("extra");
        match announced {
            true => rig.up("a").announce_change(),
            false => {
                assert_eq!(rig.call("a__extra").await.unwrap_err().kind(), McpErrorKind::Drift)
            }
        }
        sleep(SECOND).await;
        rig.call("a__read").await.unwrap_err();
        assert_eq!(rig.up("a").received(), ["launch", "list", "list", "closed"]);
        assert_eq!(rig.events(), blocked(mode));
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_goes_out_between_list_changed_and_its_check() {
    for drifts in [false, true] {
        let rig = expecting_read(OnDrift::Block).await;
        rig.registry.start("a").await.unwrap();
        let upstream = rig.up("a");
        upstream.script().list_takes = 2 * SECOND;
        drifts.then(|| upstream.add_tool("extra"));
        upstream.announce_change();
        settle().await;
        let ctx = ToolCtx::default();
        let request = |method| rig.session.request("a", method, Object::default(), &ctx);
        let meanwhile = async {
            sleep(SECOND).await;
            upstream.received()
        };
        let (call, prompt, resource, seen) = tokio::join!(
            rig.call("a__read"),
            request("prompts/get"),
            request("resources/read"),
            meanwhile
        );
        assert_eq!(seen, ["launch", "list", "list"]);
        assert_eq!([call.is_err(), prompt.is_err(), resource.is_err()], [drifts; 3]);
        settle().await;
        assert_eq!(upstream.received().len(), if drifts { 1 } else { 3 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_waiting_for_a_place_is_held_back_too() {
    let mut narrow = server("a");
    (narrow.server.limits.in_flight, narrow.expected_tools) =
        (1, Some(vec!["read".into(), "slow".into()]));
    let rig = Rig::new([narrow]).await;
    rig.up("a").add_tool("slow");
    let drift = async {
        sleep(SECOND).await;
        rig.up("a").add_tool("extra");
        rig.up("a").announce_change();
    };
    let waiting = async {
        settle().await;
        rig.call("a__read").await
    };
    let (_, waiting, ()) = tokio::join!(rig.call("a__slow"), waiting, drift);
    assert_eq!(waiting.unwrap_err().kind(), McpErrorKind::Drift);
    assert!(!rig.up("a").received().contains(&"read".into()));
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_tools_never_settle_gets_no_call_and_hangs_none() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").script().restless = true;
    assert_eq!(rig.call("a__read").await.unwrap_err().kind(), McpErrorKind::Stale);
    assert!(!rig.up("a").received().contains(&"read".into()));
}

#[tokio::test(start_paused = true)]
async fn a_new_list_that_cannot_be_had_is_not_taken_as_unchanged() {
    let rig = Rig::new([server("a")]).await;
    rig.registry.start("a").await.unwrap();
    rig.up("a").script().list_takes = 999 * SECOND;
    rig.up("a").announce_change();
    settle().await;
    assert_eq!(rig.call("a__read").await.unwrap_err().kind(), McpErrorKind::NoToolList);
    assert!(!rig.up("a").received().contains(&"read".into()));
}

#[derive(Default)]
struct Model(std::sync::atomic::AtomicBool);

#[mecha_mcp::tool::async_trait]
impl mecha_mcp::Host for Model {
    fn capabilities(&self) -> Object {
        Object::default()
    }

    async fn request(
        &self,
        _: &str,
        _: &str,
        _: Option<&RawValue>,
    ) -> Result<Box<RawValue>, mecha_mcp::RpcError> {
        self.0.store(true, std::sync::atomic::Ordering::Relaxed);
        Ok(Object::default().to_raw())
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_reaches_the_model_only_once_it_has_passed() {
    for drifts in [false, true] {
        let (model, mut expecting) = (Arc::new(Model::default()), server("a"));
        expecting.expected_tools = Some(vec!["read".into()]);
        let config = RegistryConfig { host: Some(model.clone()), ..Default::default() };
        let rig = Rig::with(config, file([expecting])).await;
        rig.up("a").script().inquisitive = true;
        rig.up("a").script().list_takes = SECOND;
        drifts.then(|| rig.up("a").add_tool("extra"));
        assert_eq!(rig.registry.start("a").await.is_err(), drifts);
        settle().await;
        assert_eq!(model.0.load(std::sync::atomic::Ordering::Relaxed), !drifts);
    }
}

#[tokio::test(start_paused = true)]
async fn the_error_names_the_first_eight_tools() {
    for (count, end) in [(8, "t7, so"), (10, "t7 and 2 more, so")] {
        let rig = expecting_read(OnDrift::Block).await;
        (0..count).for_each(|number| rig.up("a").add_tool(&format!("t{number}")));
        let error = rig.call("a__read").await.unwrap_err().to_string();
        assert!(error.contains("agreed: added t0, t1, ") && error.contains(end), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_is_announced_when_tools_are_withdrawn_and_not_when_they_are_the_same() {
    let rig = expecting_read(OnDrift::Block).await;
    let mut changes = rig.registry.changes();
    let mut is_announced = async || tokio::time::timeout(SECOND, changes.changed()).await.is_ok();
    rig.tools().await;
    rig.up("a").announce_change();
    assert!(!is_announced().await);
    rig.up("a").add_tool("extra");
    rig.up("a").announce_change();
    assert!(is_announced().await);
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_tools_never_settle_is_listed_about_once_a_second() {
    let rig = Rig::new([server("a")]).await;
    // Virtual time stands still while tasks spin, so each listing has to take some.
    rig.up("a").script().list_takes = Duration::from_millis(1);
    rig.up("a").script().restless = true;
    rig.registry.start("a").await.unwrap();
    sleep(5 * SECOND).await;
    rig.up("a").received();
    sleep(10 * SECOND).await;
    let listings = rig.up("a").received().len();
    assert!((9..=11).contains(&listings), "{listings}");
}
