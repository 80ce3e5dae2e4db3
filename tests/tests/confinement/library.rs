//! The native backend from the library.

use std::time::Duration;

use mecha::config::McpServerConfig;
use mecha::sandbox::Stdio;
use mecha::sandbox::{self, Launch, Sandbox, SandboxConfig};
use mecha_tests::{Scene, mecha_run};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::backend::{Backend, eventually, text};
use crate::lifetime::{DETACH, grandchild_lives};

async fn launch(scene: &Scene, policy: SandboxConfig, script: &str) -> Launch {
    let server = McpServerConfig {
        command: "sh".into(),
        args: vec!["-c".into(), script.into()],
        ..Default::default()
    };
    let host = [("HOME", text(&scene.home)), ("PATH", Scene::PATH)].into_iter().collect();
    Sandbox::new(policy).with_host_env(host).prepare(&server, &scene.workspace).await.unwrap()
}

fn native() -> Option<SandboxConfig> {
    Backend::native()
        .map(|_| SandboxConfig { kind: sandbox::Backend::Native, ..Default::default() })
}

#[tokio::test]
async fn a_server_outlives_the_thread_that_started_it() {
    for policy in native().into_iter().chain([SandboxConfig::default()]) {
        let scene = Scene::new();
        let launch = launch(&scene, policy, "cat").await;
        let runtime = tokio::runtime::Handle::current();
        let thread = std::thread::spawn(move || runtime.block_on(launch.start(Stdio::Piped)));
        let mut process =
            tokio::task::spawn_blocking(|| thread.join()).await.unwrap().unwrap().unwrap();
        tokio::time::sleep(Duration::from_millis(100)).await;
        process.stdin.as_mut().unwrap().write_all(b"x").await.unwrap();
        assert_eq!(process.stdout.as_mut().unwrap().read_u8().await.unwrap(), b'x');
    }
}

#[tokio::test]
async fn dropping_the_process_ends_all_that_it_started() {
    let Some(policy) = native() else { return };
    let scene = Scene::new();
    let process = launch(&scene, policy, &format!("{DETACH} sleep 60"))
        .await
        .start(Stdio::Piped)
        .await
        .unwrap();
    eventually("the grandchild starts", || grandchild_lives(&scene));
    drop(process);
    tokio::task::spawn_blocking(move || eventually("it is gone", || !grandchild_lives(&scene)))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_server_that_ignores_eof_and_sigterm_is_killed() {
    let Some(policy) = native() else { return };
    let scene = Scene::new();
    let script = "trap 'touch termed' TERM; echo; while :; do sleep 0.02; done";
    let mut process = launch(&scene, policy, script).await.start(Stdio::Piped).await.unwrap();
    process.stdout.as_mut().unwrap().read_u8().await.unwrap();
    assert_eq!(process.stop(Duration::from_secs(1)).await.signal, Some(9));
    assert!(scene.workspace.join("termed").exists());
}

#[tokio::test]
async fn an_unconfined_server_starts_with_a_helper_that_is_of_no_use() {
    for helper in ["/bin/true", "/nonexistent"] {
        let scene = Scene::new();
        let policy = SandboxConfig { helper: Some(helper.into()), ..Default::default() };
        let mut process = launch(&scene, policy, "exit 7").await.start(Stdio::Piped).await.unwrap();
        assert!(process.report().gaps.iter().any(|gap| gap.contains("no helper")));
        assert_eq!(process.wait().await.code, Some(7));
    }
}

#[tokio::test]
async fn a_named_helper_is_used_and_a_wrong_one_starts_nothing() {
    let Some(policy) = native() else { return };
    let scene = Scene::new();
    let start = async |helper| {
        let policy = SandboxConfig { helper: Some(helper), ..policy.clone() };
        launch(&scene, policy, "touch started").await.start(Stdio::Piped).await
    };
    for (helper, words) in
        [("/bin/true".into(), "without an answer"), ("/nonexistent".into(), "No such file")]
    {
        let error = start(helper).await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert!(!scene.workspace.join("started").exists());
    assert_eq!(start(mecha_run()).await.unwrap().wait().await.code, Some(0));
    assert!(scene.workspace.join("started").exists());
}
