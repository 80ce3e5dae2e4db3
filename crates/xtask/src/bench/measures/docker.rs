//! From starting a container to its server's first reply.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::first_reply::{OURS, contender, table};
use crate::bench::client::INITIALIZE;
use crate::bench::fixture::{Fixture, on_path};
use crate::bench::summary::{Row, Target};
use crate::{Result, engine, process};

const DOCKER_RUN: &str = "docker run";

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let Some(((host, image), client)) = engine::given().zip(on_path("docker")) else {
        eprintln!(
            "note: Docker is skipped; it needs `docker`, and the engine of `.ci/engine start`"
        );
        return Ok(Vec::new());
    };
    let on_engine = |program: &Path| {
        let mut command = fixture.command(program);
        command.env("DOCKER_HOST", &host);
        command
    };
    let user = format!("{}:{}", rustix::process::getuid(), rustix::process::getgid());
    let mecha = || {
        let mut command = on_engine(&fixture.mecha_run);
        command.args(["--image", &image, "--user", &user, "--ro"]).arg(&fixture.server);
        command.arg("--").arg(&fixture.server);
        command
    };
    let mut docker = on_engine(&client);
    docker.args(["run", "--rm", "-i"]);
    docker.args(flags(&container_of(mecha(), || on_engine(&client))?, &fixture.home)?);
    docker.arg("--entrypoint").arg(&fixture.server).arg(&image);
    let contenders = vec![contender(OURS, mecha()), contender(DOCKER_RUN, docker)];
    let table = table("spawn to first reply on Docker", contenders, runs)?;
    Ok(vec![table.compare(OURS, DOCKER_RUN, Target::None)])
}

/// What the engine says of the container that `mecha` starts.
fn container_of(mut mecha: Command, docker: impl Fn() -> Command) -> Result<Value> {
    let mut launcher = mecha.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let label = format!("--filter=label=mecha.launcher={}", launcher.id());
    let mut inspect = || -> Result<String> {
        launcher.stdin.as_mut().ok_or("no pipe")?.write_all(INITIALIZE.as_bytes())?;
        BufReader::new(launcher.stdout.as_mut().ok_or("no pipe")?).read_line(&mut String::new())?;
        let id = process::output(docker().args(["ps", "--quiet", &label]))?;
        process::output(docker().args(["inspect", "--format={{json .}}", id.trim()]))
    };
    let described = inspect();
    launcher.wait()?;
    Ok(serde_json::from_str(&described?)?)
}

/// The flags of `docker run` for the same container. They are read from the engine, so that they
/// follow the backend. `NetworkDisabled` has no flag, so only the peer sets up the network `none`.
fn flags(container: &Value, scratch: &Path) -> Result<Vec<String>> {
    let (config, host) = (&container["Config"], &container["HostConfig"]);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut flags = vec![
        format!("--user={}", text(&config["User"])),
        format!("--hostname={}", text(&config["Hostname"])),
        format!("--workdir={}", text(&config["WorkingDir"])),
        format!("--network={}", text(&host["NetworkMode"])),
        format!("--ipc={}", text(&host["IpcMode"])),
        format!("--cgroupns={}", text(&host["CgroupnsMode"])),
        format!("--log-driver={}", text(&host["LogConfig"]["Type"])),
        format!("--read-only={}", host["ReadonlyRootfs"]),
        format!("--init={}", host["Init"]),
    ];
    for (flag, values) in
        [("env", &config["Env"]), ("cap-drop", &host["CapDrop"]), ("add-host", &host["ExtraHosts"])]
    {
        flags.extend(list(values).iter().map(|value| format!("--{flag}={}", text(value))));
    }
    for mount in list(&host["Mounts"]) {
        let (source, target) = (text(&mount["Source"]), text(&mount["Target"]));
        // The launch's own `/tmp` went with it.
        if target == "/tmp" {
            fs::create_dir_all(&source)?;
        }
        let read_only = mount["ReadOnly"] == true;
        flags.push(format!("--mount=type=bind,src={source},dst={target},readonly={read_only}"));
    }
    for (path, options) in host["Tmpfs"].as_object().into_iter().flatten() {
        flags.push(format!("--tmpfs={path}:{}", text(options)));
    }
    for mut option in list(&host["SecurityOpt"]).iter().map(text) {
        // The engine holds a profile's content, and the client wants a file.
        if let Some(profile) = option.strip_prefix("seccomp={") {
            let file = scratch.join("seccomp.json");
            fs::write(&file, format!("{{{profile}"))?;
            option = format!("seccomp={}", file.display());
        }
        flags.push(format!("--security-opt={option}"));
    }
    Ok(flags)
}
