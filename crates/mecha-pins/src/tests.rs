//! Drift and diffs, on made-up servers.

use mecha_config::{
    Backend, Definition, Pin, PinnedImage, PinnedPackage, PinnedTool, SandboxConfig, ToolForm,
    Workspace,
};
use mecha_env::Redactor;
use mecha_mcp::Hints;
use mecha_sandbox::Plan;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::redact::PinRedactor;
use super::{Drift, compare, diff, drift, form, grants, pinned_hints};

fn launch_drift(pin: &Pin, definition: &Definition, plan: &Plan) -> Drift {
    let mut pinned = definition.clone();
    pinned.pin = Some(pin.clone());
    super::launch_drift(&pinned, Some(plan))
}

fn pin_of(tools: &[(&str, &str)]) -> Pin {
    let tool = |raw| PinnedTool { optional: false, forms: vec![form::of(raw)] };
    let tools = tools.iter().map(|(name, raw)| ((*name).to_owned(), tool(raw))).collect();
    Pin { tools, ..Pin::default() }
}

fn drift_to(pin: &Pin, tools: &[(&str, &str)]) -> Drift {
    drift::of_entries(&pin.tools, tools.iter().map(|(name, raw)| (*name, vec![form::of(raw)])))
}

fn drifts(before: &str, now: &str) -> bool {
    !drift_to(&pin_of(&[("t", before)]), &[("t", now)]).is_empty()
}

fn hinted([read_only, destructive, open_world]: [Option<bool>; 3]) -> ToolForm {
    let hints = json!({"readOnlyHint": read_only, "destructiveHint": destructive, "openWorldHint": open_world});
    form::of(&json!({ "annotations": hints }).to_string())
}

