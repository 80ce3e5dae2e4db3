//! What the user learns of a grant and of its use.

use std::fs;

use mecha_tests::peers;
use serde_json::{Value, json};

use crate::site::{FORWARDED, PROXIED, World, assert_has, printed};

#[test]
fn each_connection_is_one_event() {
    let Some(world) = World::new() else { return };
    let (proxied, forwarded) = (world.site(PROXIED), world.site(FORWARDED));
    let flags = format!(
        "--backend native --events ../events --allow-host {} --allow-host {}",
        proxied.at, forwarded.at
    );
    let script = r#"curl "http://$1/secret"; curl -k "https://$1/"; curl --noproxy '*' "http://$2/"
        curl http://other.invalid/; curl http://other.invalid/"#;
    printed(&mut world.run(&flags, &["sh", "-c", script, "sh", &proxied.at, &forwarded.at]));

    let lines = fs::read_to_string(world.scene.root.join("events")).unwrap();
    let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let egress = events.filter(|event| event["event"] == "egress").map(|event| {
        assert!(!event["time"].is_null() && event["server"].is_string(), "{event}");
        json!([event["host"], event["port"], event["allowed"]])
    });
    let (through, refused) =
        (json!([PROXIED, proxied.port, true]), json!(["other.invalid", 80, false]));
    let forward = json!(["localhost", forwarded.port, true]);
    assert_eq!(Value::from_iter(egress), json!([through, through, forward, refused, refused]));
    assert!(!lines.contains("secret"), "{lines}");
}

#[test]
fn a_refusal_tells_the_server_every_time_and_the_user_once() {
    let Some(world) = World::new() else { return };
    let mut run = world.run("--backend native --allow-host site.invalid", &["curl", "-s"]);
    let urls = ["http://other.invalid/", "http://OTHER.invalid./", "http://site.invalid:81/"];
    let ended = run.args(urls).output().unwrap();
    let [told, logged] =
        [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(told.matches("--allow-host other.invalid ").count(), 2, "{told}");
    assert_eq!(logged.matches("--allow-host other.invalid ").count(), 1, "{logged}");
    assert_has(&logged, "--allow-host site.invalid:81 ");
}

#[test]
fn a_grant_widens_the_servers_tools() {
    let Some((world, venv)) = World::new().zip(peers::venv()) else { return };
    let server = venv.join("bin/mcp-server-time");
    for (grant, is_open) in [("", false), (" --allow-host site.invalid", true)] {
        let flags = format!("tools --json --backend native{grant}");
        let listed = printed(&mut world.run(&flags, &[server.to_str().unwrap()]));
        let listed: Value = serde_json::from_str(&listed).unwrap();
        for capability in ["untrusted_input", "external_send"] {
            assert_eq!(listed["tools"][0]["capabilities"][capability], is_open, "{listed}");
        }
    }
}
