//! A published server, from the index that this machine is set up for.

use std::process::Command;

use mecha_tests::{Scene, peers, registries};

use crate::user::{assert_has, printed};

const LINE: [&str; 4] = ["tools", "--", "uvx", "mcp-server-git==2026.10.19"];

#[test]
fn the_git_server_works_on_a_clean_home_and_again_with_no_network() {
    let Some(venv) = peers::native().and(peers::git()).and(peers::venv()) else { return };
    let scene = Scene::new();
    let tools = |mut command: Command| {
        command.args(LINE).envs(registries::variables());
        printed(command.env("PATH", format!("{}:{}", venv.join("bin").display(), Scene::PATH)))
    };
    assert_has(&tools(scene.mecha_run()), "git_status");

    let mut offline = scene.command("unshare");
    offline.arg("-Urn").arg(mecha_tests::mecha_run());
    assert_has(&tools(offline), "git_status");
}

#[test]
fn the_line_that_mcp_install_writes_works_and_again_with_no_network() {
    let Some(venv) = peers::native().and(peers::venv()) else { return };
    let scene = Scene::new();
    let code = "from mcp.server.fastmcp import FastMCP\nmcp = FastMCP('a')\n\
                @mcp.tool()\ndef add(a: int, b: int) -> int:\n    return a + b\n";
    let server = scene.write(scene.home.join("code/server.py"), code);
    let add = |mut command: Command| {
        command.args(["call", "add", r#"{"a":40,"b":2}"#, "--", "uv", "run", "--frozen", "--with"]);
        command.args(["mcp[cli]<2", "mcp", "run"]).arg(&server).envs(registries::variables());
        printed(command.env("PATH", format!("{}:{}", venv.join("bin").display(), Scene::PATH)))
    };
    assert_has(&add(scene.mecha_run()), "42");

    let mut offline = scene.command("unshare");
    offline.arg("-Urn").arg(mecha_tests::mecha_run());
    assert_has(&add(offline), "42");
}
