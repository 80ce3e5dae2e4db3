//! Published servers, in images that were built on `images/`.

use serde_json::{Value, json};

use crate::run::ran;
use crate::site::Site;

#[tokio::test]
async fn the_time_server_answers_from_the_python_image() {
    let Some(site) = Site::with_image("mecha-test-time") else { return };
    let arguments =
        json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo" });
    let by_default =
        ran(&mut site.mecha_run(&["call", "convert_time", &arguments.to_string()], &[]));
    let server = site.server(&["mcp-server-time"]);
    let by_name = site.call(site.policy(), &server, "convert_time", arguments).await;
    for answer in [by_default.ok(), by_name] {
        let answer: Value = serde_json::from_str(&answer).unwrap();
        assert_eq!(answer["time_difference"], "+9.0h");
    }
}

#[test]
fn the_filesystem_server_writes_the_workspace_from_the_node_image() {
    let Some(site) = Site::with_image("mecha-test-npm") else { return };
    let path = site.scene.workspace.join("note.txt");
    let arguments = json!({ "path": path, "content": "from inside" }).to_string();
    ran(&mut site.mecha_run(&["call", "write_file", &arguments], &["mcp-server-filesystem", "."]))
        .ok();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "from inside");
}

/// Each script writes to its tool's cache, under mecha and as a uid without an account or a home.
#[test]
fn the_images_tools_work_for_any_uid() {
    let python = "pip --version && uvx --version && uv venv /tmp/venv && /tmp/venv/bin/python -V";
    let node = "npx --version && npm cache verify";
    for (image, script) in [("mecha-test-python", python), ("mecha-test-node", node)] {
        let Some(site) = Site::with_image(image) else { return };
        site.sh(&[], script).ok();
        site.docker(&["run", "--rm", "--network=none", "--user=54321", image, "sh", "-c", script])
            .ok();
    }
}
