//! A prepared package stays as it is, whatever happens around it.

use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;

use crate::listener::TOKEN;
use crate::world::{World, answer, assert_has};

#[test]
fn a_version_stays_and_asks_the_registry_nothing_until_it_is_upgraded() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "p"}), &[]);
    assert_eq!(world.run("-- npx -y p@latest"), "p@1.0.0");
    assert!(!world.registry.take_requests().is_empty());
    world.publish(json!({"name": "p", "version": "2.0.0"}), &[]);
    assert_eq!(world.run("-- npx -y p@latest"), "p@1.0.0");
    assert_has(&world.run("explain -- npx -y p@latest"), "1.0.0");
    assert_eq!(world.registry.take_requests(), [""; 0]);
    world.run("upgrade --yes -- npx -y p@latest");
    assert_eq!(world.run("-- npx -y p@latest"), "p@2.0.0");
}

#[test]
fn the_package_is_read_only() {
    let Some(world) = World::new() else { return };
    let cli = "#!/usr/bin/env node\nrequire('fs').appendFile(__filename, '\\n', (error) => console.log(error?.code ?? 'written'))";
    world.publish(json!({"name": "p"}), &[("cli.js", cli)]);
    assert_eq!(world.run("-- npx p"), "EROFS");
    assert_eq!(answer(&mut world.command("npx -y p")), "written");
}

#[test]
fn two_first_launches_at_once_install_it_once() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "p"}), &[]);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(world.run("-- npx p"), "p@1.0.0"));
        }
    });
    assert_eq!(
        world.registry.take_requests().iter().filter(|path| path.ends_with(".tgz")).count(),
        1
    );
}

#[test]
fn a_launch_that_is_killed_while_it_installs_leaves_the_store_sound() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "q"}), &[]);
    world.publish(json!({"name": "p", "dependencies": {"q": "1"}}), &[]);
    // The registry never finishes reading a pipe, so the download stops half way.
    let tarball = world.served("private/q-1.0.0.tgz");
    fs::remove_file(&tarball).unwrap();
    answer(world.command("mkfifo").arg(&tarball));
    let mut launch =
        world.mecha_run("-- npx p").stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while !world.registry.take_requests().iter().any(|path| path.ends_with("q-1.0.0.tgz")) {
        assert!(launch.try_wait().unwrap().is_none() && Instant::now() < deadline);
        thread::sleep(Duration::from_millis(20));
    }
    launch.kill().unwrap();
    launch.wait().unwrap();
    let holders = answer(world.command(&format!("grep -rlsF {TOKEN}")).arg(&world.scene.home));
    assert_eq!(holders, format!("{}/.npmrc", world.scene.home.display()));

    fs::remove_file(&tarball).unwrap();
    world.publish(json!({"name": "q"}), &[]);
    assert_eq!(world.run("-- npx p"), "p@1.0.0");
}

#[test]
fn a_full_disk_leaves_the_earlier_version_and_no_leftovers() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "p"}), &[]);
    world.publish(json!({"name": "p", "version": "2.0.0"}), &[("big", &"x".repeat(6 << 20))]);
    // The store is a small file system, in a mount namespace of the test's own.
    let script = r#"
        mkdir -p ~/.cache && mount -t tmpfs -o size=4m none ~/.cache || exit
        "$0" -- npx p@1 && ! "$0" -- npx p@2 2> failure && "$0" -- npx p@1 &&
        test "$(du -sm ~/.cache | cut -f1)" -le 1 &&
        mount -t tmpfs -o remount,size=64m none ~/.cache && "$0" -- npx p@2"#;
    let mut command = world.command("unshare -Urm sh -c");
    assert_eq!(
        answer(command.arg(script).arg(mecha_tests::mecha_run())),
        "p@1.0.0\np@1.0.0\np@2.0.0"
    );
    assert_has(
        &fs::read_to_string(world.scene.workspace.join("failure")).unwrap().to_lowercase(),
        "no space left",
    );
}

#[test]
fn doctor_finds_the_pruned_package_of_a_protected_entry() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "p"}), &[]);
    let args = Vec::from_iter("serve --entry s --origin /a -- npx -y p".split(' '));
    let servers = json!({"mcpServers": {"s": {"command": mecha_tests::mecha_run(), "args": args}}});
    world.scene.write(world.scene.home.join(".claude.json"), servers.to_string());
    world.run("prepare -- npx -y p");
    world.run("doctor");
    world.run("store prune --all");
    world.registry.take_requests();
    let doctor = mecha_harness::ran(&mut world.mecha_run("doctor"));
    assert_has(&doctor.out, "its package p is not in the store");
    assert_eq!((doctor.code, world.registry.take_requests().len()), (Some(1), 0));
}
