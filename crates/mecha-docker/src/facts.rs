//! What is known of the engine and the image.

use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_sandbox::Request;
use mecha_sandbox::backend::{FileSystem, Image, Platform};
use mecha_state::untrusted;

/// Why a container has no seccomp supervisor, even on an engine that is new enough.
///
/// It would take the profile's `listenerPath`, whose socket cannot leave a virtual machine, and
/// `SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV`, without which a signal can repeat a call. Docker 20.10
/// drops both, in a run with runc 1.1.5. By their sources, later Dockers pass the first on, podman
/// passes both, crun honours the flag, and runc has the first from 1.1 and the flag from 1.5.
const NO_SUPERVISOR: &str = "few engines can hand over a container's seccomp listener as it needs";

/// Official images, since mecha's own are not published.
const PYTHON: &str = "python:3-slim";
const NODE: &str = "node:lts-slim";
const OTHER: &str = "debian:stable-slim";

/// What kind of engine runs the container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct EngineKind {
    /// Its name and version.
    pub(crate) name: String,
    pub(crate) podman: bool,
    /// Its uid 0 is the user who started it.
    pub(crate) rootless: bool,
    /// It maps containers' users to others of the host's.
    pub(crate) remapped: bool,
    pub(crate) selinux: bool,
    /// It is the snap, under AppArmor.
    pub(crate) snap: bool,
    /// The flags that it cannot enforce.
    pub(crate) unsupported: Vec<&'static str>,
}

/// The engine and the image.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) engine: EngineKind,
    pub(crate) image: Image,
    /// The image's name, as the policy gave or implied it.
    pub(crate) name: String,
    /// What the engine is asked for. A pin may turn the name to an id or a digest.
    pub(crate) reference: String,
    /// What it can be pulled by, each `REPOSITORY@sha256:...`.
    pub(crate) digests: Vec<String>,
    /// The image's own working directory, if it has one.
    pub(crate) cwd: Option<PathBuf>,
    /// Where the image asks for volumes.
    pub(crate) volumes: Vec<PathBuf>,
}

impl Facts {
    /// The facts that are known without contacting the engine.
    pub(crate) fn new(Request { policy, server, host, .. }: Request<'_>, is_remote: bool) -> Self {
        let name = match policy.image.as_str() {
            "" => default_image(&server.command, host.paths.cwd.as_deref()),
            named => named,
        };
        let image = Image { is_remote, ..Image::default() };
        Self { image, name: name.into(), reference: name.into(), ..Self::default() }
    }

    pub(crate) fn platform(&self, env: &HostEnv) -> Platform {
        let zone = std::fs::read_link("/etc/localtime").ok();
        let zone =
            zone.as_deref().and_then(Path::to_str).and_then(|path| path.split_once("zoneinfo/"));
        let table = untrusted::text("/proc/self/mountinfo".as_ref()).unwrap_or_default();
        let unescape = |path: &str| {
            path.replace(r"\040", " ")
                .replace(r"\011", "\t")
                .replace(r"\012", "\n")
                .replace(r"\134", r"\")
        };
        let zone = zone.filter(|(_, name)| !name.ends_with("UTC") && env.get("TZ").is_none());
        let reason = "the host's time zone, which an image does not have";
        let mount_points = table.lines().filter_map(|line| line.split(' ').nth(4));
        Platform {
            file_system: FileSystem::Image(self.image.clone()),
            no_supervisor: Some(NO_SUPERVISOR),
            no_overlays: true,
            // Older engines leave what is mounted below a read-only bind writable.
            writable_submounts: mount_points.map(|path| unescape(path).into()).collect(),
            variables: zone.map(|(_, name)| ("TZ", name.into(), reason)).into_iter().collect(),
            ..Platform::default()
        }
    }
}

fn default_image(command: &str, cwd: Option<&Path>) -> &'static str {
    let script =
        cwd.filter(|_| command.contains('/')).and_then(|cwd| untrusted::text(&cwd.join(command)));
    let shebang = script.as_deref().and_then(|text| text.lines().next()?.strip_prefix("#!"));
    let words = [command].into_iter().chain(shebang.unwrap_or_default().split_whitespace());
    let names = words.filter_map(|word| word.rsplit('/').next());
    let by_name = |name: &str| match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
    {
        "python" | "pip" | "pipx" | "uv" | "uvx" => Some(PYTHON),
        "node" | "npm" | "npx" | "pnpm" | "pnpx" | "yarn" | "bunx" | "bun" => Some(NODE),
        _ => None,
    };
    names.filter_map(by_name).next().unwrap_or(OTHER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_image_follows_the_command_or_its_shebang() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("server"), "#!/usr/bin/env node\n").unwrap();
        let images = ["python3.12", "npx", "./server", "server"]
            .map(|command| default_image(command, Some(dir.path())));
        assert_eq!(images, [PYTHON, NODE, NODE, OTHER]);
    }
}
