//! Set-ups that need no real engine to be recognised: the snap, and a dev container.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc;

use mecha_tests::{Scene, mecha_run, peers};
use serde_json::{Value, json};

use crate::run::{Ran, ran};

const REACHED: &str = "the mock was asked for the server's container";
/// The last says in base64 that a path in the image is a directory.
const HEADERS: &str = "Api-Version: 1.41\r\nConnection: close\r\n\
    X-Docker-Container-Path-Stat: eyJuYW1lIjoiIiwic2l6ZSI6MCwibW9kZSI6MjE0NzQ4MzY0OCwibGlua1RhcmdldCI6IiJ9";

fn own_id() -> String {
    "c0".repeat(32)
}

/// Answers one request, and gives the mounts that it asked for. `own` is the launcher's container.
fn answer(mut stream: UnixStream, info: &Value, own: Option<&Value>) -> Option<Value> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let request: Value =
        serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let mounts = request["HostConfig"].get("Mounts").cloned();
    let asks = |part: &str| head.first().is_some_and(|line| line.contains(part));
    let (status, body) = match own {
        _ if asks("/_ping") || asks("/info") || asks("/archive") => (200, info.clone()),
        _ if asks("/images/") => (200, json!({ "Id": "sha256:0" })),
        _ if mounts.is_some() => (500, json!({ "message": REACHED })),
        _ if asks("/containers/create") => (201, json!({})),
        Some(own) if asks(&own_id()) => (200, own.clone()),
        _ => (404, json!({ "message": "no such thing" })),
    };
    let reply = format!("HTTP/1.1 {status} -\r\n{HEADERS}\r\n\r\n{body}");
    let _closed = stream.write_all(reply.as_bytes());
    mounts
}

/// Starts a server from what looks like a container, and gives the mounts that the engine was asked for.
fn start(scene: &Scene, root_dir: &str, own: Option<Value>) -> (Ran, Vec<Value>) {
    let sockets = tempfile::tempdir().unwrap();
    let socket = sockets.path().join("engine");
    let listener = UnixListener::bind(&socket).unwrap();
    let options = ["name=apparmor", "name=seccomp,profile=builtin"];
    let info = json!({ "DockerRootDir": root_dir, "SecurityOptions": options });
    let (asked, mounts) = mpsc::channel();
    std::thread::spawn(move || {
        for mounts in listener.incoming().filter_map(|it| answer(it.ok()?, &info, own.as_ref())) {
            asked.send(mounts).unwrap();
        }
    });
    let hosts = scene.write(format!("../containers/{}/hosts", own_id()), "");
    let mut command = scene.command("unshare");
    command.args(["-Urm", "sh", "-c", "mount --bind \"$0\" /etc/hosts && exec \"$@\""]).arg(hosts);
    command.arg(mecha_run()).args(["--backend=docker", "--user=0:0", "--", "true"]);
    let ended = ran(command.env("DOCKER_HOST", format!("unix://{}", socket.display())));
    (ended, mounts.try_iter().collect())
}

#[test]
fn the_snap_is_named_with_its_fix() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    start(&scene, "/var/lib/docker", None).0.failed(125, &[REACHED]);
    let (ended, mounts) = start(&scene, "/var/snap/docker/common/var-lib-docker", None);
    ended.failed(125, &["as a snap", "no-new-privileges", "snap remove docker", "apt install"]);
    assert!(mounts.is_empty());
}

#[test]
fn from_a_dev_container_only_paths_that_the_host_shares_are_mounted() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let within = |mounts: &[(&Path, &Path)]| {
        let mounts = mounts.iter().map(|(from, to)| json!({ "Source": from, "Destination": to }));
        start(&scene, "/var/lib/docker", Some(json!({ "Mounts": Vec::from_iter(mounts) })))
    };
    let (root, workspace) = (scene.root.as_path(), scene.workspace.as_path());
    within(&[(root, root)]).0.failed(125, &[REACHED]);

    let (elsewhere, volume) = (Path::new("/home/me/project"), workspace.join("build"));
    let refused: [(&[_], _); 4] = [
        (&[], root),
        (&[(workspace, workspace)], &scene.home),
        (&[(root, root), (elsewhere, workspace)], workspace),
        (&[(root, root), (elsewhere, &volume)], workspace),
    ];
    for (own, named) in refused {
        let (ended, mounts) = within(own);
        ended.failed(125, &["host's Docker socket", named.to_str().unwrap(), "docker-in-docker"]);
        assert!(mounts.is_empty(), "{mounts:?}");
    }
}
