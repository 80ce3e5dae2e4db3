//! A pinned image, whose name moves on.

use std::time::Duration;

use serde_json::Value;

use crate::project::describe;
use crate::registry::Registry;
use crate::run::ran;
use crate::site::Site;

#[test]
fn a_launch_uses_the_pinned_build_until_it_is_upgraded() {
    let Some(mut site) = Site::new() else { return };
    site.scene.write("server.py", include_str!("server.py"));
    describe(&site.scene, "Reads a note.");
    site.extend_image("ENV BUILD=first");
    let server = ["sh", "-c", "echo $BUILD > build; exec python3 server.py a"];
    let build = |site: &Site| {
        ran(&mut site.mecha_run(&["call", "read"], &server)).ok();
        std::fs::read_to_string(site.scene.workspace.join("build")).unwrap()
    };
    ran(&mut site.mecha_run(&["pin"], &server)).ok();

    site.extend_image("ENV BUILD=second");
    assert_eq!(build(&site), "first\n");
    assert_eq!(ran(&mut site.mecha_run(&["pin"], &server)).ok(), "");
    let shown = ran(&mut site.mecha_run(&["upgrade", "--yes"], &server)).ok();
    assert!(shown.contains("+    \"id\": \"sha256:"), "{shown}");
    assert_eq!(build(&site), "second\n");
}

/// A server without tools, which needs nothing but a shell.
const SHELL_SERVER: &str = r#"while read -r line; do
    id=${line#*\"id\":}
    result='{"protocolVersion": "2025-06-18", "tools": []}'
    [ "$id" = "$line" ] || echo "{\"jsonrpc\": \"2.0\", \"id\": ${id%%[,\}]*}, \"result\": $result}"
done"#;

#[test]
fn an_engine_without_the_pinned_build_pulls_it_by_its_digest() {
    let Some(mut site) = Site::new() else { return };
    let base = site.engine.image.clone();
    let (name, shell) = (site.name.clone(), "/bin/sh $(ldd /bin/sh | grep -o '/[^ ]*')");
    site.sh(&[], &format!("touch {name} && tar -chf layer.tar {shell} {name}")).ok();
    let layer = std::fs::read(site.scene.workspace.join("layer.tar")).unwrap();
    let registry = Registry::serve(&name, layer, Duration::ZERO);
    site.engine.image = format!("{}/{name}", registry.address);
    let run = |first| ran(&mut site.mecha_run(&[first], &["/bin/sh", "-c", SHELL_SERVER])).ok();

    let by_digest = format!("{}@sha256:", site.engine.image);
    assert!(run("pin").contains(&by_digest));
    site.docker(&["image", "rm", "--force", &site.engine.image]).ok();
    assert!(run("prepare").contains(&by_digest));
    assert_eq!(registry.downloads(), 2);

    // A line without a pin goes by the name, which a pull must not move before the yes.
    let (image, line) = (&site.engine.image, ["/bin/sh", "-c", SHELL_SERVER, "unpinned"]);
    let id = |name: &str| {
        let found: Value =
            serde_json::from_str(&site.docker(&["image", "inspect", name]).ok()).unwrap();
        found[0]["Id"].as_str().unwrap().to_owned()
    };
    site.docker(&["tag", &base, image]).ok();
    assert_eq!(ran(&mut site.mecha_run(&["upgrade", "--dry-run"], &line)).code, Some(1));
    assert_eq!(id(image), id(&base));
    ran(&mut site.mecha_run(&["upgrade", "--yes"], &line)).ok();
    assert_ne!(id(image), id(&base));
}
