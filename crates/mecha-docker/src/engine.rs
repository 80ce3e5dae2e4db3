//! The client of the engine's API.

use std::io;
use std::time::{Duration, SystemTime};

use bollard::errors::Error;
use bollard::query_parameters::RemoveContainerOptions;
use bollard::{API_DEFAULT_VERSION, ClientVersion, Docker};
use mecha_sandbox::host::has_swap;
use mecha_sandbox::{MountKind, Plan};
use mecha_state::{SandboxError, SandboxErrorKind};
use serde_json::{Value, json};

use crate::facts::EngineKind;
use crate::http::{header, json_request, raw_request};
use crate::sibling::OwnMounts;
use crate::streams::Hint;
use crate::{Endpoint, Result, info};

/// Podman 3's. Docker 20.10 has 1.41.
const MIN_API: ClientVersion = ClientVersion { major_version: 1, minor_version: 40 };
/// How long the engine may take over something that it should do at once.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Podman answers a wait only when the container ends, so bollard's own limit must not apply.
const NO_TIMEOUT: u64 = 10 * 365 * 24 * 3600;

#[derive(Clone, Debug)]
pub(crate) struct Engine {
    pub(super) api: Docker,
    pub(super) endpoint: Endpoint,
    pub(crate) kind: EngineKind,
    /// When it first answered, which is before the protected paths are planned.
    pub(super) connected: SystemTime,
    own_mounts: Option<OwnMounts>,
}