#[test]
fn tools_that_came_went_or_changed_are_named_and_an_optional_one_may_be_absent() {
    let mut pin = pin_of(&[("same", "{}"), ("gone", "{}"), ("edited", "{}"), ("maybe", "{}")]);
    pin.tools.get_mut("maybe").unwrap().optional = true;
    let live = [("z", "{}"), ("same", "{}"), ("edited", r#"{"title": "x"}"#), ("b", "{}")];
    let Drift { added, removed, changed } = drift_to(&pin, &live);
    assert_eq!([added, removed, changed], [vec!["b", "z"], vec!["gone"], vec!["edited"]]);
    assert_eq!(drift_to(&pin, &[("maybe", r#"{"title": "x"}"#)]).changed, ["maybe"]);
}

#[test]
fn only_what_a_tool_says_counts_and_all_of_that_does() {
    let deep = |leaf| format!(r#"{{"x": {}{leaf}{}}}"#, "[".repeat(200), "]".repeat(200));
    for (before, now, expected) in [
        (r#"{"a": {"x": 1, "y": "A"}, "b": 2}"#, r#"{"b":2,"a":{"y":"\u0041","x":1}}"#, false),
        ("{}", r#"{"_meta": {"at": 1}, "annotations": {}}"#, false),
        (r#"{"description": "a b"}"#, r#"{"description": "a  b"}"#, true),
        (r#"{"enum": [1, 2]}"#, r#"{"enum": [2, 1]}"#, true),
        (r#"{"max": 100000000000000000001}"#, r#"{"max": 100000000000000000002}"#, true),
        ("{}", r#"{"outputSchema": {}}"#, true),
        ("{}", r#"{"annotations": {"title": "x"}}"#, true),
        ("{}", r#"{"annotations": {"idempotentHint": true}}"#, true),
        (r#"{"title": "a"}"#, r#"{"title": "b", "title": "a"}"#, true),
        ("{}", r#"{"annotations": {"readOnlyHint": true, "readOnlyHint": false}}"#, true),
        (r#"{"description": "\ud800"}"#, r#"{"description": "\ud801"}"#, true),
        (&deep(1), &deep(1), false),
        (&deep(1), &deep(2), true),
    ] {
        assert_eq!(drifts(before, now), expected, "{before} to {now}");
    }
}

#[test]
fn a_hint_may_only_grow_more_cautious() {
    let tool = |hint, value| format!(r#"{{"annotations": {{"{hint}": {value}}}}}"#);
    for (hint, rising) in [
        ("destructiveHint", &["false", "null", "true"][..]),
        ("openWorldHint", &["false", "null", "true"]),
        ("readOnlyHint", &["true", "null"]),
        ("readOnlyHint", &["true", "false"]),
    ] {
        for pair in rising.windows(2) {
            let (lax, cautious) = (tool(hint, pair[0]), tool(hint, pair[1]));
            assert!(!drifts(&lax, &cautious) && drifts(&cautious, &lax), "{lax} {cautious}");
        }
    }
}

#[test]
fn the_pinned_hints_are_the_most_cautious_of_any_form() {
    let forms = [[Some(true), Some(true), Some(false)], [None, Some(false), None]].map(hinted);
    let tool = PinnedTool { optional: false, forms: forms.into() };
    let pin = Pin { tools: [("t".to_owned(), tool)].into(), ..Pin::default() };
    let cautious = Hints { read_only: None, destructive: Some(true), open_world: None };
    assert_eq!([pinned_hints(&pin, "t"), pinned_hints(&pin, "u")], [Some(cautious), None]);
}

#[test]
fn a_tool_that_some_clients_would_now_miss_is_a_difference() {
    let (pin, mut live) = (pin_of(&[("t", "{}")]), pin_of(&[("t", "{}")]));
    live.tools.get_mut("t").unwrap().optional = true;
    assert_eq!(compare(&pin, &live, &Definition::default()).changed, ["t"]);
    assert!(compare(&live, &pin, &Definition::default()).is_empty());
}

#[test]
fn a_withheld_form_covers_the_original_and_not_its_redacted_text() {
    let mut redactor = Redactor::default();
    redactor.add("12345678");
    let original = form::of(r#"{"12345678": ["key 12345678", 12345678], "title": "a\n b"}"#);
    let pinned = PinRedactor(vec![redactor]).apply(original.clone());
    let text = pinned.definition.to_string();
    assert!(!text.contains("12345678") && text.contains(r"a\n b"), "{text}");
    assert!(form::covers(&pinned, &original) && !form::covers(&pinned, &form::of(&text)));
}

#[test]
fn every_grant_is_drift() {
    let changes: [fn(&mut Definition); _] = [
        |it| it.sandbox.kind = Backend::None,
        |it| it.sandbox.workspace = Workspace::Dir("/srv".into()),
        |it| it.sandbox.read_only = true,
        |it| it.sandbox.ro.push("/srv".into()),
        |it| it.sandbox.rw.push("/srv".into()),
        |it| it.sandbox.hide.push("/srv".into()),
        |it| it.sandbox.git_write = true,
        |it| it.sandbox.browser = true,
        |it| it.sandbox.network = true,
        |it| it.sandbox.user = "0:0".parse().ok(),
        |it| it.sandbox.allow_hosts.push("example.com".into()),
        |it| it.sandbox.secrets.push("TOKEN@example.com".parse().unwrap()),
        |it| it.server.env_passthrough.push("TOKEN".into()),
        |it| it.server.env_expanded.push("TOKEN".into()),
        |it| drop(it.server.env_from.insert("KEY".into(), "TOKEN".into())),
    ];
    let policy = SandboxConfig { kind: Backend::Auto, ..Default::default() };
    let approved = Definition::new(Default::default(), policy);
    let pin = Pin { grants: grants::of(&approved), ..Pin::default() };
    assert!(launch_drift(&pin, &approved, &Plan::default()).is_empty());
    for (index, change) in changes.into_iter().enumerate() {
        let mut now = approved.clone();
        change(&mut now);
        assert_eq!(launch_drift(&pin, &now, &Plan::default()).changed, ["(grants)"], "{index}");
    }
}

#[test]
fn code_is_judged_by_version_and_hash_and_by_id_or_digest() {
    let definition = Definition::default();
    let mut pin = Pin { grants: grants::of(&definition), ..Pin::default() };
    let package = |version: &str, hash: Option<&str>| PinnedPackage {
        version: Some(version.into()),
        integrity: hash.map(Into::into),
        ..Default::default()
    };
    let image = |id: &str, digest: &str| PinnedImage {
        id: id.into(),
        digest: Some(digest.into()),
        ..Default::default()
    };
    (pin.code.package, pin.code.image) =
        (Some(package("1", Some("sha256:x"))), Some(image("i", "d")));
    let changed = |package, image| {
        let mut plan = Plan::default();
        (plan.details.code.package, plan.details.code.image) = (package, image);
        launch_drift(&pin, &definition, &plan).changed
    };
    assert!(changed(Some(package("1", None)), Some(image("j", "d"))).is_empty());
    assert_eq!(changed(Some(package("1", Some("y"))), Some(image("i", "e"))), ["(package)"]);
    let both = ["(image)", "(package)"];
    assert_eq!(changed(Some(package("2", None)), Some(image("j", "e"))), both);
    assert_eq!(changed(None, None), both);

    let mut live = pin.clone();
    live.code.package = Some(package("1", None));
    pin.code.package = Some(package("1", Some("sha512-x")));
    assert_eq!(compare(&pin, &live, &definition).changed, ["(package)"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 2_048,
        ..Default::default()
    })]

    #[test]
    fn hints_that_pass_take_no_capability_away(before: [Option<bool>; 3], now: [Option<bool>; 3]) {
        let dangers = |[read_only, destructive, open_world]: [Option<bool>; 3]| {
            let declared = [destructive == Some(true), open_world == Some(true)];
            let strict = [destructive.unwrap_or(read_only != Some(true)), open_world != Some(false)];
            [declared, strict, [read_only != Some(true); 2]].concat()
        };
        if form::covers(&hinted(before), &hinted(now)) {
            prop_assert!(dangers(before).into_iter().zip(dangers(now)).all(|(had, has)| has || !had));
        }
    }

    #[test]
    fn any_other_description_is_drift_and_shows_in_an_inert_diff(old in "(?s).{0,8}", more in "(?s).{1,3}") {
        let [before, now] = [old.clone(), old + &more].map(|text| json!({"description": text}).to_string());
        prop_assert!(drifts(&before, &now) && !drifts(&now, &now));
        let shown = diff(&more, Some(&pin_of(&[(&more, &before)])), Some(&pin_of(&[(&more, &now)])));
        let signs: String = shown.lines().filter_map(|line| line.chars().next()).collect();
        prop_assert_eq!(signs, "@  -+  ");
        prop_assert_eq!(mecha_env::inert(&shown), shown);
    }

    #[test]
    fn a_diff_holds_both_sides_whole(old in "[abc]{0,12}", new in "[abc]{0,12}") {
        let [old, new] = [&old, &new].map(|text| text.split_inclusive(|_| true).collect::<Vec<_>>());
        let edits = super::diff::edits(&old, &new);
        for (side, other) in [(old, '+'), (new, '-')] {
            let kept = edits.iter().filter(|(sign, _)| *sign != other).map(|(_, line)| *line);
            prop_assert_eq!(kept.collect::<Vec<_>>(), side);
        }
    }
}
