//! Neither the image nor a change on the host moves a mount, and a stuck container stops no launch.

use std::fs;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::{chown, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use mecha::sandbox::Stdio;
use mecha_harness::wait::PATIENCE;
use serde_json::json;

use crate::run::ran;
use crate::site::Site;

/// Prints what it gets past the guards, from its working directory.
const PRY: &str = "cat secret.env; touch .git/hooks/planted; echo ran";

/// A site whose workspace has a secret and a repository, all of them the server's user's.
fn guarded_site() -> Option<Site> {
    let site = Site::new()?;
    site.scene.write("secret.env", "canary\n");
    site.scene.write(".git/hooks/sample", "");
    site.scene.write("sub/file", "of the host\n");
    chown(site.scene.workspace.join(".git/hooks"), Some(site.uid), None).unwrap();
    Some(site)
}

fn is_planted(site: &Site) -> bool {
    site.scene.workspace.join(".git/hooks/planted").exists()
}

fn left_over(site: &Site) -> Vec<String> {
    site.containers(&format!("mecha.server={}", site.name))
}

/// An address that leads to the site's engine. `answer` sees each request's first line, and may
/// reply in the engine's stead.
fn relay(
    site: &Site,
    answer: impl Fn(&str) -> Option<&'static str> + Send + Sync + 'static,
) -> String {
    let socket = site.scene.root.join("relay.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    let engine = site.engine.host.strip_prefix("unix://").unwrap().to_owned();
    let serve = Arc::new(move |mut client: UnixStream| {
        let mut engine = UnixStream::connect(&engine)?;
        let (mut from, mut to) = (engine.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)));
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = client.read(&mut buffer)? {
            let request = &buffer[..length];
            match answer(String::from_utf8_lossy(request).lines().next().unwrap_or_default()) {
                Some(reply) => client.write_all(reply.as_bytes())?,
                None => engine.write_all(request)?,
            }
        }
        engine.shutdown(Shutdown::Write)
    });
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(client));
        }
    });
    format!("unix://{}", socket.display())
}

#[test]
fn an_image_cannot_lead_the_guards_astray_with_links() {
    // Outside `/tmp`, where the private one would cover the image's link.
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    let Some(mut site) = guarded_site() else { return };
    let moved = outside.path().canonicalize().unwrap().join("workspace");
    fs::rename(&site.scene.workspace, &moved).unwrap();
    site.scene.workspace = moved;
    let flags = ["--name", &site.name.clone(), "--hide", "secret.env"];
    assert_eq!(site.sh(&flags, PRY).ok(), "ran", "an honest image runs");

    let workspace = site.scene.workspace.to_str().unwrap().to_owned();
    site.extend_image(&format!(
        "RUN mkdir -p /z /q/r/s $(dirname {workspace}) && ln -s /q/r/s /z/l && ln -s /z /q/tmp \
         && ln -s /z/l/../../tmp {workspace}\nWORKDIR /z\nCMD {PRY}"
    ));
    for _asked_and_then_remembered in 0..2 {
        ran(&mut site.mecha_run(&flags, &[])).failed(125, &["has a link at", &workspace, "help: "]);
    }
    assert!(!is_planted(&site));
    assert_eq!(left_over(&site), [""; 0]);
}

#[test]
fn a_link_above_a_mount_or_at_one_of_the_sandboxs_own_is_refused() {
    for (links, link) in [
        ("ln -s /opt /mecha", "/mecha"),
        ("ln -s /nowhere /mecha", "/mecha"),
        ("rm -r /tmp && ln -s /opt /tmp", "/tmp"),
    ] {
        let Some(mut site) = Site::new() else { return };
        site.extend_image(&format!("RUN {links}"));
        site.sh(&[], "true").failed(125, &[&format!("has a link at {link:?}")]);
    }
}

#[test]
fn links_that_a_mount_covers_or_does_not_meet_do_no_harm() {
    let Some(mut site) = guarded_site() else { return };
    let workspace = site.scene.workspace.display();
    site.extend_image(&format!(
        "RUN ln -s /opt /elsewhere && mkdir -p {workspace} && cd {workspace} \
         && ln -s /opt .git && ln -s /etc/issue secret.env"
    ));
    assert_eq!(site.sh(&["--hide", "secret.env"], PRY).ok(), "ran");
    assert!(!is_planted(&site));
    assert_eq!(site.sh(&[], "cat secret.env").ok(), "canary", "the control must see it");
}

#[test]
fn a_volume_cannot_cover_a_guard_or_a_part_of_a_grant() {
    for (instructions, refusal) in [
        ("VOLUME /data /tmp/cache WORKSPACE", None),
        ("VOLUME WORKSPACE/sub", Some("would cover a part of")),
        ("VOLUME WORKSPACE/.git/hooks", Some("would cover a part of")),
        ("VOLUME /opt/..WORKSPACE/sub", Some("has a volume at")),
        ("RUN mkdir -p WORKSPACE/sub && ln -s WORKSPACE /v\nVOLUME /v/sub", Some("its link at")),
        ("RUN mkdir -p WORKSPACE/sub && ln -s WORKSPACE/sub /v\nVOLUME /v", Some("its link at")),
        ("RUN ln -s /opt /mecha\nVOLUME /mecha", Some("has a link at")),
    ] {
        let Some(mut site) = guarded_site() else { return };
        let workspace = site.scene.workspace.to_str().unwrap();
        site.extend_image(&instructions.replace("WORKSPACE", workspace));
        let read = site.sh(&[], "cat sub/file");
        match refusal {
            Some(words) => read.failed(125, &[words]),
            None => assert_eq!(read.ok(), "of the host"),
        }
    }
}

