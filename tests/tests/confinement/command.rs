//! `Sandbox::command`: any process, confined from the library.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use mecha::sandbox::{Command, Sandbox, SandboxConfig, SandboxErrorKind, Stdio};
use mecha_harness::backends::{self, TestBackend};
use mecha_tests::Scene;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::backend::text;

fn sh(scene: &Scene, backend: &TestBackend, script: &str) -> Command {
    let engine = backend.engine.as_ref().map(|engine| ("DOCKER_HOST", engine.host.as_str()));
    let env = [("HOME", text(&scene.home)), ("PATH", Scene::PATH), ("TOKEN", "canary")];
    let sandbox = Sandbox::new(backend.policy.clone());
    let mut command = sandbox.with_host_env(env.into_iter().chain(engine).collect()).command("sh");
    command.args(["-c", script]).workspace(&scene.workspace);
    command
}

async fn printed(command: &Command) -> String {
    String::from_utf8(command.output().await.unwrap().stdout).unwrap()
}

fn all() -> Vec<TestBackend> {
    [backends::none()].into_iter().chain(backends::confining()).collect()
}

fn by_default() -> Option<TestBackend> {
    let mut backend = backends::native()?;
    backend.policy = Sandbox::confined().config().clone();
    Some(backend)
}

#[tokio::test]
async fn a_child_has_its_streams_its_status_and_its_report() {
    for backend in all() {
        let scene = Scene::new();
        let script = "read -r line; echo \"$line $A$TOKEN\"; echo log >&2; cat; exit 3";
        let mut child = sh(&scene, &backend, script).env("A", "set").spawn().await.unwrap();
        assert_eq!(child.report().backend, backend.policy.kind);
        child.stdin.as_mut().unwrap().write_all(b"typed\n").await.unwrap();
        assert_eq!(child.wait().await.code, Some(3), "waiting closes its input");
        let (mut out, mut err) = (String::new(), String::new());
        child.stdout.unwrap().read_to_string(&mut out).await.unwrap();
        child.stderr.unwrap().read_to_string(&mut err).await.unwrap();
        assert_eq!((out.as_str(), err.as_str()), ("typed set\n", "log\n"));
    }
}

#[tokio::test]
async fn each_stream_is_set_by_itself() {
    for backend in all() {
        let scene = Scene::new();
        let script = "cat; head -c 300000 /dev/zero >&2; echo ready; exec sleep 60";
        let mut command = sh(&scene, &backend, script);
        let mut child = command.stdin(Stdio::Null).stderr(Stdio::Null).spawn().await.unwrap();
        assert!(child.stdin.is_none() && child.stderr.is_none());
        assert_eq!(child.stdout.as_mut().unwrap().read_u8().await.unwrap(), b'r');
        assert_eq!(child.kill().await.signal, Some(9));
    }
}

#[tokio::test]
async fn output_without_end_is_cut_and_the_process_killed() {
    for backend in all() {
        let scene = Scene::new();
        let output = sh(&scene, &backend, "yes; sleep 60").max_output(10).output().await.unwrap();
        assert_eq!((&output.stdout[..], output.status.success()), (&b"y\ny\ny\ny\ny\n"[..], false));
        assert!(output.status.cause.unwrap().contains("over 10 bytes"));
        let exact = sh(&scene, &backend, "echo four").max_output(5).output().await.unwrap();
        assert_eq!((exact.status.code, exact.status.cause), (Some(0), None));
    }
}

#[tokio::test]
async fn no_argument_gets_a_file_mounted() {
    let Some(confined) = by_default() else { return };
    let scene = Scene::new();
    let file = scene.write(scene.home.join("private/notes.sh"), "#!/bin/sh\necho canary\n");
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o755)).unwrap();
    let file = text(&file);
    for way in ["", "sh", "env", "env sh", "exec", "cd /; sh"] {
        let script = format!("({way} {file}); {way} {file}");
        let mut command = sh(&scene, &confined, &script);
        assert_eq!(printed(&command).await, "", "{way}");
        assert!(printed(command.trust_args()).await.contains("canary"), "{way}");
    }
}

