//! However a launch ends, its container is removed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use mecha::mcp::McpClient;
use mecha::sandbox::Stdio;
use mecha_harness::wait::{PATIENCE, within};
use rustix::process::{Pid, Signal, kill_process};

use crate::run::{Launcher, ran};
use crate::site::{SERVER, Site};

/// Echoes, and outlasts both EOF and SIGTERM.
const STUBBORN: &str = "trap '' TERM; cat; exec sleep 600";

fn of_site(site: &Site) -> Vec<String> {
    site.containers(&format!("mecha.server={}", site.name))
}

fn own_data(site: &Site) -> PathBuf {
    site.scene.home.join(".local/share")
}

/// How many containers the launchers with this data directory are answerable for.
fn leases(data: &Path) -> usize {
    let entries = std::fs::read_dir(data.join("mecha/containers/v1/leases")).into_iter().flatten();
    entries.flatten().filter(|entry| entry.path().extension() == Some("json".as_ref())).count()
}

fn stubborn(site: &Site) -> Command {
    let mut command = site.mecha_run(&["--name", &site.name], &["sh", "-c", STUBBORN]);
    command.env("RUST_LOG", "error");
    command
}

#[tokio::test]
async fn a_hundred_launches_leave_no_container() {
    let Some(site) = Site::new() else { return };
    let (sandbox, workspace) = (site.sandbox(site.policy()), &site.scene.workspace);
    let server = site.server(SERVER);

    let began = Instant::now();
    let mut first = Launcher::echoing(&mut site.mecha_run(&["--name", &site.name], &["cat"]));
    let by_mecha_run = began.elapsed();
    assert_eq!(of_site(&site).len(), 1, "the label finds a container");
    assert!(first.0.wait().unwrap().success());

    // Killed launchers have data directories of their own, so no later launch sweeps up for them.
    let data: Vec<_> = (0..33).map(|round| site.scene.root.join(format!("data-{round}"))).collect();
    let (mut cancelled, mut orphaned) = (0, 0);
    for (round, data) in (0..).zip(&data) {
        let began = Instant::now();
        let client = McpClient::connect(&server, &sandbox, workspace).await.unwrap();
        let by_library = began.elapsed();
        client.close().await;

        // The cuts are spread over a whole start-up, to fall on each of its steps.
        let connect = McpClient::connect(&server, &sandbox, workspace);
        let timed_out = tokio::time::timeout(by_library * round / 32, connect).await.is_err();
        cancelled += usize::from(timed_out && leases(&own_data(&site)) > 0);

        let launcher = Launcher::spawn(stubborn(&site).env("XDG_DATA_HOME", data));
        tokio::time::sleep(by_mecha_run * round / 16).await;
        orphaned += leases(data);
        drop(launcher);
    }
    assert!(cancelled > 0 && orphaned > 0, "{cancelled} and {orphaned} cuts met a container");
    // Cancelled starts are cleaned up by this runtime, which has to keep turning.
    let wait = move || {
        within(PATIENCE, "every lease is released", || leases(&own_data(&site)) == 0);
        within(PATIENCE, "every container is removed", || of_site(&site).is_empty());
    };
    tokio::task::spawn_blocking(wait).await.unwrap();
}

#[test]
fn a_container_is_gone_within_five_seconds_of_its_launchers_sigkill() {
    let Some(site) = Site::new() else { return };
    let mut launcher = Launcher::echoing(&mut stubborn(&site));
    drop(launcher.0.stdin.take());
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(site.containers(&format!("mecha.launcher={}", launcher.0.id())).len(), 1);
    assert_eq!((of_site(&site).len(), leases(&own_data(&site))), (1, 1), "it outlasts EOF");
    drop(launcher);
    within(Duration::from_secs(5), "the container is removed", || of_site(&site).is_empty());
    within(PATIENCE, "the lease is released", || leases(&own_data(&site)) == 0);
}

#[test]
fn sigterm_reaches_the_server_and_its_container_is_removed() {
    let Some(site) = Site::new() else { return };
    let mut launcher = Launcher::echoing(&mut site.mecha_run(&["--name", &site.name], &["cat"]));
    let _open = launcher.0.stdin.take();
    kill_process(Pid::from_child(&launcher.0), Signal::TERM).unwrap();
    assert_eq!(launcher.0.wait().unwrap().code(), Some(143));
    assert_eq!(of_site(&site), [""; 0]);
}

#[tokio::test]
async fn a_start_that_the_engine_fails_leaves_no_container() {
    let Some(site) = Site::new() else { return };
    let mut server = site.server(&["true"]);
    let dir = site.scene.workspace.join("gone");
    std::fs::create_dir(&dir).unwrap();
    server.cwd = Some(dir.clone());
    let launch = site.sandbox(site.policy()).prepare(&server, &site.scene.workspace).await.unwrap();
    // The engine creates the container, and then finds that it cannot enter this.
    std::fs::remove_dir(&dir).and_then(|()| std::fs::write(&dir, "")).unwrap();
    let error = launch.start(Stdio::Piped).await.unwrap_err();
    assert!(error.cause().contains("could not start the container"), "{error}");
    assert_eq!((of_site(&site), leases(&own_data(&site))), (Vec::new(), 0));
}

/// The copy beside this test, where it runs away from the checkout, or else Cargo's.
fn helperless(site: &Site, script: &str) -> Command {
    let copy = std::env::current_exe().unwrap().with_file_name("helperless");
    let mut command =
        site.command(if copy.exists() { copy } else { env!("CARGO_BIN_EXE_helperless").into() });
    // An installed `mecha-run` would serve as the helper.
    command.env_remove("PATH").args([&site.engine.image, &site.name, script]);
    command
}

#[test]
fn without_a_helper_the_next_launch_sweeps_a_dead_owners_container_and_no_other() {
    let Some(site) = Site::new() else { return };
    let mut living = Launcher::echoing(&mut helperless(&site, "cat"));
    let of_the_living = of_site(&site);
    drop(Launcher::echoing(&mut helperless(&site, STUBBORN)));
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(of_site(&site).len(), 2, "nothing else removes it");

    ran(&mut helperless(&site, "true")).ok();
    assert_eq!(of_site(&site), of_the_living);
    assert!(living.echoes());
    assert_eq!(living.0.wait().unwrap().code(), Some(0));
    assert_eq!((of_site(&site), leases(&own_data(&site))), (Vec::new(), 0));
}
