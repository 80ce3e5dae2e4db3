//! The published `everything` server, at a URL.

use std::process::Stdio;

use mecha_tests::{Scene, peers, ran};

use crate::listener::Listener;

#[test]
fn it_is_listed_and_called_over_both_http_transports() {
    let Some((node, modules)) = peers::node().zip(peers::node_modules()) else { return };
    let scene = Scene::new();
    let loopback = scene.write(scene.root.join("loopback.mjs"), include_str!("loopback.mjs"));
    let program = modules.join("@modelcontextprotocol/server-everything/dist/index.js");
    for (mode, path) in [("streamableHttp", "/mcp"), ("sse", "/sse")] {
        let mut server = scene.command(&node);
        server.arg("--import").args([&loopback, &program]).arg(mode).stdout(Stdio::null());
        let server = Listener::start(&mut server);
        let run =
            |args: &[&str]| ran(scene.mecha_run().args(args).args(["--url", &server.url(path)]));

        assert!(run(&["tools"]).ok().contains("get-sum"), "{mode}");
        assert_eq!(run(&["call", "echo", r#"{"message": "Grüße"}"#]).ok().trim(), "Echo: Grüße");
        let slow = ["call", "trigger-long-running-operation", r#"{"duration": 0.2, "steps": 2}"#];
        assert!(run(&slow).ok().contains("completed"), "{mode}");
    }
}
