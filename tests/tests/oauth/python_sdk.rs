//! A server on the Python SDK 1.x, which is its own issuer.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use mecha_tests::peers;

use crate::user::User;

fn check(venv: &Path) {
    let user = User::new();
    let script = user.scene.write("python_sdk.py", include_str!("python_sdk.py"));
    let mut command = user.scene.command(venv.join("bin/python"));
    // It ends when its input does.
    command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let config = format!("[servers.docs]\nurl = {url:?}\noauth = true\n");
    user.scene.write(user.scene.home.join(".config/mecha/mecha.toml"), config);

    user.call("issued").failed(17, &["needs a login"]);
    user.login().ok();
    assert_eq!(user.call("issued").ok(), "1");
    user.age(1);
    assert_eq!(user.call("issued").ok(), "2");
    assert!(user.run(&["logout", "docs"]).ok().ends_with("its tokens are revoked"));
    server.wait().unwrap();
}

#[test]
fn it_is_logged_in_to_refreshed_and_logged_out_of() {
    let Some(venv) = peers::old_venv() else { return };
    check(&venv);
    // The benchmarks' mcp-proxy brings a late 1.x, which also lists Basic authentication.
    let late = venv.with_file_name("mcp-proxy");
    if late.exists() {
        check(&late);
    }
}
