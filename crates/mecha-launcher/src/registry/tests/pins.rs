//! Launches that differ from their pin.

use mecha_config::{Json, OnDrift, Pin, PinnedPackage};
use mecha_mcp::McpErrorKind;

use super::*;

/// The server `a`, pinned as it is, and then changed.
fn pinned(change: fn(&mut Definition, &mut Pin)) -> Definition {
    let (mut definition, mut pin) = (server("a"), Pin::default());
    pin.grants = ["workspace rw", "unconfined"].map(String::from).into();
    let forms = &mut pin.tools.entry("read".into()).or_default().forms;
    forms.push(Default::default());
    forms[0].definition = Json::Object(Vec::new());
    change(&mut definition, &mut pin);
    definition.set_pin(Some(pin));
    definition
}

fn wider() -> Definition {
    pinned(|definition, _| definition.sandbox.network = true)
}

#[tokio::test(start_paused = true)]
async fn other_grants_or_another_package_are_not_even_launched() {
    Rig::new([pinned(|_, _| {})]).await.call("a__read").await.expect("the control is in order");
    let repackaged = pinned(|_, pin| pin.code.package = Some(PinnedPackage::default()));
    for (definition, what) in [(wider(), "changed (grants)"), (repackaged, "changed (package)")] {
        let rig = Rig::new([definition]).await;
        let error = rig.call("a__read").await.unwrap_err();
        assert!(error.kind() == McpErrorKind::Drift && error.to_string().contains(what), "{error}");
        assert_eq!((rig.state("a"), rig.up("a").received()), ("dead", vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn under_alert_such_a_launch_serves_and_is_recorded() {
    let mut definition = wider();
    definition.on_drift = OnDrift::Alert;
    let mut rig = Rig::new([definition]).await;
    rig.call("a__read").await.unwrap();
    let changed = std::iter::from_fn(|| rig.events.try_next()).find_map(|event| match event.kind {
        EventKind::Violation { changed, .. } => Some(changed),
        _ => None,
    });
    assert_eq!(changed.unwrap(), ["(grants)"]);
}
