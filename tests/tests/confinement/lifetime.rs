//! Nothing outlives the launcher, and signals and statuses pass through.

use std::fs::File;

use mecha_tests::Scene;
use rustix::process::{Pid, Signal, kill_process};

use crate::backend::{Backend, eventually, ran};
use crate::shell::Shell;

/// A grandchild in a session of its own that ignores SIGTERM. It holds a lock for as long as it
/// lives, and gives up by itself once the lock file is gone.
pub(crate) const DETACH: &str = "touch lock; setsid flock lock sh -c \"trap '' TERM HUP; while test -e lock; do sleep 0.1; done\" &";

pub(crate) fn grandchild_lives(scene: &Scene) -> bool {
    File::open(scene.workspace.join("lock")).is_ok_and(|lock| lock.try_lock().is_err())
}

fn with_grandchild(backend: &Backend, scene: &Scene) -> Shell {
    let mut shell = Shell::start(backend, scene, &[]);
    shell.run(DETACH);
    eventually("the grandchild starts", || grandchild_lives(scene));
    shell
}

#[test]
fn sigkill_of_the_launcher_leaves_no_process() {
    let scene = Scene::new();
    scene.command("sh").args(["-c", DETACH]).status().unwrap();
    eventually("the control survives its parent", || grandchild_lives(&scene));
    for backend in Backend::all().into_iter().chain([Backend::none()]) {
        let scene = Scene::new();
        let mut shell = with_grandchild(&backend, &scene);
        // The shell's input stays open, so it is not EOF that ends it.
        let _input = shell.launcher.stdin.take();
        shell.launcher.kill().unwrap();
        eventually("the grandchild is gone", || !grandchild_lives(&scene));
    }
}

#[test]
fn when_the_launcher_exits_the_servers_children_are_gone() {
    for backend in Backend::all().into_iter().chain([Backend::none()]) {
        let scene = Scene::new();
        assert_eq!(with_grandchild(&backend, &scene).end().0, Some(0));
        assert!(!grandchild_lives(&scene));
    }
}

