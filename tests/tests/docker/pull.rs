//! An image that the engine does not have.

use std::time::Duration;

use crate::registry::Registry;
use crate::run::ran;
use crate::site::Site;

/// A server that needs nothing but a shell.
const SERVER: &str = r#"while read -r line; do
    id=${line#*\"id\":}
    case $line in
    *'"initialize"'*) result='{"protocolVersion": "2025-06-18"}' ;;
    *tools/list*) result='{"tools": [{"name": "pulled"}]}' ;;
    *) continue ;;
    esac
    echo "{\"jsonrpc\": \"2.0\", \"id\": ${id%%[,\}]*}, \"result\": $result}"
done"#;

/// The base image's shell with its libraries, and the site's name, which makes it a new layer.
fn layer(site: &Site) -> Vec<u8> {
    let files = "/bin/sh $(ldd /bin/sh | grep -o '/[^ ]*')";
    let name = &site.name;
    site.sh(&[], &format!("touch {name} && tar -chf layer.tar {files} {name}")).ok();
    std::fs::read(site.scene.workspace.join("layer.tar")).unwrap()
}

#[test]
fn a_missing_image_is_pulled_once_outside_the_start_up_timeout() {
    let Some(mut site) = Site::new() else { return };
    let registry = Registry::serve(&site.name, layer(&site), Duration::from_secs(11));
    site.engine.image = format!("{}/{}", registry.address, site.name);
    let run = |first| ran(&mut site.mecha_run(first, &["/bin/sh", "-c", SERVER]));

    assert!(run(&["explain"]).ok().contains("will be pulled"));
    assert_eq!(registry.downloads(), 0);
    for is_first in [true, false] {
        let listed = run(&["tools", "--startup-timeout=10"]);
        assert_eq!(listed.err.contains("pulling the image"), is_first, "{listed:#?}");
        assert!(listed.ok().contains("pulled"));
        assert_eq!(registry.downloads(), 1);
    }
}

#[test]
fn an_image_that_cannot_be_pulled_is_named_with_the_way_out() {
    let Some(mut site) = Site::new() else { return };
    let registry = Registry::serve("another", Vec::new(), Duration::ZERO);
    site.engine.image = format!("{}/{}", registry.address, site.name);
    let words = [site.engine.image.as_str(), "could not be pulled", "help: ", "--image"];
    site.sh(&[], "true").failed(125, &words);
    site.sh(&["tools"], "true").failed(8, &words);
}
