//! Which Python a package gets.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use mecha_tests::peers;
use serde_json::{Value, json};

use crate::user::{User, assert_has, printed, report};

/// Copies this machine's Python into `dir` as uv lays one out. Returns its name and uv's facts of it.
fn copy_python(user: &User, python: &Path, dir: &Path) -> (String, Value) {
    let code = "import json, os, sys; \
                print(json.dumps([*sys.version_info[:3], os.uname().machine, os.path.dirname(os.__file__)]))";
    let facts = report(user.scene.command(python).args(["-c", code]));
    let (major, minor, patch, machine, library): (u8, u8, u8, String, String) =
        serde_json::from_value(facts).unwrap();
    let name = format!("cpython-{major}.{minor}.{patch}-linux-{machine}-gnu");
    for (from, to) in [(python, "bin"), (Path::new(&library), "lib")] {
        let to = dir.join(&name).join(to);
        fs::create_dir_all(&to).unwrap();
        printed(user.scene.command("cp").arg("-rL").arg(from).arg(to));
    }
    symlink(python.file_name().unwrap(), dir.join(&name).join("bin/python3")).unwrap();
    let facts = json!({
        "name": "cpython", "arch": {"family": machine}, "os": "linux", "libc": "gnu",
        "major": major, "minor": minor, "patch": patch,
        "url": format!("http://{}/files/python.tar.gz", user.host),
    });
    (name, facts)
}

#[test]
fn a_python_that_uv_manages_is_used() {
    let Some((user, python)) = User::new().zip(peers::python()) else { return };
    let managed = user.scene.home.join(".local/share/uv/python");
    let prefix = json!(managed.join(copy_python(&user, &python, &managed).0));
    assert_eq!(user.start("uvx sourced")["prefix"], prefix);
    assert_ne!(user.start("uvx --no-managed-python plain")["prefix"], prefix);
}

#[test]
fn a_python_that_is_missing_is_downloaded_into_the_store() {
    let Some((user, python)) = User::new().zip(peers::python()) else { return };
    let dir = user.file("unpacked");
    let (name, facts) = copy_python(&user, &python, &dir);
    let mut tar = user.scene.command("tar");
    printed(
        tar.args(["--exclude=__pycache__", "--exclude=config-*", "-czf"])
            .arg(user.file("python.tar.gz"))
            .arg(&name)
            .current_dir(dir),
    );
    fs::write(user.file("pythons.json"), json!({name: facts}).to_string()).unwrap();

    let mut line = user.mecha_run("-- uvx --managed-python plain");
    line.env("UV_PYTHON_DOWNLOADS_JSON_URL", format!("http://{}/files/pythons.json", user.host));
    let started = report(line.env("UV_PYTHON_DOWNLOADS", "automatic"));
    assert_has(started["prefix"].as_str().unwrap(), "/.cache/mecha/");
}

#[test]
fn a_python_that_may_not_be_downloaded_is_named() {
    let Some(user) = User::new() else { return };
    assert_has(&user.refusal("uvx --python 3.98 plain"), "no Python 3.98");
    assert_has(&user.refusal("uvx future"), "no Python >=3.99");
}
