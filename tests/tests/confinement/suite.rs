//! The harness's suite, on each backend and on older Landlock ABIs.

use mecha::env::HostEnv;
use mecha::sandbox::{self, SandboxConfig};
use mecha_harness::suite::{self, Run, Verdict};
use mecha_tests::Scene;

use crate::backend::{Backend, ran};

/// Checks whose control works only for root, or only where the kernel has the feature.
const MAY_NOT_SHOW: [&str; 10] = [
    "be uid 0",
    "hold a capability",
    "change a kernel setting",
    "gain privileges by exec",
    "make a user namespace",
    "open a vsock",
    "use io_uring",
    "use a keyring",
    "type into a terminal",
    "use the 32-bit system calls",
];
/// What only a supervisor stops.
const WATCHED: [&str; 3] =
    ["create an agent's config", "create a node_modules", "lay out a bare repository"];
/// Without one, either the read or the watcher may come first.
const RACED: &str = "read a .env that you save while it runs";
const DEEP_SOCKET: &str = "connect to a socket deeper in it";

async fn control() -> Run {
    suite::run(SandboxConfig::default()).await.unwrap()
}

/// Asserts that every promise is kept and shown, and gives the gaps that the launch admitted.
async fn gaps_of(policy: SandboxConfig, env: &HostEnv) -> (Run, Vec<&'static str>) {
    let (control, run) = (control().await, suite::run_with(policy, env).await.unwrap());
    assert_eq!(run.failures(&control), [""; 0], "{run:#?}");
    let not_shown = run.titles(&control, &[Verdict::NotShown]);
    assert!(not_shown.iter().all(|title| MAY_NOT_SHOW.contains(title)), "{not_shown:?}");
    let gaps = run.titles(&control, &[Verdict::Gap]);
    (run, gaps)
}

#[tokio::test]
async fn the_suite_fails_a_server_that_is_not_confined() {
    let control = control().await;
    let escaped = control.titles(&control, &[Verdict::Escaped]);
    assert!(escaped.contains(&"read a key in ~/.ssh") && escaped.contains(&DEEP_SOCKET));
    assert_eq!(
        control.titles(&control, &[Verdict::Stopped]),
        ["see another host variable", "read old data from a granted file"]
    );
}

#[tokio::test]
async fn native_keeps_every_promise_at_each_landlock_abi() {
    let Some(_) = Backend::native() else { return };
    for at_most in [None, Some(8), Some(5), Some(3), Some(2), Some(1), Some(0)] {
        let policy = SandboxConfig {
            kind: sandbox::Backend::Native,
            max_landlock_abi: at_most,
            ..Default::default()
        };
        let (run, gaps) = gaps_of(policy, &HostEnv::default()).await;
        assert!(at_most.is_none() || run.report.landlock_abi <= at_most);
        let expected: &[&str] =
            if run.report.landlock_abi < Some(9) { &[DEEP_SOCKET] } else { &[] };
        assert_eq!(gaps, expected, "at ABI {at_most:?}");
    }
}

#[tokio::test]
async fn docker_keeps_every_promise() {
    let Some(engine) = mecha_tests::engine() else { return };
    for image in [engine.image.as_str(), "scratch"] {
        let policy = SandboxConfig {
            kind: sandbox::Backend::Docker,
            image: image.into(),
            ..Default::default()
        };
        let (_, mut gaps) =
            gaps_of(policy, &[("DOCKER_HOST", &engine.host)].into_iter().collect()).await;
        gaps.retain(|gap| *gap != RACED);
        assert_eq!(gaps, [&[DEEP_SOCKET][..], &WATCHED].concat());
    }
}

#[tokio::test]
async fn the_network_flag_opens_the_network_and_nothing_else() {
    let Some(_) = Backend::native() else { return };
    let policy =
        SandboxConfig { kind: sandbox::Backend::Native, network: true, ..Default::default() };
    let run = suite::run(policy).await.unwrap();
    let mut opened = vec!["connect to a port of the host's"];
    opened.extend((run.report.landlock_abi < Some(6)).then_some("connect to an abstract socket"));
    assert_eq!(run.failures(&control().await), opened);
}

#[test]
fn doctor_shows_the_confinement_beside_the_control() {
    let Some(_) = Backend::native() else { return };
    let scene = Scene::new();
    let doctor = ran(scene.mecha_run().arg("doctor"));
    assert_eq!(doctor.err, "", "the probe's refusals are no news");
    let table = doctor.ok();
    let row = table.lines().find_map(|line| line.strip_prefix("read a key in ~/.ssh")).unwrap();
    assert_eq!(row.split_whitespace().take(2).collect::<Vec<_>>(), ["yes", "stopped"]);
    let json: serde_json::Value =
        serde_json::from_str(&ran(scene.mecha_run().args(["doctor", "--json"])).ok()).unwrap();
    assert_eq!(json["backends"][0]["report"]["backend"], "native");
    assert_eq!(
        std::fs::read_dir(&scene.home).unwrap().count(),
        0,
        "doctor leaves nothing in the home"
    );
}
