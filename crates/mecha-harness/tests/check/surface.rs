//! The tools against the contract, the config and the pin.

use mecha::config::{OnDrift, Pin};
use mecha::sandbox::Events;
use mecha_config::PinnedTool;
use mecha_harness::check::{Code, Contract, ReadCall};
use mecha_harness::scripted::Script;
use serde_json::json;

use crate::local::{Local, notes};
use crate::{assert_verdict, names};

fn having(tools: &str) -> Contract {
    Contract { tools: names(tools), ..Default::default() }
}

fn exactly(tools: &str) -> Contract {
    Contract { exact_tools: Some(names(tools)), ..Default::default() }
}

fn recorded(upstream: &str, exact: &str) -> Contract {
    Contract { upstream_serves: Some(names(upstream)), ..exactly(exact) }
}

fn reading(tool: &str) -> Contract {
    Contract { read: Some(ReadCall::new(tool, json!({}))), ..Default::default() }
}

/// Each line must end in its words.
async fn assert_all<const N: usize>(local: &Local, cases: [(Contract, Code, &str); N]) {
    for (contract, code, ending) in cases {
        let verdict = local.check(&contract).await;
        assert_verdict(&verdict, code, &[]);
        assert!(verdict.to_string().ends_with(ending), "{verdict}");
    }
}

#[tokio::test]
async fn expected_tools_are_a_subset_and_exact_ones_are_equal() {
    let cases = [
        (having("write"), Code::Ok, "2 tools"),
        (having("send write rea"), Code::MissingTool, "missing expected tools: rea, send"),
        (reading("send"), Code::MissingTool, "missing expected tools: send"),
        (exactly("write read read"), Code::Ok, ""),
        (exactly("read"), Code::Differs, "differ from the contract: added write"),
        (exactly("read write send"), Code::Differs, "contract: removed send"),
        (exactly(""), Code::Differs, "added read, write"),
    ];
    assert_all(&Local::new(notes()), cases).await;
}

#[tokio::test]
async fn upstream_drift_is_found_first_and_has_its_own_code() {
    let all_wrong = Contract { tools: names("other"), ..recorded("read send", "other") };
    let cases = [
        (recorded("read write", "read write"), Code::Ok, ""),
        (recorded("read write", "read"), Code::Differs, "added write"),
        (all_wrong, Code::UpstreamDrift, "surface is stale: added write; removed send"),
    ];
    assert_all(&Local::new(notes()), cases).await;
}

#[tokio::test]
async fn filters_shape_what_is_served_and_hide_nothing_of_upstream() {
    let mut local = Local::new(notes());
    local.definition.server.disabled_tools = names("write");
    let cases = [
        (recorded("read write", "read"), Code::Ok, "1 tool"),
        (recorded("read", "read"), Code::UpstreamDrift, "added write"),
        (having("write"), Code::MissingTool, "write"),
        (reading("write"), Code::MissingTool, "write"),
    ];
    assert_all(&local, cases).await;
    assert!(local.server.calls("write").is_empty());

    local.definition.server.enabled_tools = Some(names("write"));
    assert_all(&local, [(having(""), Code::MissingTool, "the config's filters leave")]).await;
}

#[tokio::test]
async fn expected_tools_of_the_config_hold_despite_filters_and_on_drift() {
    let mut local = Local::new(notes());
    local.definition.server.enabled_tools = Some(names("read"));
    local.definition.on_drift = OnDrift::Alert;
    for (expected, code, ending) in [
        ("read write", Code::Ok, ""),
        ("read", Code::Differs, "differ from `expected_tools`: added write"),
        ("read write send", Code::MissingTool, "missing expected tools: send"),
    ] {
        local.definition.expected_tools = Some(names(expected));
        assert_all(&local, [(having(""), code, ending)]).await;
    }
}

#[tokio::test]
async fn a_malformed_tool_meets_no_expectation_and_is_not_overlooked() {
    let broken = |script: Script| {
        let script = script.raw_tool(json!({"name": "odd", "inputSchema": 7}), json!({}));
        script.raw_tool(json!({"description": "no name"}), json!({}))
    };
    let mut local = Local::new(broken(notes()));
    let cases = [
        (having("read"), Code::Ok, "2 tools"),
        (having("odd"), Code::MissingTool, ": odd"),
        (exactly("read write"), Code::Differs, ": added odd"),
    ];
    assert_all(&local, cases).await;
    local.definition.server.disabled_tools = names("odd");
    assert_all(&local, [(exactly("read write"), Code::Ok, "")]).await;

    let only_broken = Local::new(broken(Script::new("x")));
    assert_all(&only_broken, [(having(""), Code::Malformed, "no well-formed tool")]).await;
    let empty = Local::new(Script::new("x"));
    assert_all(&empty, [(exactly(""), Code::MissingTool, "lists no tool")]).await;
}

#[tokio::test]
async fn a_line_names_twenty_tools_and_the_step_all() {
    let script = (10..33).fold(notes(), |script, n| script.tool(&format!("t{n}"), ""));
    let verdict = Local::new(script).check(&exactly("read write")).await;
    assert_verdict(&verdict, Code::Differs, &["added t10, ", "t29 and 3 more"]);
    assert_eq!(verdict.steps[1].drift.added.len(), 23);
}

#[tokio::test]
async fn a_server_is_held_to_its_pin_and_not_started_with_other_grants() {
    let mut local = Local::new(notes());
    let (here, events) = (&local.scene.workspace, Events::default());
    let pin = mecha::pin::take(&local.definition, here, &events).await.unwrap();
    let edited = |edit: fn(&mut Pin)| {
        let mut pin = pin.clone();
        edit(&mut pin);
        Some(pin)
    };
    local.definition.set_pin(edited(|pin| pin.tools.get_mut("write").unwrap().forms.clear()));
    assert_all(&local, [(having(""), Code::Differs, "differs from its pin: changed write")]).await;

    // Only some clients are shown that one.
    local.definition.expected_tools = Some(names("read write ask"));
    local.definition.set_pin(edited(|pin| {
        pin.tools.insert("ask".into(), PinnedTool { optional: true, ..Default::default() });
    }));
    assert_all(&local, [(having(""), Code::Ok, "")]).await;

    let starts = local.server.starts();
    local.definition.server.env_passthrough.push("PATH".into());
    assert_all(&local, [(having(""), Code::Differs, "its pin: changed (grants)")]).await;
    assert_eq!(local.server.starts(), starts);
}