#[test]
fn an_image_is_looked_into_once_for_each_path() {
    let Some(mut site) = Site::new() else { return };
    let created = Arc::new(AtomicUsize::new(0));
    let counted = created.clone();
    site.engine.host = relay(&site, move |line| {
        counted.fetch_add(line.contains("/containers/create").into(), SeqCst);
        None
    });
    let containers = |flags: &[&str]| {
        site.sh(flags, "true").ok();
        created.swap(0, SeqCst)
    };
    assert_eq!([containers(&[]), containers(&[])], [2, 1]);
    let grant = ["--ro", "/usr/share/misc"];
    assert_eq!([containers(&grant), containers(&grant), containers(&[])], [2, 1, 1]);
}

#[tokio::test]
async fn a_path_that_became_a_link_since_the_plan_fails_the_start() {
    // The control, a source, a source's parent, a pinned path, a hidden one and a protected one.
    for (swapped, read_only) in [
        ("", true),
        ("", false),
        ("sub/out", true),
        ("sub", true),
        ("sub", false),
        ("sub/file", false),
        (".git", false),
    ] {
        let Some(site) = guarded_site() else { return };
        let workspace = &site.scene.workspace;
        site.scene.write("sub/out/file", "");
        symlink("secret.env", workspace.join(".envrc")).unwrap();
        let mut policy = site.policy();
        policy.read_only = read_only;
        if read_only {
            policy.rw.push("sub/out".into());
        } else {
            policy.hide.push("sub/file".into());
        }
        let launch = site.sandbox(policy).prepare(&site.server(&["true"]), workspace).await;
        let (launch, path) = (launch.unwrap(), workspace.join(swapped));
        if swapped.is_empty() {
            assert_eq!(launch.start(Stdio::Piped).await.unwrap().wait().await.code, Some(0));
            continue;
        }
        // File times come from a clock that lags by up to a tick.
        tokio::time::sleep(Duration::from_millis(20)).await;
        fs::rename(&path, workspace.join("aside")).unwrap();
        symlink(workspace.join("aside"), &path).unwrap();
        let error = launch.start(Stdio::Piped).await.unwrap_err();
        assert!(error.cause().contains(&format!("{path:?} is a link")), "{error}");
        assert_eq!(left_over(&site), [""; 0]);
    }
}

#[test]
fn a_source_that_is_swapped_as_the_engine_mounts_it_fails_the_start() {
    let Some(mut site) = guarded_site() else { return };
    let flags = ["--name", &site.name.clone(), "--read-only", "--rw", "sub"];
    site.sh(&flags, "true").ok();

    let other = site.scene.root.join("other");
    fs::create_dir(&other).unwrap();
    let source = site.scene.workspace.join("sub");
    let mut command = site.mecha_run(&flags, &["sleep", "60"]);
    let host = relay(&site, move |line| {
        if line.contains("/start") {
            fs::rename(&source, source.with_file_name("aside")).unwrap();
            fs::rename(&other, &source).unwrap();
        }
        None
    });
    ran(command.env("DOCKER_HOST", &host)).failed(125, &["sub\" was replaced during the launch"]);
    site.engine.host = host;
    assert_eq!(left_over(&site), [""; 0]);
}

#[test]
fn a_container_that_cannot_be_removed_hardly_delays_a_launch() {
    let Some(mut site) = Site::new() else { return };
    let refusals = Arc::new(AtomicUsize::new(0));
    let counted = refusals.clone();
    site.engine.host = relay(&site, move |line| match line.strip_prefix("DELETE ")? {
        line if line.contains("mecha-refused") => {
            counted.fetch_add(1, SeqCst);
            Some("HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n")
        }
        line => line.contains("mecha-unanswered").then_some(""),
    });
    let endpoint = json!({ "unix": site.engine.host.strip_prefix("unix://") });
    let leases = ["mecha-refused", "mecha-unanswered", "mecha-gone"].map(|name| {
        let path = format!(".local/share/mecha/containers/v1/leases/{name}.json");
        let remains = json!({ "name": name, "endpoint": endpoint, "fixed": [] });
        site.scene.write(site.scene.home.join(path), remains.to_string())
    });
    let began = Instant::now();
    site.sh(&[], "true").ok();
    assert!(began.elapsed() < PATIENCE / 3, "it took {:?}", began.elapsed());
    assert_eq!(refusals.load(SeqCst), 1);
    assert_eq!(leases.map(|lease| lease.exists()), [true, true, false]);
}
