//! Lines whose job mecha does itself: `docker run` by its Docker backend, `npx mcp-remote` by its
//! remote client. The line stays as it was written, and is translated at each launch.
//!
//! A line that the user typed gets what it names, as if each were a flag. One from a file, which
//! may be a project's, grants nothing: its paths, variables and hosts must be in its policy.

pub(crate) mod docker_run;
pub(crate) mod mcp_remote;

use std::path::{Path, PathBuf};

use mecha_config::{
    Backend, Container, ContainerMount, Credentials, Definition, McpServerConfig, SandboxConfig,
    Workspace,
};
use mecha_env::{Allowlist, HostEnv, Source};
use mecha_state::untrusted::{self, Follow};

use self::docker_run::DockerRun;
use self::mcp_remote::McpRemote;

/// Turns a `docker run` line into a launch on the Docker backend, unless its policy names another
/// backend. Relative paths are taken from `here`. An error has the reason, and may have a help line.
pub fn docker_run(definition: &mut Definition, here: &Path) -> Result<(), String> {
    let Definition { server, sandbox: policy, notes, .. } = definition;
    let line = DockerRun::parse(&words(server));
    let Some(line) = line.filter(|_| matches!(policy.kind, Backend::Auto | Backend::Docker)) else {
        return Ok(());
    };
    let mut line = line?;
    if !policy.image.is_empty() && policy.image != line.image {
        return Err("its `docker run` line and `--image` name different images".into());
    }
    let (is_typed, base) =
        (server.origin.is_none(), here.join(server.cwd.clone().unwrap_or_default()));
    let absolute = |path: &str| match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path).components().collect(),
    };
    let mut variables = Vec::new();
    for file in line.env_files.iter().map(|file| absolute(file)) {
        variables.extend(read_env_file(&file, is_typed, policy)?);
        // It may hold the real value of a secret.
        policy.hide.extend((!policy.secrets.is_empty()).then_some(file));
    }
    variables.append(&mut line.env);
    for (name, value) in variables {
        match value {
            Some(value) => _ = server.env.insert(name, value),
            None if is_typed => server.env_passthrough.push(name),
            None => {}
        }
    }
    let mut container = Container { workdir: line.workdir.map(PathBuf::from), mounts: Vec::new() };
    for docker_run::Bind { source, target, read_only } in line.mounts {
        let source = absolute(&source);
        if is_typed {
            if read_only { &mut policy.ro } else { &mut policy.rw }.push(source.clone());
        }
        container.mounts.push(ContainerMount { source, target: target.into(), read_only });
    }
    if is_typed {
        policy.network |= line.host_network;
        policy.user = policy.user.or(line.user);
    }
    // Its policy may be one for every server of a file.
    if line.no_network {
        if !policy.secrets.is_empty() {
            return Err("its line says `--network none`, and a secret needs a host".into());
        } else if policy.network || !policy.allow_hosts.is_empty() {
            notes.push("it has no network, since its line says `--network none`".into());
        }
        (policy.network, policy.allow_hosts) = Default::default();
    }
    if policy.workspace == Workspace::Given {
        policy.workspace = Workspace::None;
    }
    policy.memory = policy.memory.into_iter().chain(line.memory).min();
    policy.pids = policy.pids.into_iter().chain(line.pids).min();
    policy.cpus = policy.cpus.into_iter().chain(line.cpus).reduce(f64::min);
    server.cwd = None;
    (policy.kind, policy.image) = (Backend::Docker, line.image);
    (server.command, server.args, server.container) = (line.entrypoint, line.args, Some(container));
    Ok(())
}

fn read_env_file(
    file: &Path,
    is_typed: bool,
    policy: &SandboxConfig,
) -> Result<Vec<docker_run::Variable>, String> {
    let (shown, real) = (file.display(), file.canonicalize());
    let unreadable = |error| format!("its `--env-file` {shown} cannot be read: {error}");
    let real = real.map_err(unreadable)?;
    let mut granted = policy.ro.iter().chain(&policy.rw).flat_map(|path| path.canonicalize());
    if !is_typed && !granted.any(|path| path == real) {
        return Err(format!("its `--env-file` was not granted\n help: add --ro {shown}"));
    }
    let text = untrusted::read(&real, Follow::None, untrusted::MAX_BYTES).map_err(unreadable)?;
    Ok(docker_run::env_file(&String::from_utf8_lossy(&text)))
}

/// Turns an `mcp-remote` line into a remote server. One that cannot be stays an ordinary package if
/// it has a network, with a note, and is an error if it has none.
pub fn mcp_remote(definition: &mut Definition) -> Result<(), String> {
    let Definition { server, sandbox: policy, credentials, notes, .. } = definition;
    let line = McpRemote::parse(&words(server));
    // A secret is swapped only for a confined process. The remote client would send it to any URL.
    let must_confine = server.sandbox || !policy.secrets.is_empty();
    let Some(line) = line.filter(|_| policy.kind == Backend::Auto && !must_confine) else {
        return Ok(());
    };
    let translated = line.and_then(|line| {
        let names_it = |entry: &String| {
            ["", ":80", ":443"].iter().any(|port| line.host.strip_suffix(port) == Some(entry))
        };
        if server.origin.is_some() && !policy.network && !policy.allow_hosts.iter().any(names_it) {
            let words = [&mecha_state::program::command(), &server.name, &line.host];
            let [program, name, host] = words.map(|it| mecha_rules::shell_word(it));
            let help = format!("run: {program} allow {name} --allow-host {host}");
            return Err(format!("its URL was not granted\n help: {help}"));
        }
        as_remote(line, server, *credentials, &HostEnv::current())
    });
    match translated {
        Ok(remote) => *server = remote,
        Err(why) if !policy.network && policy.allow_hosts.is_empty() => return Err(why),
        Err(why) => {
            notes.push(format!("mcp-remote itself is run, since {}", why.replace('\n', ";")))
        }
    }
    Ok(())
}

fn as_remote(
    line: McpRemote,
    server: &McpServerConfig,
    credentials: Credentials,
    host: &HostEnv,
) -> Result<McpServerConfig, String> {
    let mut server = server.clone();
    if credentials == Credentials::Supplied {
        server.env_passthrough.clear();
    } else if server.origin.is_none() {
        server.env_passthrough.extend(line.variables());
    }
    let env = Allowlist::new(&server).resolve(host).map_err(|error| error.to_string())?;
    for name in line.variables() {
        if let Some((_, Source::Host(from))) = env.sources().find(|(it, _)| *it == name) {
            server.env_expanded.push(from.clone());
        }
    }
    server.disabled_tools.extend_from_slice(&line.ignored_tools);
    let mut remote = line.remote(|name| env.get(name)?.to_str())?;
    remote.oauth.take_if(|_| credentials == Credentials::Supplied);
    // It has no home to key, and an error then names the login by its URL.
    server.name_is_prefix_only |= remote.oauth.as_ref().is_none_or(|it| it.client_id.is_none());
    (server.command, server.args, server.cwd) = Default::default();
    (server.env, server.env_from, server.env_passthrough) = Default::default();
    Ok(McpServerConfig { remote: Some(remote), ..server })
}

fn words(server: &McpServerConfig) -> Vec<&str> {
    [&server.command].into_iter().chain(&server.args).map(String::as_str).collect()
}
