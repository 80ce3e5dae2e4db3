//! `upgrade --yes`: whatever befalls it, the line starts a whole package, the old or the new.

use serde_json::json;

use crate::job::Job;
use crate::python::User;
use crate::world::{World, answer};

/// Gives a wheel's module 3 MB of bytecode from little source, so that the disk fills as it compiles.
const SWELL: &str = r#"
import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    files = {name: wheel.read(name) for name in wheel.namelist()}
files["plain.py"] += b"".join(b"_ = '%04d' * 1000\n" % n for n in range(750))
with zipfile.ZipFile(sys.argv[1], "w") as wheel:
    for name, content in files.items():
        wheel.writestr(name, content)
"#;

#[test]
fn preparing_an_npm_package_survives_faults() {
    let Some(world) = World::new() else { return };
    let cli = "#!/usr/bin/env node\nconsole.log(require('fs').statSync(`${__dirname}/data`).size)";
    let publish = |version, size| {
        let files = [("cli.js", cli), ("data", &"x".repeat(size))];
        world.publish(json!({"name": "p", "version": version}), &files);
    };
    publish("1.0.0", 1);
    world.run("prepare -- npx p");
    publish("2.0.0", 2_000_000);
    let is_whole = || {
        world.registry.take_requests();
        let size = answer(world.mecha_run("--ephemeral -- npx p").env("MECHA_NO_HISTORY", "1"));
        assert!(size == "1" || size == "2000000", "{size}");
        assert!(!world.registry.take_requests().iter().any(|path| path.ends_with(".tgz")));
    };
    let job = Job::new(&world.scene, world.mecha_run("upgrade --yes -- npx p"));
    Job { is_slow: true, after_kill: &is_whole, after_full_disk: &is_whole, ..job }
        .survives_faults();
}

#[test]
fn preparing_a_python_package_survives_faults() {
    let Some(mut user) = User::new() else { return };
    mecha_harness::printed(&mut user.mecha_run("prepare -- uvx plain"));
    user.publish("2.0");
    let wheel = user.file("plain-2.0-py3-none-any.whl");
    mecha_harness::printed(user.command(user.bin.join("python"), "-c").arg(SWELL).arg(wheel));
    let is_whole = || {
        let asked = user.requests();
        let report = crate::python::report(
            user.mecha_run("--ephemeral -- uvx plain").env("MECHA_NO_HISTORY", "1"),
        );
        assert_eq!((&report["compiled"], user.requests()), (&json!(true), asked));
    };
    let job = Job::new(&user.scene, user.mecha_run("upgrade --yes -- uvx plain"));
    Job { is_slow: true, after_kill: &is_whole, after_full_disk: &is_whole, ..job }
        .survives_faults();
}