#[test]
fn an_unconfined_server_does_not_outlive_its_helper() {
    let scene = Scene::new();
    let mut shell = Shell::start(&Backend::none(), &scene, &[]);
    shell.run(&DETACH.replace("setsid ", ""));
    eventually("the grandchild starts", || grandchild_lives(&scene));
    let _input = shell.launcher.stdin.take();
    let helper = ran(scene.command("pgrep").args(["-P", &shell.launcher.id().to_string()])).ok();
    kill_process(Pid::from_raw(helper.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    eventually("the grandchild is gone", || !grandchild_lives(&scene));
    assert!(shell.end().1.contains("helper was ended"));
}

#[test]
fn with_no_helper_a_killed_launcher_still_takes_the_servers_group_along() {
    let scene = Scene::new();
    let script = format!("{} wait", DETACH.replace("setsid ", ""));
    let copy = std::env::current_exe().unwrap().with_file_name("helperless");
    let mut helperless =
        scene.command(if copy.exists() { copy } else { env!("CARGO_BIN_EXE_helperless").into() });
    let mut launcher = helperless.args(["", "s", &script]).spawn().unwrap();
    eventually("the grandchild starts", || grandchild_lives(&scene));
    let children = || ran(scene.command("pgrep").args(["-P", &launcher.id().to_string()])).ok();
    eventually("the watchdog starts", || children().lines().count() == 2);
    launcher.kill().and_then(|()| launcher.wait()).unwrap();
    eventually("the grandchild is gone", || !grandchild_lives(&scene));
}

#[test]
fn the_server_does_not_outlive_its_monitor() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let mut shell = with_grandchild(&native, &scene);
    let _input = shell.launcher.stdin.take();
    let launcher = shell.launcher.id();
    let monitor = ran(scene.command("pgrep").args(["-P", &launcher.to_string()])).ok();
    kill_process(Pid::from_raw(monitor.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    eventually("the grandchild is gone", || !grandchild_lives(&scene));
    assert!(shell.end().1.contains("helper was ended"));
}

/// The launcher is stopped, so it is not the launcher that ends the sandbox.
#[test]
fn the_sandbox_ends_with_the_seccomp_supervisor_and_nothing_slips_through() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let mut shell = with_grandchild(&native, &scene);
    shell.run("while test -e lock; do true > .mcp.json; true > ordinary; done &");
    eventually("the control is written", || scene.workspace.join("ordinary").exists());
    let _input = shell.launcher.stdin.take();
    let launcher = Pid::from_child(&shell.launcher);
    let monitor = ran(scene.command("pgrep").args(["-P", &launcher.to_string()])).ok();
    let threads = std::fs::read_dir(format!("/proc/{monitor}/task")).unwrap().count();
    assert_eq!(threads, 2, "the monitor and its seccomp supervisor");

    kill_process(launcher, Signal::STOP).unwrap();
    kill_process(Pid::from_raw(monitor.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    eventually("the grandchild is gone", || !grandchild_lives(&scene));
    assert!(!scene.workspace.join(".mcp.json").exists());
    kill_process(launcher, Signal::CONT).unwrap();
    assert!(shell.end().1.contains("helper was ended"));
}

#[test]
fn a_server_can_be_ended_while_its_helpers_are_stopped() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let script = "trap 'exit 7' TERM; touch ready; while :; do sleep 0.05; done";
    let mut launcher = native.command(&scene, &[]).args(["sh", "-c", script]).spawn().unwrap();
    eventually("the trap is set", || scene.workspace.join("ready").exists());
    let child_of = |parent: &str| ran(scene.command("pgrep").args(["-P", parent])).ok();
    let monitor = child_of(&launcher.id().to_string());
    for helper in [child_of(&monitor), monitor] {
        kill_process(Pid::from_raw(helper.parse().unwrap()).unwrap(), Signal::STOP).unwrap();
    }
    kill_process(Pid::from_child(&launcher), Signal::TERM).unwrap();
    eventually("the launcher ends", || launcher.try_wait().unwrap().is_some());
    assert_eq!(launcher.wait().unwrap().code(), Some(7));
}

#[test]
fn signals_reach_the_server_and_its_status_comes_back() {
    for backend in Backend::all().into_iter().chain([Backend::none()]) {
        let scene = Scene::new();
        assert_eq!(backend.sh(&scene, &[], "exit 42").code, Some(42));
        assert_eq!(
            backend.sh(&scene, &[], "kill -USR1 $$").code,
            Some(128 + Signal::USR1.as_raw())
        );
        let script = "trap 'exit 7' TERM; touch ready; while :; do sleep 0.05; done";
        let mut launcher = backend
            .command(&scene, &[])
            .args(["sh", "-c", script])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        eventually("the trap is set", || scene.workspace.join("ready").exists());
        kill_process(Pid::from_child(&launcher), Signal::TERM).unwrap();
        assert_eq!(launcher.wait().unwrap().code(), Some(7));
    }
}

#[test]
fn inherited_signal_settings_neither_lose_the_status_nor_reach_the_server() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let script = "grep -q '^SigIgn:.0*$' /proc/self/status && exit 42";
    for setting in ["--block-signal=CHLD", "--ignore-signal=CHLD", "--ignore-signal=RTMIN"] {
        let launcher = native.command(&scene, &[]);
        let mut command = scene.command("timeout");
        command.args(["--signal=KILL", "30", "env", setting]).arg(launcher.get_program());
        command.args(launcher.get_args()).args(["sh", "-c", script]);
        assert_eq!(ran(&mut command).code, Some(42), "{setting}");
    }
}

#[test]
fn a_server_may_use_every_core_that_its_launcher_may() {
    let Some(native) = Backend::native() else { return };
    let (scene, script) = (Scene::new(), "grep Cpus_allowed_list /proc/self/status");
    let outside = ran(scene.command("sh").args(["-c", script])).ok();
    for _ in 0..10 {
        assert_eq!(native.sh(&scene, &[], script).ok(), outside);
    }
}

#[test]
fn orphans_are_reaped() {
    for backend in Backend::all().into_iter().chain([Backend::none()]) {
        let scene = Scene::new();
        let mut shell = Shell::start(&backend, &scene, &[]);
        shell.run("sleep 0.1 & echo $! > orphan");
        eventually("the orphan is reaped", || {
            shell.run("test -e /proc/$(cat orphan)") == Some(false)
        });
    }
}

#[test]
fn a_file_that_is_no_program_is_not_handed_to_a_shell() {
    for backend in Backend::native().into_iter().chain([Backend::none()]) {
        let scene = Scene::new();
        scene.write("script", "echo started\n");
        ran(scene.command("chmod").args(["+x", "script"])).ok();
        let ran = ran(backend.command(&scene, &[]).arg("./script"));
        assert!(ran.code == Some(126) && ran.out.is_empty(), "{ran:#?}");
    }
}
