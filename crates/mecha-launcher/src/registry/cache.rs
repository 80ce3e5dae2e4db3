//! Each server's last tool list, on disk, so that listing starts nothing.
//!
//! A cached list is only ever shown. The real one replaces it once the server runs, before any call.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use mecha_config::{Definition, Remote};
use mecha_env::{HostEnv, Redactor};
use mecha_mcp::{ServerInfo, ToolDefinition};
use mecha_state::{AtomicFile, Dirs};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::RegistryConfig;
use super::sources::Sources;
use crate::target::ResolvedTarget;

/// No key covers all that a list depends on, so a server that is never called is asked this often.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    /// A hash of all that the list may depend on.
    key: String,
    #[serde(borrow)]
    info: &'a RawValue,
    #[serde(borrow)]
    tools: Vec<&'a RawValue>,
}

/// One server's file.
pub(super) struct Cache {
    path: PathBuf,
    /// The capabilities offered to it, on which some servers' tools depend.
    offered: String,
    workspace: PathBuf,
}

impl Cache {
    pub(super) fn of(config: &RegistryConfig, definition: &Definition) -> Option<Self> {
        let env = config.cache.then(|| config.env.clone().unwrap_or_else(HostEnv::current))?;
        let dir = Dirs::find(|name| env.get(name)).cache?;
        let server = &definition.server;
        // Whose login is stored can change unseen, and another user may be offered other tools.
        if server.remote.as_ref().is_some_and(|remote| remote.oauth.is_some()) {
            return None;
        }
        let offered = config
            .host
            .as_ref()
            .map(|host| host.capabilities().to_raw().to_string())
            .unwrap_or_default();
        let whose = hash(&(
            &server.origin,
            &server.name,
            &server.command,
            &server.args,
            server.remote.as_ref().map(Remote::origin),
            // A list can say what its server has been told, so each credential has its own.
            &server.home_scope,
            &config.workspace,
            &offered,
        ));
        let path = dir.join("lists/v1").join(whose).with_extension("json");
        Some(Self { path, offered, workspace: config.workspace.clone() })
    }

    pub(super) fn exists(&self) -> bool {
        self.is_younger_than(MAX_AGE)
    }

    fn is_younger_than(&self, age: Duration) -> bool {
        let written = self.path.metadata().and_then(|status| status.modified());
        written.is_ok_and(|written| written.elapsed().is_ok_and(|elapsed| elapsed < age))
    }

    pub(super) fn load(
        &self,
        definition: &Definition,
        target: &ResolvedTarget,
    ) -> Option<(ServerInfo, Vec<ToolDefinition>)> {
        let text = fs::read_to_string(&self.path).ok()?;
        let stored = serde_json::from_str::<Stored<'_>>(&text).ok().filter(|stored| {
            stored.key == self.key(definition, target, &self.sources(definition, target))
        })?;
        let tools =
            stored.tools.iter().map(|tool| ToolDefinition::parse(tool, &definition.server.limits));
        Some((
            mecha_proto::parse_server_info(stored.info.to_owned()).ok()?,
            tools.collect::<Option<_>>()?,
        ))
    }

    pub(super) fn store(
        &self,
        definition: &Definition,
        target: &ResolvedTarget,
        info: &ServerInfo,
        tools: &[ToolDefinition],
    ) {
        let sources = self.sources(definition, target);
        // What is running is older than they are.
        if matches!(target, ResolvedTarget::Local(_, planned) if sources.changed_since(*planned)) {
            return self.forget();
        }
        let stored = Stored {
            key: self.key(definition, target, &sources),
            info: info.raw(),
            tools: tools.iter().map(|tool| &*tool.raw).collect(),
        };
        let write = || {
            let bytes = serde_json::to_vec(&stored)?;
            let is_recent = self.is_younger_than(MAX_AGE / 24);
            if is_recent && fs::read(&self.path).is_ok_and(|present| present == bytes) {
                return Ok(());
            }
            if repeats_a_secret(&bytes, target) {
                return Err(io::Error::other("it repeats a granted value"));
            }
            AtomicFile::private(&self.path)?.holding(bytes)?.commit_unsynced().map(drop)
        };
        if let Err(error) = write() {
            tracing::debug!("a tool list was not cached in {}: {error}", self.path.display());
        }
    }

    pub(super) fn forget(&self) {
        let _absent = fs::remove_file(&self.path);
    }

    /// Not by the plan's `cwd`, which an outline lacks.
    fn sources(&self, definition: &Definition, target: &ResolvedTarget) -> Sources {
        let Some(plan) = target.plan() else { return Sources::default() };
        Sources::of(&definition.server, plan.workspace.as_ref().unwrap_or(&self.workspace))
    }

    fn key(&self, definition: &Definition, target: &ResolvedTarget, sources: &Sources) -> String {
        let server = &definition.server;
        let Some(plan) = target.plan() else {
            let remote = server.remote.as_ref().map(|remote| (&remote.url, remote));
            return hash(&(remote, target.secrets(), server.protocol, &self.offered));
        };
        let program =
            plan.program.metadata().ok().map(|status| (status.len(), status.modified().ok()));
        let env: Vec<_> = plan.details.env.expose().collect();
        hash(&(
            &definition.sandbox,
            &server.cwd,
            server.protocol,
            &plan.details.package,
            &plan.image,
            &plan.program,
            program,
            sources,
            (env, target.secrets()),
            &self.offered,
        ))
    }
}

/// A server may do that in a description. A shorter value would match by chance.
fn repeats_a_secret(list: &[u8], target: &ResolvedTarget) -> bool {
    let mut values = target.secrets();
    values.retain(|value| value.len() >= 8);
    let mut secrets = Redactor::default();
    values.iter().for_each(|value| secrets.add(value.as_encoded_bytes()));
    !values.is_empty() && secrets.quote(list, usize::MAX).contains("[REDACTED]")
}

/// `Debug` may change between builds, which costs a cache one miss.
fn hash(parts: &impl std::fmt::Debug) -> String {
    hex::encode(Sha256::digest(format!("{parts:?}")))
}