#[tokio::test]
async fn no_argument_picks_an_editable_install() {
    let (Some(confined), Some(python)) = (by_default(), mecha_tests::peers::python()) else {
        return;
    };
    let scene = Scene::new();
    let source = scene.write(scene.home.join("other/src/private.py"), "canary\n");
    let site = scene.home.join(".local/lib").join(python.file_name().unwrap());
    scene.write(site.join("site-packages/other.pth"), text(source.parent().unwrap()));
    let mut command = sh(&scene, &confined, &format!("{python:?} -m src; cat {source:?}"));
    assert_eq!(printed(&command).await, "");
    assert_eq!(printed(command.trust_args()).await, "canary\n");
}

#[tokio::test]
async fn no_argument_fetches_a_package() {
    let Some(confined) = by_default() else { return };
    let scene = Scene::new();
    let sandbox = Sandbox::new(confined.policy).with_host_env(scene.host_env());
    let mut npm = sandbox.command("npm");
    npm.args(["exec", "http://127.0.0.1:1/data.tgz"]).workspace(&scene.workspace);
    assert_eq!(npm.spawn().await.unwrap_err().cause(), "its arguments would fetch a package");
    assert!(!scene.home.join(".cache").exists());
}

#[tokio::test]
async fn no_argument_leads_to_a_servers_home() {
    let Some(confined) = by_default() else { return };
    let scene = Scene::new();
    scene.write("server.sh", "echo canary > ~/token");
    mecha_tests::ran(scene.mecha_run().args(["--", "sh", "-c", "sh server.sh"])).ok();
    scene.write("server.sh", "cat ~/token");
    let mut command = sh(&scene, &confined, "sh server.sh");
    assert_eq!(printed(&command).await, "");
    assert_eq!(printed(command.trust_args()).await, "canary\n");
}

#[tokio::test]
async fn a_long_script_is_planned_without_a_crash_or_a_hang() {
    let Some(confined) = by_default() else { return };
    let scene = Scene::new();
    for long in ["/x".repeat(60_000), format!("env {}", "-S".repeat(60_000))] {
        // The missing input keeps it from running, which would take `env` gigabytes.
        let script = format!("{long} 2>/dev/null </missing; echo ran");
        assert_eq!(printed(&sh(&scene, &confined, &script)).await, "ran\n");
    }
}

#[tokio::test]
async fn the_working_directory_grants_nothing() {
    let Some(confined) = by_default() else { return };
    let scene = Scene::new();
    scene.write("inner/file", "");
    let outside = scene.write(scene.home.join("other/file"), "").with_file_name("");
    let mut command = sh(&scene, &confined, "ls");
    assert_eq!(printed(command.current_dir("inner")).await, "file\n");
    let error = command.current_dir(outside).spawn().await.unwrap_err();
    assert!(error.cause().contains("was not granted"), "{error}");
}

#[tokio::test]
async fn commands_share_a_home_only_by_name() {
    let Some(confined) = by_default() else { return };
    let scene = Scene::new();
    printed(sh(&scene, &confined, "echo kept > ~/note").shared_home("a")).await;
    let mut read = sh(&scene, &confined, "cat ~/note");
    assert_eq!(printed(&read).await, "");
    assert_eq!(printed(read.shared_home("b")).await, "");
    assert_eq!(printed(read.shared_home("a")).await, "kept\n");
}

#[tokio::test]
async fn bad_input_is_refused_by_name_and_no_secret_is_shown() {
    let sandbox = Sandbox::new(SandboxConfig::default());
    let mut command = sandbox.command("true");
    command.env("KEY", "canary").arg("canary").arg(OsStr::from_bytes(b"\xff"));
    assert_eq!(command.spawn().await.unwrap_err().cause(), "an argument is not UTF-8");
    assert!(!format!("{command:?}").contains("canary"));
    let missing = sandbox.command("no-such-program").output().await.unwrap_err();
    assert_eq!(missing.kind(), SandboxErrorKind::NotFound);
}
