//! Which of the user's npm settings a download gets, and how.
//!
//! All are passed on for npm to interpret, except those that would make it run a program or
//! install in another place or shape. A project's `.npmrc` is never read.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::npmrc::{self, Layer};
use super::spec;
use crate::context::{InstallContext, Step};
use crate::{Recipe, Result, files};

/// The settings that mecha decides itself. `X*` stands for every name that starts with `X`.
const LEFT_OUT: &str = "before bin-links cache call dry-run force git global* \
    include-workspace-root install-links install-strategy json legacy-bundling link local-prefix \
    location lockfile-version log* min-release-age node-gyp node-options npm-version offline \
    omit-lockfile-registry-resolved onload-script package package-lock* prefix save* script-shell \
    shrinkwrap strict-npmrc timing umask usage userconfig version versions workspace*";
/// Entries of `SECRETS` and `FILES` match a setting's whole name, or what follows `//HOST/:`.
const SECRETS: [&str; 6] = ["_auth", "_authToken", "_password", "key", "otp", "password"];
const FILES: [&str; 3] = ["cafile", "certfile", "keyfile"];
/// npm's own defaults wait over a minute to report that there is no network.
const DEFAULTS: &str =
    "fetch-retries=1\nfetch-retry-mintimeout=500\nfetch-retry-maxtimeout=2000\nfetch-timeout=60000";

/// The user's settings, merged as npm merges them.
pub(super) struct Settings(Layer);

impl Settings {
    pub(super) fn read(recipe: &Recipe, context: &InstallContext<'_>) -> Result<Self> {
        let path = |layers: &[&Layer], key: &str| {
            let text = layers.iter().find_map(|layer| layer.get(key)?.last())?;
            Some(path_of(text, context))
        };
        let variables = npmrc::variables(context.env);
        let builtin = layer(grandparent("npm", context).map(|npm| npm.join("npmrc")), context)?;
        let user = path(&[&variables, &builtin], "userconfig");
        let user =
            layer(user.or_else(|| Some(context.caller.home.as_ref()?.join(".npmrc"))), context)?;
        let known = [&variables, &user, &builtin];
        let global = path(&known, "globalconfig").or_else(|| {
            let prefix =
                path(&known, "prefix").or_else(|| context.env.get("PREFIX").map(PathBuf::from));
            Some(prefix.or_else(|| grandparent("node", context))?.join("etc/npmrc"))
        });
        let line = recipe.options.iter().map(|(key, value)| (key.clone(), vec![value.clone()]));
        let defaults = npmrc::parse(DEFAULTS, context.env);
        let layers = [defaults, builtin, layer(global, context)?, user, variables, line.collect()];
        let mut merged = Layer::new();
        merged.extend(layers.into_iter().flatten());
        Ok(Self(merged))
    }

    pub(super) fn text(&self, key: &str) -> Option<&String> {
        self.0.get(key)?.last()
    }

    pub(super) fn ignore_scripts(&self) -> bool {
        self.0.get("ignore-scripts").is_some_and(|values| values == &["true"])
    }

    /// An npmrc that holds no credential: it refers to variables, which are added to `step`.
    /// Certificates are copied into `dir`, since a container's user may not read the originals.
    pub(super) fn to_npmrc(
        &self,
        dir: &Path,
        context: &InstallContext<'_>,
        step: &mut Step,
    ) -> Result<String> {
        let (mut npmrc, mut copies) = (String::new(), 0);
        for (key, values) in self.0.iter().filter(|(key, _)| is_passed_on(key)) {
            let kind = key.rsplit(':').next().unwrap_or(key);
            let key = if values.len() > 1 { format!("{key}[]") } else { key.clone() };
            for value in values {
                let secrets = if SECRETS.contains(&kind) {
                    vec![value.as_str()]
                } else {
                    spec::credentials(value)
                };
                let written = if FILES.contains(&kind) {
                    // npm ignores a missing file.
                    let Some(content) = trusted(&path_of(value, context), context)? else {
                        continue;
                    };
                    let copy = dir.join(format!("{copies}.pem"));
                    copies += 1;
                    files::write(&copy, content)?;
                    files::to_arg(&copy)
                } else if secrets.is_empty() {
                    value.clone()
                } else {
                    let name = format!("MECHA_NPM_SECRET_{}", step.env.len());
                    step.secrets.extend(secrets.into_iter().map(str::to_owned));
                    step.env.insert(name.clone(), value.clone());
                    format!("${{{name}}}")
                };
                npmrc += &format!("{key}={}\n", json!(written));
            }
        }
        Ok(npmrc)
    }
}

fn is_passed_on(key: &str) -> bool {
    let fits = |entry: &str| entry.strip_suffix('*').map_or(entry == key, |it| key.starts_with(it));
    // npm must read the same name, so it has no quote, comment or escape.
    let is_plain = !key.contains(|c: char| "=;#'\"\\".contains(c) || c <= ' ' || c.is_control());
    is_plain && !key.starts_with('[') && !LEFT_OUT.split(' ').any(fits)
}

/// A relative path would be the project's, so it is taken from the home.
fn path_of(text: &str, context: &InstallContext<'_>) -> PathBuf {
    context.caller.expand(text.as_ref(), context.caller.home.as_deref().unwrap_or("/".as_ref()))
}

fn layer(path: Option<PathBuf>, context: &InstallContext<'_>) -> Result<Layer> {
    let content = path.map(|path| trusted(&path, context)).transpose()?.flatten();
    Ok(npmrc::parse(&String::from_utf8_lossy(&content.unwrap_or_default()), context.env))
}

/// A file's content, if it is there. Settings that a server wrote could send any variable anywhere.
fn trusted(path: &Path, context: &InstallContext<'_>) -> Result<Option<Vec<u8>>> {
    context.read_trusted_file("npm's settings", path)
}

/// The directory two above a command's real file: Node's prefix, or npm's own package.
fn grandparent(command: &str, context: &InstallContext<'_>) -> Option<PathBuf> {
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
        uv_environment: None,
    })
    .ok()?;
    // A version manager's shim is given as a link to what it would choose.
    let link = found.links.iter().find(|link| link.path == found.program);
    let file = found.program.parent()?.join(link.map_or(&found.program, |link| &link.target));
    Some(file.canonicalize().ok()?.parent()?.parent()?.to_owned())
}
