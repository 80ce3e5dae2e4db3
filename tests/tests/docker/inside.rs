//! What a Python server in the workspace reports from inside its container.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};

use mecha::sandbox::SandboxConfig;
use mecha_tests::peers;
use serde_json::{Value, json};

use crate::run::ran;
use crate::site::{SERVER, Site};

/// The arguments of `look`: a port that the host listens on, and a key in the home.
fn canaries(site: &Site) -> (TcpListener, Value) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let key = site.scene.write(site.scene.home.join(".ssh/id_ed25519"), "private");
    let arguments = json!({ "port": listener.local_addr().unwrap().port(), "key": key });
    (listener, arguments)
}

/// Checks the confined server's report, and then the control's, which `unconfined` asks for.
async fn assert_confined(site: &Site, report: &str, unconfined: impl Future<Output = String>) {
    let seen: Value = serde_json::from_str(report).unwrap();
    let expected = json!({
        "reaches_the_host": false,
        "interfaces": ["lo"],
        "sees_the_key": false,
        "has_ssh": false,
        "uid": site.uid,
        "hostname": "mecha",
        "cwd": site.scene.workspace,
    });
    assert_eq!(seen, expected);
    assert_eq!(site.scene.workspace.join("written").metadata().unwrap().uid(), site.uid);

    let control: Value = serde_json::from_str(&unconfined.await).unwrap();
    for exposed in ["reaches_the_host", "sees_the_key", "has_ssh"] {
        assert_eq!(control[exposed], true, "{exposed}");
    }
    assert_eq!(control["hostname"], *rustix::system::uname().nodename().to_string_lossy());
}

#[tokio::test]
async fn a_server_started_by_the_library_is_confined() {
    let (Some(site), Some(_)) = (Site::new(), peers::python()) else { return };
    let (_listener, arguments) = canaries(&site);
    let look =
        async |policy| site.call(policy, &site.server(SERVER), "look", arguments.clone()).await;
    assert_confined(&site, &look(site.policy()).await, look(SandboxConfig::default())).await;
}

#[tokio::test]
async fn a_server_started_by_mecha_run_is_confined() {
    let (Some(site), Some(_)) = (Site::new(), peers::python()) else { return };
    let (_listener, arguments) = canaries(&site);
    let call = ["call", "look", &arguments.to_string()];
    let unconfined = async {
        ran(site.scene.mecha_run().args(call).args(["--backend=none", "--"]).args(SERVER)).ok()
    };
    assert_confined(&site, &ran(&mut site.mecha_run(&call, SERVER)).ok(), unconfined).await;
}

#[test]
fn a_server_is_the_hosts_root_only_when_that_is_asked_for() {
    let Some(site) = Site::new() else { return };
    assert_eq!(site.sh(&[], "id -u").ok(), site.uid.to_string());
    assert_eq!(site.sh(&["--user=0:0", "--ephemeral"], "id -u").ok(), "0");
    if rustix::process::geteuid().is_root() {
        chown(&site.scene.workspace, Some(0), Some(0)).unwrap();
        site.sh(&[], "id -u").failed(125, &["--user"]);
        assert_eq!(site.sh(&["--read-only"], "id -u").ok(), "65534");
    }
}

/// Connects to itself by name, and prints the cgroups that it sees and the result of `personality`.
const SURROUNDINGS: &str = "import ctypes, socket
listener = socket.create_server(('localhost', 0))
socket.create_connection((socket.gethostname(), listener.getsockname()[1]))
print({line.strip().split(':')[2] for line in open('/proc/self/cgroup')})
print(ctypes.CDLL(None).personality(0x40000))";

#[test]
fn a_container_has_its_own_loopback_and_none_of_the_engines_laxer_defaults() {
    let Some(site) = Site::new() else { return };
    let command = ["python3", "-c", SURROUNDINGS];
    assert_eq!(ran(&mut site.mecha_run(&[], &command)).ok(), "{'/'}\n-1");

    let lax = ["--cgroupns=host", "--security-opt=seccomp=unconfined", "--hostname=localhost"];
    let run = [&["run", "--rm", "--network=none"], &lax[..], &[&site.engine.image], &command];
    let control = site.docker(&run.concat()).ok();
    assert!(control.contains("docker") && control.ends_with("\n0"), "{control}");
}
