//! Interchangeable servers behind one name.

use mecha_config::Group;

use super::*;

async fn group(members: [Definition; 3]) -> Rig {
    let mut file = file(members);
    file.groups.push(Group { name: "g".into(), members: ["a", "b", "c"].map(String::from).into() });
    Rig::with(RegistryConfig::default(), file).await
}

/// Who answers six calls, in order of their names.
async fn answerers(rig: &Rig) -> String {
    let mut names = Vec::new();
    for _ in 0..6 {
        names.push(rig.call("g__read").await.unwrap());
    }
    names.sort();
    names.concat()
}

#[tokio::test(start_paused = true)]
async fn calls_are_spread_over_the_ready_members() {
    let rig = group(["a", "b", "c"].map(server)).await;
    assert_eq!(rig.tools().await, ["g__read"]);
    assert_eq!(answerers(&rig).await, "aabbcc");
    rig.call("a__read").await.expect_err("a member has no name of its own");
}

#[tokio::test(start_paused = true)]
async fn a_dead_or_blocked_member_is_never_in_rotation() {
    let mut strict = server("c");
    strict.expected_tools = Some(vec!["read".into()]);
    let rig = group([server("a"), server("b"), strict]).await;
    rig.up("c").add_tool("extra");
    assert_eq!(rig.tools().await, ["g__read"]);
    assert_eq!(answerers(&rig).await, "aaabbb");
    rig.up("b").script().fails_to_start = true;
    rig.up("b").crash();
    settle().await;
    assert_eq!(answerers(&rig).await, "aaaaaa");
    assert_eq!(rig.up("c").received(), ["launch", "list", "closed"]);

    rig.up("b").script().fails_to_start = false;
    tokio::time::sleep(60 * SECOND).await;
    rig.call("g__read").await.unwrap();
    settle().await;
    assert_eq!(answerers(&rig).await, "aaabbb", "a member that starts again is back");
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_no_slow_member_and_goes_to_one_that_has_the_tool() {
    let rig = group(["a", "b", "c"].map(server)).await;
    rig.up("a").script().start_takes = 20 * SECOND;
    rig.up("c").add_tool("only");
    tokio::time::timeout(SECOND, rig.call("g__read")).await.unwrap().unwrap();
    settle().await;
    for _ in 0..3 {
        assert_eq!(rig.call("g__only").await.unwrap(), "c");
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_is_as_able_as_its_ablest_member() {
    let mut open = server("c");
    open.server.capabilities.external_send = true;
    let rig = group([server("a"), server("b"), open]).await;
    assert!(rig.session.list().await.tools[0].capabilities().external_send);
}

#[tokio::test(start_paused = true)]
async fn two_groups_keep_their_members_apart() {
    let mut file = file(["a", "b"].map(server));
    for (name, member) in [("g", "a"), ("h", "b")] {
        file.groups.push(Group { name: name.into(), members: vec![member.into()] });
    }
    let rig = Rig::with(RegistryConfig::default(), file).await;
    assert_eq!(rig.tools().await, ["g__read", "h__read"]);
    assert_eq!(answerers(&rig).await, "aaaaaa");
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_the_member_that_has_the_tool() {
    let rig = group(["a", "b", "c"].map(server)).await;
    rig.up("c").add_tool("rare");
    rig.tools().await;
    rig.registry.stop("c").await.unwrap();
    rig.up("c").script().start_takes = SECOND;
    assert_eq!(rig.call("g__rare").await.unwrap(), "c");
}

#[tokio::test(start_paused = true)]
async fn a_groups_tools_follow_a_members_change() {
    let mut config = file(["a", "b"].map(server));
    config.groups.push(Default::default());
    (config.groups[0].name, config.groups[0].members) = ("g".into(), vec!["a".into(), "b".into()]);
    let rig = Rig::with(RegistryConfig::default(), config).await;
    assert_eq!(rig.tools().await, ["g__read"]);
    rig.up("b").add_tool("new");
    rig.up("b").announce_change();
    tokio::time::sleep(SECOND).await;
    assert_eq!(rig.tools().await, ["g__read", "g__new"]);
    assert_eq!(rig.call("g__new").await.unwrap(), "b");
}