impl Engine {
    pub(crate) async fn connect(endpoint: Endpoint) -> Result<Self> {
        let unavailable = |cause: String| SandboxError::new(SandboxErrorKind::Unavailable, cause);
        let connected = tokio::time::timeout(TIMEOUT, Self::handshake(&endpoint)).await;
        connected.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => unavailable(format!("permission to use the Docker engine at {endpoint} was denied"))
                .with_help("join the group that owns that socket, usually `docker`, and log in again; or use rootless Docker or podman"),
            io::ErrorKind::Unsupported => unavailable(format!("the engine at {endpoint} needs SSH or TLS, which mecha does not speak"))
                .with_help("set DOCKER_HOST to a socket on this machine"),
            _ => unavailable(format!("no Docker engine answers at {endpoint}: {error}"))
                .with_help("start Docker, Colima or podman's socket, or set DOCKER_HOST to where one listens"),
        })
    }

    /// Negotiates the API version, and learns what kind of engine this is.
    async fn handshake(endpoint: &Endpoint) -> io::Result<Self> {
        // A ping is the one request that needs no version, and it makes the engine run nothing.
        let ping_reply = raw_request(endpoint, "HEAD /_ping", None).await?;
        let offered = header(&ping_reply, "api-version").and_then(|text| {
            let (major, minor) = text.split_once('.')?;
            Some(ClientVersion {
                major_version: major.parse().ok()?,
                minor_version: minor.parse().ok()?,
            })
        });
        let offered = offered.filter(|offered| *offered >= MIN_API).ok_or_else(|| {
            io::Error::other(format!("it does not offer version {MIN_API} of the API, or later"))
        })?;
        let agreed = if offered < *API_DEFAULT_VERSION { &offered } else { API_DEFAULT_VERSION };
        let info = json_request(endpoint, &format!("GET /v{agreed}/info"), None).await?;
        let podman = header(&ping_reply, "libpod-api-version").is_some();
        let own_mounts = OwnMounts::find(endpoint, &agreed.to_string()).await?;
        // Only this machine's swap can be looked at.
        let swaps = endpoint.is_remote() || !cfg!(target_os = "linux") || has_swap("/".as_ref());
        let api = match endpoint {
            Endpoint::Unix(path) => Docker::connect_with_unix(path, NO_TIMEOUT, agreed),
            other => Docker::connect_with_http(&other.to_string(), NO_TIMEOUT, agreed),
        };
        Ok(Self {
            api: api.map_err(io::Error::other)?,
            endpoint: endpoint.clone(),
            kind: info::kind(&info, podman, swaps),
            connected: SystemTime::now(),
            own_mounts,
        })
    }

    pub(super) async fn create(&self, name: &str, request: &Value) -> Result<()> {
        if let Some(own) = &self.own_mounts {
            own.check(request)?;
        }
        let line = format!("POST /v{}/containers/create?name={name}", self.api.client_version());
        let created = json_request(&self.endpoint, &line, Some(request))
            .await
            .map_err(|error| self.refused("create the container", &error))?;
        // An engine drops a limit that it cannot enforce, and only warns.
        let mut warnings =
            created["Warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match warnings.find(|warning| warning.contains("discarded") && !warning.contains("ports")) {
            Some(warning) => Err(self.refused("enforce the policy", &warning)),
            None => Ok(()),
        }
    }

    /// Creates a container that is never started, and only shows the image's files.
    pub(super) async fn create_probe(&self, name: &str, image: &str, labels: Value) -> Result<()> {
        let command = ["/never-started"];
        if !self.kind.podman {
            let host = json!({ "NetworkMode": "none", "LogConfig": { "Type": "none" } });
            let request = json!({
                "Image": image, "Entrypoint": command, "WorkingDir": "/", "Labels": labels, "HostConfig": host,
            });
            return self.create(name, &request).await;
        }
        // Podman would show the image's volumes empty, and only its own API can leave them out.
        let request = json!({
            "name": name, "image": image, "entrypoint": command, "labels": labels,
            "netns": { "nsmode": "none" }, "image_volume_mode": "ignore",
        });
        let created =
            json_request(&self.endpoint, "POST /v4.0.0/libpod/containers/create", Some(&request))
                .await;
        created.map(drop).map_err(|error| self.refused("create the container", &error))
    }

    /// Whether a path that was not found is a dangling link. Podman answers 404 for one, and yet
    /// describes it in a header that bollard drops.
    pub(super) async fn is_dangling_link(&self, name: &str, path: &str) -> io::Result<bool> {
        if !self.kind.podman {
            return Ok(false);
        }
        let path: String = path.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let line =
            format!("HEAD /v{}/containers/{name}/archive?path={path}", self.api.client_version());
        let head = raw_request(&self.endpoint, &line, None).await?;
        match head.split(' ').nth(1) {
            Some("404") => Ok(header(&head, "x-docker-container-path-stat").is_some()),
            _ => Err(io::Error::other("its answer changed")),
        }
    }

    pub(super) async fn was_out_of_memory(&self, name: &str) -> bool {
        let line = format!("GET /v{}/containers/{name}/json", self.api.client_version());
        let state = tokio::time::timeout(TIMEOUT, json_request(&self.endpoint, &line, None)).await;
        matches!(state, Ok(Ok(state)) if state["State"]["OOMKilled"] == true)
    }

    /// Kills and removes a container with its volumes. Returns whether there was one.
    pub(super) async fn remove(&self, name: &str) -> io::Result<bool> {
        let remove = async {
            loop {
                match self.try_remove(name).await {
                    // It is being started, or removed by another.
                    Err(Error::DockerResponseServerError { .. }) => {
                        tokio::time::sleep(Duration::from_millis(100)).await
                    }
                    outcome => return outcome.map_err(io::Error::other),
                }
            }
        };
        tokio::time::timeout(TIMEOUT, remove).await?
    }

    /// One attempt at [`Self::remove`], with no limit on its time.
    pub(super) async fn try_remove(&self, name: &str) -> Result<bool, Error> {
        // Podman's forced removal would first wait for SIGTERM to work.
        let _not_running = self.api.kill_container(name, None).await;
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        match self.api.remove_container(name, Some(options)).await {
            Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub(super) fn refused(&self, what: &str, error: &dyn std::fmt::Display) -> SandboxError {
        let text = mecha_env::inert_line(&error.to_string());
        let error =
            SandboxError::confinement(format!("{} could not {what}: {text}", self.kind.name));
        let lower = text.to_lowercase();
        if self.kind.selinux && lower.contains("permission denied") {
            error.with_help(SELINUX)
        } else if lower.contains("bind source path does not exist")
            || lower.contains("mounts denied")
        {
            error.with_help("the engine cannot see that path; if it runs in a virtual machine, share the path with it")
        } else if lower.contains("docker-init")
            || lower.contains("container-init")
            || lower.contains("catatonit")
        {
            error.with_help(
                "install the engine's init program: docker-init for Docker, catatonit for podman",
            )
        } else {
            error
        }
    }

    /// Patterns in a failed server's standard error, and what each means on this engine.
    pub(super) fn hints(&self, plan: &Plan) -> Vec<Hint> {
        let image = plan.image.as_deref().unwrap_or_default();
        let not_there =
            format!("the image {image} cannot run that command; name one that can with --image");
        let mut hints =
            vec![("[FATAL tini", not_there.clone()), ("failed to exec pid1", not_there)];
        if self.kind.selinux
            && plan.mounts.iter().any(|mount| matches!(mount.kind, MountKind::Bind { .. }))
        {
            hints.extend(["ermission denied", "EACCES"].map(|text| (text, SELINUX.to_owned())));
        }
        hints
    }
}

const SELINUX: &str = "SELinux keeps containers from files that are not labelled for them, and mecha relabels none of yours: \
     use --backend native, or run `chcon -R -t container_file_t` on the workspace and on mecha's data directory";

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_denial_is_put_down_to_selinux_only_where_the_engine_uses_it() {
        let help = |selinux| {
            let api =
                Docker::connect_with_http("tcp://localhost:1", 1, API_DEFAULT_VERSION).unwrap();
            let engine = Engine {
                api,
                endpoint: Endpoint::Tcp(String::new()),
                kind: EngineKind { selinux, ..EngineKind::default() },
                connected: SystemTime::now(),
                own_mounts: None,
            };
            engine.refused("start", &"chdir: permission denied").help().map(str::to_owned)
        };
        assert_eq!(help(true).as_deref(), Some(SELINUX));
        assert_eq!(help(false), None);
    }
}
