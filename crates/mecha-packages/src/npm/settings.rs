//! Which of the user's npm settings a download gets, and how.
//!
//! Only those that say how to reach a registry and which versions to take are handed on, so none
//! can make npm run a program or install elsewhere. A project's `.npmrc` is never read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mecha_state::SandboxError;
use serde_json::json;

use super::npmrc::{self, Layer};
use super::spec;
use crate::context::InstallContext;
use crate::recipe::Recipe;

const KEPT: [&str; 31] = [
    "registry",
    "replace-registry-host",
    "proxy",
    "https-proxy",
    "noproxy",
    "local-address",
    "maxsockets",
    "strict-ssl",
    "ca",
    "cafile",
    "cert",
    "key",
    "fetch-retries",
    "fetch-retry-factor",
    "fetch-retry-mintimeout",
    "fetch-retry-maxtimeout",
    "fetch-timeout",
    "tag",
    "before",
    "min-release-age",
    "min-release-age-exclude",
    "legacy-peer-deps",
    "strict-peer-deps",
    "engine-strict",
    "omit",
    "include",
    "allow-git",
    "allow-remote",
    "allow-file",
    "allow-directory",
    "libc",
];
/// These, and the next, are a setting's whole name or what follows `//HOST/:`.
const SECRETS: [&str; 4] = ["_auth", "_authToken", "_password", "key"];
const FILES: [&str; 3] = ["cafile", "certfile", "keyfile"];
/// npm's own defaults wait over a minute to report that there is no network.
const DEFAULTS: &str =
    "fetch-retries=1\nfetch-retry-mintimeout=500\nfetch-retry-maxtimeout=2000\nfetch-timeout=60000";

/// The user's settings, merged as npm merges them.
pub(super) struct Settings(Layer);

/// The settings as a download gets them.
#[derive(Default)]
pub(super) struct Handover {
    /// An npmrc that holds no credential: it refers to `env` for those.
    pub(super) npmrc: String,
    pub(super) env: BTreeMap<String, String>,
    pub(super) secrets: Vec<String>,
    /// The certificates and keys that `npmrc` names, and their content.
    pub(super) files: Vec<(PathBuf, Vec<u8>)>,
}

impl Settings {
    pub(super) fn read(
        recipe: &Recipe,
        context: &InstallContext<'_>,
    ) -> Result<Self, SandboxError> {
        let path = |layers: &[&Layer], key: &str| {
            layers
                .iter()
                .find_map(|layer| layer.get(key)?.last())
                .map(|text| path_of(text, context))
        };
        let variables = npmrc::variables(context.env);
        let builtin = layer(above("npm", context).map(|npm| npm.join("npmrc")), context)?;
        let user = path(&[&variables, &builtin], "userconfig");
        let user =
            layer(user.or_else(|| Some(context.caller.home.as_ref()?.join(".npmrc"))), context)?;
        let known = [&variables, &user, &builtin];
        let global = path(&known, "globalconfig").or_else(|| {
            let prefix =
                path(&known, "prefix").or_else(|| context.env.get("PREFIX").map(PathBuf::from));
            Some(prefix.or_else(|| above("node", context))?.join("etc/npmrc"))
        });
        let line = recipe.options.iter().map(|(key, value)| (key.clone(), vec![value.clone()]));
        let defaults = npmrc::parse(DEFAULTS, context.env);
        let layers = [defaults, builtin, layer(global, context)?, user, variables, line.collect()];
        let mut merged = Layer::new();
        merged.extend(layers.into_iter().flatten());
        Ok(Self(merged))
    }

    pub(super) fn ignore_scripts(&self) -> bool {
        self.0.get("ignore-scripts").is_some_and(|values| values == &["true"])
    }

    /// Files are to be copied into `dir`, since a container's user may not be able to read the user's.
    pub(super) fn hand_over(
        &self,
        dir: &Path,
        context: &InstallContext<'_>,
    ) -> Result<Handover, SandboxError> {
        let mut out = Handover::default();
        for (key, values) in self.0.iter().filter(|(key, _)| is_kept(key)) {
            let kind = key.rsplit(':').next().unwrap_or(key);
            let key = if values.len() > 1 { format!("{key}[]") } else { key.clone() };
            for value in values {
                let secrets = if SECRETS.contains(&kind) {
                    vec![value.as_str()]
                } else {
                    spec::credentials(value)
                };
                let written = if FILES.contains(&kind) {
                    // npm passes over a file that is not there.
                    let Some(content) = trusted(&path_of(value, context), context)? else {
                        continue;
                    };
                    let copy = dir.join(format!("{}.pem", out.files.len()));
                    out.files.push((copy.clone(), content));
                    copy.to_string_lossy().into_owned()
                } else if secrets.is_empty() {
                    value.clone()
                } else {
                    let name = format!("MECHA_NPM_SECRET_{}", out.env.len());
                    out.secrets.extend(secrets.into_iter().map(str::to_owned));
                    out.env.insert(name.clone(), value.clone());
                    format!("${{{name}}}")
                };
                out.npmrc += &format!("{key}={}\n", json!(written));
            }
        }
        Ok(out)
    }
}

fn is_kept(key: &str) -> bool {
    let is_scoped = key.starts_with("//") || key.starts_with('@') && key.ends_with(":registry");
    KEPT.contains(&key) || is_scoped && !key.contains(|c: char| c == '=' || c.is_control())
}

/// A relative path would be the project's, so it is taken from the home.
fn path_of(text: &str, context: &InstallContext<'_>) -> PathBuf {
    context.caller.expand(text.as_ref(), context.caller.home.as_deref().unwrap_or("/".as_ref()))
}

fn layer(path: Option<PathBuf>, context: &InstallContext<'_>) -> Result<Layer, SandboxError> {
    let content = path.map(|path| trusted(&path, context)).transpose()?.flatten();
    Ok(npmrc::parse(&String::from_utf8_lossy(&content.unwrap_or_default()), context.env))
}

/// A file's content, if it is there. Settings that a server wrote could send any variable anywhere.
fn trusted(path: &Path, context: &InstallContext<'_>) -> Result<Option<Vec<u8>>, SandboxError> {
    context.read_users_file("npm's settings", path)
}

/// The directory two above a command's real file: Node's prefix, or npm's own package.
fn above(command: &str, context: &InstallContext<'_>) -> Option<PathBuf> {
    let found = mecha_runtimes::discover(&mecha_runtimes::Query {
        command,
        args: &[],
        untrusted_args: false,
        path: Some(context.trusted_path().as_ref()),
        cwd: "/".as_ref(),
        home: context.caller.home.as_deref(),
        host: context.env,
        env: &Default::default(),
        tainted: &context.tainted(),
        granted: Vec::new(),
        private_homes: None,
    })
    .ok()?;
    // A version manager's shim is given as a link to what it would choose.
    let link = found.links.iter().find(|link| link.path == found.program);
    let file = found.program.parent()?.join(link.map_or(&found.program, |link| &link.target));
    Some(file.canonicalize().ok()?.parent()?.parent()?.to_owned())
}
