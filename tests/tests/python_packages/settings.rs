//! The user's settings mean what they mean to uv, which is the control.

use crate::user::{User, assert_has, report};

#[test]
fn files_of_constraints_and_overrides_choose_the_version() {
    let Some(mut user) = User::new() else { return };
    user.publish("2.0");
    user.write("old.txt", "plain==1.0\n");
    for (variable, line) in [("UV_CONSTRAINT", "plain"), ("UV_OVERRIDE", "plain>=2")] {
        let confined = user.mecha_run(&format!("-- uvx {line}"));
        for mut command in [confined, user.command(user.bin.join("uvx"), line)] {
            command.env(variable, user.scene.home.join("old.txt"));
            assert_eq!(report(&mut command)["version"], "1.0", "{command:?}");
        }
    }
    user.scene.write("planted.txt", "");
    for (file, cause) in [("planted.txt", "a server could have written"), ("/no", "not exist")] {
        let ended = user.mecha_run("-- uvx extra").env("UV_CONSTRAINT", file).output().unwrap();
        assert_has(&String::from_utf8_lossy(&ended.stderr), cause);
    }
}

#[test]
fn the_global_python_counts_unless_the_line_names_one() {
    let Some(user) = User::new() else { return };
    user.scene.write(".python-version", "3.97\n");
    user.write(".config/uv/.python-version", "# chosen\n3.98\n");
    assert_has(&user.refusal("uvx plain"), "no Python 3.98");
    let control = user.command(user.bin.join("uvx"), "plain").output().unwrap();
    assert_has(&String::from_utf8_lossy(&control.stderr), "3.98");
    user.start("uvx --python 3 plain");
}

#[test]
fn settings_that_mecha_does_not_know_reach_uv() {
    let Some(user) = User::new() else { return };
    let ended = user.mecha_run("-- uvx plain").env("UV_TORCH_BACKEND", "abacus").output().unwrap();
    assert_has(&String::from_utf8_lossy(&ended.stderr), "abacus");
    let settings = "exclude-dependencies = ['extra']\nindex-url = 'http://HOST/simple'";
    user.write(".config/uv/uv.toml", &settings.replace("HOST", &user.host));
    let installed = &user.start("uvx plain[more]")["installed"];
    assert_eq!(installed, &serde_json::json!(["plain"]));
}

#[test]
fn a_variable_that_is_no_setting_of_uvs_cannot_be_read_by_a_requirement() {
    let Some(user) = User::new() else { return };
    let line = "http://HOST/simple/${UV_PUBLISH_TOKEN}/a-1-py3-none-any.whl";
    let ask = |mut command: std::process::Command| {
        command.env("UV_PUBLISH_TOKEN", "hunter2").output().unwrap();
        user.requests()
    };
    let asked = ask(user.mecha_run(&format!("-- uvx {line}")));
    assert!(asked.contains("a-1-py3") && !asked.contains("hunter2"), "{asked}");
    assert_has(&ask(user.command(user.bin.join("uvx"), line)), "hunter2");
}
