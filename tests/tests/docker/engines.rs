//! Finding an engine, and doing without one.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use mecha_tests::{Scene, mecha_run, peers};

use crate::run::ran;
use crate::site::Site;

/// Read-only, since root is refused a writable workspace of its own before any engine is asked.
const START: [&str; 4] = ["--backend=docker", "--read-only", "--", "true"];

#[test]
fn without_an_engine_the_error_says_to_start_one() {
    let scene = Scene::new();
    let words = ["no Docker engine answers", "no-engine", "help: start Docker"];
    ran(scene.mecha_run().args(START)).failed(125, &words);
    ran(scene.mecha_run().arg("tools").args(START)).failed(8, &words);
}

#[test]
fn without_permission_the_error_names_the_group() {
    let scene = Scene::new();
    let socket = scene.root.join("closed.sock");
    drop(UnixListener::bind(&socket).unwrap());
    let start = || {
        // Root is let in everywhere, unless it gives up its capabilities.
        let is_root = rustix::process::geteuid().is_root();
        let mut command = scene.command("setpriv");
        command.args(is_root.then_some("--bounding-set=-dac_override")).arg(mecha_run());
        command.env("DOCKER_HOST", format!("unix://{}", socket.display()));
        ran(command.args(START))
    };
    start().failed(125, &["no Docker engine answers"]);
    fs::set_permissions(&socket, Permissions::from_mode(0o000)).unwrap();
    start().failed(125, &["permission to use the Docker engine", "help: join the group"]);
}

#[test]
fn the_engine_of_a_context_is_found() {
    let Some(site) = Site::new() else { return };
    let config = site.scene.root.join("docker-config");
    let config = config.to_str().unwrap();
    let docker =
        |args: &[&str]| site.docker(&[&["--config", config, "context"], args].concat()).ok();
    let stopped = format!("unix://{}/stopped.sock", site.scene.root.display());
    docker(&["create", "running", "--docker", &format!("host={}", site.engine.host)]);
    docker(&["create", "stopped", "--docker", &format!("host={stopped}")]);
    docker(&["use", "running"]);

    let start = |variables: &[(&str, &str)], expected: &str| {
        let variables = [&[("DOCKER_CONFIG", config)], variables].concat();
        // Asked first, so that a context that is missed does not lead to the user's own engine.
        let found = mecha_docker::engine_address(&variables.iter().copied().collect());
        assert_eq!(found.as_deref(), Some(expected));
        ran(site.mecha_run(&[], &["true"]).env_remove("DOCKER_HOST").envs(variables))
    };
    start(&[], &site.engine.host).ok();
    start(&[("DOCKER_CONTEXT", "stopped")], &stopped).failed(125, &[&stopped]);
    start(&[("DOCKER_HOST", &stopped)], &stopped).failed(125, &[&stopped]);
}

#[test]
fn an_engine_on_another_machine_is_refused_with_a_workspace() {
    let scene = Scene::new();
    let start = |host, flags: &[&str]| {
        let mut command = scene.mecha_run();
        ran(command.env("DOCKER_HOST", host).args(flags).args(START))
    };
    for host in ["tcp://build.invalid:2375", "ssh://me@build.invalid"] {
        start(host, &[]).failed(125, &["another machine", "--no-workspace"]);
    }
    // With nothing to mount it gets further, as far as SSH, which is never spoken.
    start("ssh://me@build.invalid", &["--no-workspace", "--ephemeral"]).failed(125, &["needs SSH"]);
}

#[test]
fn auto_falls_back_to_docker_and_says_so() {
    let (Some(site), Some(())) = (Site::with_image("python:3-slim"), peers::native()) else {
        return;
    };
    let in_container_after = |set_up: &str| {
        let mut command = site.command("unshare");
        command
            .args(["-Urm", "sh", "-c", &format!("{set_up} && exec \"$@\""), "sh"])
            .arg(mecha_run());
        // In that namespace the caller is root, who would need `--user` for anything writable.
        command.args(["--no-workspace", "--ephemeral", "--", "python3", "-c"]);
        ran(command.arg("import os; print(os.path.exists('/.dockerenv'))"))
    };
    let fallen_back = in_container_after("echo 0 > /proc/sys/user/max_user_namespaces");
    assert!(fallen_back.err.contains("note: "), "{fallen_back:#?}");
    assert!(fallen_back.err.contains("runs on Docker, since the native"), "{fallen_back:#?}");
    assert_eq!(fallen_back.ok(), "True");

    let native = in_container_after("true");
    assert!(!native.err.contains("Docker"), "{native:#?}");
    assert_eq!(native.ok(), "False");
}
