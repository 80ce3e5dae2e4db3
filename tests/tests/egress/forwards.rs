//! An allowed `localhost:PORT` works for programs that know no proxy.

use mecha_tests::peers;

use crate::site::{FORWARDED, World, assert_has, failure, printed};

const TALK: &str = r#"
import socket, sys
with socket.create_connection(("localhost", int(sys.argv[1])), 60) as connection:
    connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
    connection.shutdown(socket.SHUT_WR)
    print(connection.makefile().read())
"#;

#[test]
fn plain_tcp_reaches_the_allowed_port_and_no_other() {
    let Some(world) = World::new() else { return };
    let (allowed, other) = (world.site(FORWARDED), world.site(FORWARDED));
    let talk = |flags: &str, port: u16| {
        world.run(flags, &[world.python.to_str().unwrap(), "-c", TALK, &port.to_string()])
    };
    let grant = format!("--backend native --allow-host localhost:{}", allowed.port);
    assert_has(&printed(&mut talk(&grant, allowed.port)), "page over http");
    assert_has(&failure(&mut talk(&grant, other.port)), "ConnectionRefusedError");
    assert_eq!(other.log(), "");
    assert_has(&printed(&mut talk("--backend none", other.port)), "page over http");
}

#[test]
fn any_node_reaches_the_allowed_port_and_no_other() {
    let Some((world, node)) = World::new().zip(peers::node()) else { return };
    let (allowed, other) = (world.site(FORWARDED), world.site(FORWARDED));
    let grant = format!("--backend native --allow-host {}", allowed.at);
    for scheme in ["http", "https"] {
        let get = |flags: &str, at: &str| {
            world.run(
                flags,
                &[node.to_str().unwrap(), "get.js", "fetch", &format!("{scheme}://{at}/")],
            )
        };
        let (page, before) = (format!("page over {scheme}"), other.log());
        assert_eq!(printed(&mut get(&grant, &allowed.at)), page);
        failure(&mut get(&grant, &other.at));
        assert_eq!(other.log(), before);
        assert_eq!(printed(&mut get("--backend none", &other.at)), page, "the control");
    }
}
