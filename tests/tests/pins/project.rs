//! A workspace with the fixture server, and a `mecha.toml` that starts it as `a`.

use std::fs;

use mecha_tests::Scene;
use serde_json::{Value, json};

pub(crate) use crate::cli::{entry, run};

pub(crate) const PIN: &str = "pin --config mecha.toml";
pub(crate) const CHECK: &str = "pin --check --config mecha.toml";
pub(crate) const CALL: &str = "call a__read --config mecha.toml";

pub(crate) fn project() -> Scene {
    let scene = Scene::new();
    scene.write("server.py", include_str!("server.py"));
    scene.write("mecha.toml", entry("a"));
    describe(&scene, "Reads a note.");
    scene
}

/// Gives the server two tools, of which `read` has this description.
pub(crate) fn describe(scene: &Scene, description: &str) {
    let schema = json!({"type": "object"});
    let read = json!({"name": "read", "description": description, "inputSchema": schema});
    scene.write("tools.json", json!([read, {"name": "list", "inputSchema": schema}]).to_string());
}

pub(crate) fn lock_text(scene: &Scene) -> String {
    fs::read_to_string(scene.workspace.join("mecha.lock")).unwrap()
}

pub(crate) fn lock(scene: &Scene) -> Value {
    serde_json::from_str(&lock_text(scene)).unwrap()
}

/// How many tool calls the server has received.
pub(crate) fn calls(scene: &Scene, server: &str) -> usize {
    let log = fs::read_to_string(scene.workspace.join(format!("{server}.log"))).unwrap();
    log.lines().filter(|method| *method == "tools/call").count()
}

/// Whether the server was started since this was last asked.
pub(crate) fn was_started(scene: &Scene, server: &str) -> bool {
    fs::remove_file(scene.workspace.join(format!("{server}.log"))).is_ok()
}
