//! Finds the engine as the `docker` command would, or else at other engines' usual sockets.
//!
//! `DOCKER_HOST` wins over `DOCKER_CONTEXT`, as it does in that command, whatever its manual says.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_state::{SandboxError, SandboxErrorKind, untrusted};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::Result;

const DEFAULT: &str = "/var/run/docker.sock";
/// Rootless Docker, podman, Docker Desktop, Colima and OrbStack, by the variable that they lie under.
const OTHERS: [(&str, &str); 6] = [
    ("XDG_RUNTIME_DIR", "docker.sock"),
    ("XDG_RUNTIME_DIR", "podman/podman.sock"),
    ("HOME", ".docker/run/docker.sock"),
    ("HOME", ".docker/desktop/docker.sock"),
    ("HOME", ".colima/default/docker.sock"),
    ("HOME", ".orbstack/run/docker.sock"),
];
const ROOTFUL_PODMAN: &str = "/run/podman/podman.sock";

/// Where an engine listens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Endpoint {
    Unix(String),
    /// `HOST:PORT`, without TLS.
    Tcp(String),
    /// An address that needs SSH or TLS.
    Unsupported(String),
}

impl Endpoint {
    pub(crate) fn find(env: &HostEnv) -> Result<Self> {
        if let Some(host) = env.text("DOCKER_HOST") {
            let tls = env.text("DOCKER_TLS_VERIFY").or(env.text("DOCKER_TLS")).is_some();
            return Ok(Self::parse(host, tls));
        }
        if let Some(endpoint) = Self::of_context(env)? {
            return Ok(endpoint);
        }
        // MCP clients often start a server without XDG_RUNTIME_DIR.
        let usual = format!("/run/user/{}", rustix::process::geteuid().as_raw());
        let base = |name| env.text(name).or((name == "XDG_RUNTIME_DIR").then_some(&usual));
        let others =
            OTHERS.iter().filter_map(|(name, path)| Some(format!("{}/{path}", base(name)?)));
        let mut sockets =
            [DEFAULT.to_owned()].into_iter().chain(others).chain([ROOTFUL_PODMAN.to_owned()]);
        Ok(Self::Unix(
            sockets.find(|path| Path::new(path).exists()).unwrap_or_else(|| DEFAULT.into()),
        ))
    }

    fn of_context(env: &HostEnv) -> Result<Option<Self>> {
        let config = env.text("DOCKER_CONFIG").map(PathBuf::from);
        let Some(config) = config.or_else(|| Some(Path::new(env.text("HOME")?).join(".docker")))
        else {
            return Ok(None);
        };
        let field = |file: &Path, pointer| {
            let json: Value = serde_json::from_str(&untrusted::text(file)?).ok()?;
            json.pointer(pointer)?.as_str().map(str::to_owned)
        };
        let name = env.text("DOCKER_CONTEXT").map(str::to_owned);
        let name = name.or_else(|| field(&config.join("config.json"), "/currentContext"));
        let Some(name) = name.filter(|name| !name.is_empty() && name != "default") else {
            return Ok(None);
        };
        let id = hex::encode(Sha256::digest(&name));
        let meta = config.join("contexts/meta").join(&id).join("meta.json");
        let host = field(&meta, "/Endpoints/docker/Host").ok_or_else(|| {
            let cause = format!("the Docker context {name:?} is not in {}", config.display());
            SandboxError::new(SandboxErrorKind::Unavailable, cause)
                .with_help("choose another with `docker context use`, or set DOCKER_HOST")
        })?;
        Ok(Some(Self::parse(&host, config.join("contexts/tls").join(id).exists())))
    }

    fn parse(address: &str, tls: bool) -> Self {
        match address.split_once("://").unwrap_or(("tcp", address)) {
            ("unix", path) => Self::Unix(path.into()),
            ("tcp" | "http", host) if !tls => {
                let host = host.trim_end_matches('/');
                let has_port =
                    host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
                Self::Tcp(if has_port { host.into() } else { format!("{host}:2375") })
            }
            ("tcp", host) => Self::Unsupported(format!("https://{host}")),
            // What comes before an `@` may be a password.
            (scheme, rest) => {
                Self::Unsupported(format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or(rest)))
            }
        }
    }

    /// Whether this is, by its address, another machine.
    pub(crate) fn is_remote(&self) -> bool {
        let address = match self {
            Self::Unix(_) => return false,
            Self::Tcp(address) => address,
            Self::Unsupported(url) => {
                url.split_once("://").map_or(url.as_str(), |(_, address)| address)
            }
        };
        let host =
            address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        !(host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix://{path}"),
            Self::Tcp(address) => write!(f, "tcp://{address}"),
            Self::Unsupported(url) => f.write_str(url),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_socket_or_a_loopback_address_is_this_machine() {
        let remote = |address| Endpoint::parse(address, false).is_remote();
        for local in ["unix:///run/x.sock", "tcp://127.0.0.1:2375", "tcp://[::1]", "localhost:1"] {
            assert!(!remote(local), "{local}");
        }
        for other in [
            "tcp://build.invalid",
            "ssh://me@build.invalid",
            "tcp://192.0.2.1:2376",
            "tcp://localhost.invalid",
        ] {
            assert!(remote(other), "{other}");
        }
    }

    #[test]
    fn tls_is_never_dropped_silently() {
        assert_eq!(
            Endpoint::parse("tcp://localhost:2376", true),
            Endpoint::Unsupported("https://localhost:2376".into())
        );
    }
}
