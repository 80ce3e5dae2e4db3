//! A launcher in one of the engine's own containers, as in a dev container with the host's socket.
//!
//! The engine takes the source of a mount from its host, where the launcher's path may be missing
//! or be another directory. So only what the container has at the host's own path is mounted.

use std::io;
use std::path::{Path, PathBuf};

use mecha_state::{SandboxError, untrusted};
use serde_json::Value;

use crate::http::raw_request;
use crate::{Endpoint, Result};

/// An engine mounts these from a directory that is named for the container.
const ENGINE_FILES: [&str; 3] = ["/etc/hostname", "/etc/hosts", "/run/.containerenv"];

/// The mounts of the launcher's own container, each with whether the host has it at the same path.
#[derive(Clone, Debug)]
pub(super) struct OwnMounts(Vec<(PathBuf, bool)>);

impl OwnMounts {
    /// There are none unless this engine runs the container that this process is in.
    pub(super) async fn find(endpoint: &Endpoint, version: &str) -> io::Result<Option<Self>> {
        let table = untrusted::text("/proc/self/mountinfo".as_ref()).unwrap_or_default();
        let Some(id) = table.lines().find_map(container_id) else { return Ok(None) };
        let line = format!("GET /v{version}/containers/{id}/json");
        let reply = raw_request(endpoint, &line, None).await?;
        // Another engine's, as when this one runs inside the container.
        if reply.split(' ').nth(1) == Some("404") {
            return Ok(None);
        }
        // An engine that will not say gets no path.
        let body = reply.split_once("\r\n\r\n").unwrap_or_default().1;
        let container: Value = serde_json::from_str(body).unwrap_or_default();
        let mounts = container["Mounts"].as_array().into_iter().flatten().filter_map(|mount| {
            Some((mount["Destination"].as_str()?.into(), mount["Source"] == mount["Destination"]))
        });
        Ok(Some(Self(mounts.collect())))
    }

    /// Refuses a request for a container that would mount a path which the host does not share.
    pub(super) fn check(&self, request: &Value) -> Result<()> {
        let mounts = request["HostConfig"]["Mounts"].as_array().into_iter().flatten();
        let mut sources = mounts.filter_map(|mount| mount["Source"].as_str());
        let Some(source) = sources.find(|source| !self.is_shared(source.as_ref())) else {
            return Ok(());
        };
        Err(SandboxError::confinement(format!(
            "mecha runs in a container with its host's Docker socket, and on that host {source:?} is another path or none"
        ))
        .with_help(
            "run an engine inside the container (for a dev container, the docker-in-docker feature); \
             or mount the workspace, XDG_DATA_HOME and XDG_CACHE_HOME from the same paths on the host",
        ))
    }

    /// Whether `path`, and all that is mounted below it, is the same on the host.
    fn is_shared(&self, path: &Path) -> bool {
        let above = self.0.iter().filter(|(at, _)| path.starts_with(at)).max();
        let mut below = self.0.iter().filter(|(at, _)| at.starts_with(path));
        above.is_some_and(|(_, is_same)| *is_same) && below.all(|(_, is_same)| *is_same)
    }
}

/// The id in a line of `mountinfo`, whose fourth and fifth fields are a mount's source and place.
fn container_id(line: &str) -> Option<&str> {
    let mut fields = line.split(' ').skip(3);
    let (source, place) = (fields.next()?, fields.next()?);
    let is_id = |part: &&str| part.len() == 64 && part.bytes().all(|it| it.is_ascii_hexdigit());
    source.rsplit('/').find(is_id).filter(|_| ENGINE_FILES.contains(&place))
}
