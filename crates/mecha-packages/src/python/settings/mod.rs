//! The user's index settings and credentials, gathered into one directory that only downloads see.
//!
//! They go into files, never variables: uv expands `${NAME}` in requirements, and packages write
//! those. Each source becomes a [`Layer`] in the terms of `uv.toml`. No project's config is a source.

mod layer;
mod pip;
mod proxy;
mod uv;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_sandbox::host::Caller;
use toml::{Table, Value};

use self::layer::Layer;
pub(super) use self::layer::encode;
use super::{line, spec};
use crate::context::{InstallContext, failure};
use crate::{Recipe, Result, files};

/// Gives the text of a file of the user's, if it is there.
pub(super) type Read<'a> = &'a dyn Fn(&Path) -> Result<Option<String>>;

/// No `Debug`: it holds passwords.
pub(super) struct Settings {
    /// The line's flags over the user's own settings.
    all: Layer,
    /// The user's own alone.
    users: Layer,
    /// Files of credentials, each with its path from the downloads' home.
    credentials: Vec<(&'static str, String)>,
    /// Git's settings, which say where its credentials and its proxy are.
    gitconfig: String,
    /// The `UV_*` variables that mecha does not interpret.
    pub(super) variables: BTreeMap<String, String>,
    /// The paths and URLs in `UV_CONSTRAINT` and its like, each with its variable.
    requirement_files: Vec<(&'static str, String)>,
    /// The versions to take where they fit, as a project's lock has them.
    preferred: Vec<String>,
    /// The hashes that the lock has for them, by `NAME==VERSION`.
    hashes: BTreeMap<String, Vec<String>>,
    pub(super) secrets: Vec<String>,
}

impl Settings {
    /// Settings that a server wrote could send the user's credentials anywhere, so they are refused.
    pub(super) fn read(recipe: &Recipe, context: &InstallContext<'_>) -> Result<Self> {
        let mut this = Self::merge(recipe, context.env, context.caller, &|path| {
            let content = context.read_trusted_file("uv's and pip's settings", path)?;
            Ok(content.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
        })?;
        for (name, file) in this.requirement_files.iter_mut().filter(|it| !it.1.contains("://")) {
            let missing = || failure(format!("{file:?}, which {name} names, does not exist"));
            *file = files::to_arg(&context.trusted_file(name, file.as_ref())?.ok_or_else(missing)?);
        }
        Ok(this)
    }

    pub(super) fn merge(
        recipe: &Recipe,
        env: &HostEnv,
        caller: &Caller,
        read: Read<'_>,
    ) -> Result<Self> {
        let has = |flag| recipe.options.iter().any(|(name, _)| name == flag);
        let mut users = uv::variables(env);
        if !has("--no-config") && env.get("UV_NO_CONFIG").is_none() {
            uv::files(env, caller, read)?.into_iter().for_each(|file| users.add(file));
            if !has(line::PIPX) {
                users.add(uv::global_python(caller, read)?);
            }
        }
        let mut pips = pip::settings(env, caller, read)?;
        if has(line::PIPX) {
            pips.set("index-strategy", "unsafe-best-match");
        }
        if !users.has_index() {
            users.add(pips);
        } else if has(line::PIPX) && pips.has_index() {
            users.clear_indexes();
            users.add(pips);
        }
        let mut all = uv::flags(&recipe.options);
        all.add(users.clone());
        let proxies = proxy::with_credentials(env);
        let gitconfig = format!("[credential]\nhelper = store\n{}", proxy::for_git(&proxies));
        let logins: Vec<String> = proxies.locations().flat_map(spec::secrets).collect();
        all.add(proxies);

        let credentials = credential_files(env, caller, read)?;
        let mut secrets: Vec<String> =
            credentials.iter().flat_map(|(_, text)| passwords(text)).chain(logins).collect();
        for layer in [&mut all, &mut users] {
            secrets.extend(layer.add_credentials(env));
            secrets.extend(layer.locations().flat_map(spec::secrets));
        }
        let specs = recipe.specs.iter().filter_map(|text| spec::Spec::parse(text).ok());
        secrets.extend(specs.filter_map(|spec| spec.url().map(spec::secrets)).flatten());
        let named =
            |name| env.text(name).unwrap_or("").split_whitespace().map(move |it| (name, it));
        let requirement_files: Vec<(_, String)> = uv::REQUIREMENT_FILES
            .into_iter()
            .flat_map(named)
            .map(|it| (it.0, it.1.into()))
            .collect();
        secrets.extend(requirement_files.iter().flat_map(|(_, file)| spec::secrets(file)));
        let variables = uv::other_variables(env, &recipe.options);
        let preferred = recipe.options.iter().filter(|(key, _)| key == "preferred");
        let preferred = preferred.map(|(_, version)| version.clone()).collect();
        let mut hashes = BTreeMap::<_, Vec<_>>::new();
        let locked = recipe.options.iter().filter(|(key, _)| key == "hash");
        for (release, hash) in locked.filter_map(|(_, value)| value.split_once(' ')) {
            hashes.entry(release.to_owned()).or_default().push(hash.to_owned());
        }
        Ok(Self {
            all,
            users,
            credentials,
            gitconfig,
            variables,
            requirement_files,
            preferred,
            hashes,
            secrets,
        })
    }

    /// Writes the user's constraints and overrides into the downloads' home, and returns the flags
    /// that name them. What a build requires has constraints of its own.
    pub(super) fn write_constraints(&self, home: &Path, is_build: bool) -> Result<Vec<String>> {
        let [constraints, overrides, for_builds] = uv::REQUIREMENT_FILES;
        let names = if is_build { [for_builds, ""] } else { [constraints, overrides] };
        let mut flags = Vec::new();
        for (list, name) in ["constraints", "overrides"].into_iter().zip(names) {
            let named = self.requirement_files.iter().filter(|it| it.0 == name);
            let lines: Vec<_> = named.map(|(_, file)| format!("-r {file}\n")).collect();
            if !lines.is_empty() {
                files::write(&home.join(format!("{list}.txt")), lines.concat())?;
                flags.push(format!("--{list}={list}.txt"));
            }
        }
        Ok(flags)
    }

    /// The same for the preferred versions. uv keeps those that its output file already has.
    pub(super) fn write_preferred(&self, home: &Path) -> Result<Option<String>> {
        files::write(&home.join("preferred.txt"), self.preferred.join("\n"))?;
        Ok((!self.preferred.is_empty()).then(|| "--output-file=preferred.txt".into()))
    }

    /// The hashes that a project's lock has for this version of a package.
    pub(super) fn locked_hashes(&self, spec: &spec::Spec) -> Option<&[String]> {
        let release = format!("{}=={}", spec.identity(), spec.exact_version()?);
        self.hashes.get(&release).map(Vec::as_slice)
    }

    /// A setting that is text, by its name in `uv.toml`.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.all.get(key)?.as_str()
    }

    /// The packages for which the user has an `exclude-newer` of their own.
    pub(super) fn with_own_cutoff(&self) -> impl Iterator<Item = String> {
        let table = self.all.get("exclude-newer-package").and_then(Value::as_table);
        table.into_iter().flat_map(Table::keys).map(|name| spec::normalise(name))
    }

    /// The directories and files of this machine that the settings name.
    pub(super) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self
            .all
            .locations()
            .map(|location| location.strip_prefix("file://").unwrap_or(location));
        paths
            .chain(self.text(layer::CA_CERT))
            .chain(self.requirement_files.iter().map(|(_, file)| file.as_str()))
            .filter(|path| path.starts_with('/'))
            .map(PathBuf::from)
    }

    /// The CA certificates that pip's settings name, unless uv's own choose a store.
    pub(super) fn ca_cert(&self) -> Option<&str> {
        let has_store = self.all.get("tls-ca-store").is_some()
            || self.variables.contains_key("UV_TLS_CA_STORE");
        self.text(layer::CA_CERT).filter(|_| !has_store)
    }

    /// Fills the downloads' home with the files of credentials.
    pub(super) fn write_credentials(&self, home: &Path) -> Result<()> {
        files::write(&home.join(".gitconfig"), &self.gitconfig)?;
        self.credentials.iter().try_for_each(|(name, text)| files::write(&home.join(name), text))
    }

    /// A `uv.toml` that also says what each of `known` requires, so that uv need not build to ask.
    pub(super) fn for_uv(&self, known: Vec<Table>) -> String {
        self.table(known).to_string()
    }

    /// The same for what is resolved already, which no override may replace.
    pub(super) fn for_installing(&self, known: Vec<Table>) -> String {
        let mut table = self.table(known);
        table.remove("override-dependencies");
        table.to_string()
    }

    fn table(&self, mut known: Vec<Table>) -> Table {
        let mut table = self.all.to_uv();
        // Those were built, and uv would refuse the wheels that came of it.
        if let Some(Value::Array(names)) = table.get_mut("no-binary-package") {
            let normal = |name: &Value| name.as_str().map(spec::normalise);
            names.retain(|name| {
                !known.iter().any(|built| built.get("name").and_then(normal) == normal(name))
            });
        }
        let users = table.get("dependency-metadata").and_then(Value::as_array);
        known.splice(0..0, users.into_iter().flatten().filter_map(Value::as_table).cloned());
        table.insert("dependency-metadata".into(), Value::from(known));
        table
    }

    /// A `uv.toml` and a `pip.conf` for fetching uv. That uv will get the user's credentials, so
    /// the line's flags cannot change where it comes from.
    pub(super) fn for_fetching_uv(&self) -> (String, String) {
        let mut users = self.users.clone();
        users.remove("exclude-newer");
        users.remove("resolution");
        (users.to_uv().to_string(), pip::config(&users))
    }
}

fn credential_files(
    env: &HostEnv,
    caller: &Caller,
    read: Read<'_>,
) -> Result<Vec<(&'static str, String)>> {
    let in_home = |name| caller.home.as_ref().map(|home| home.join(name));
    let logins = absolute(env, "UV_CREDENTIALS_DIR")
        .or_else(|| Some(uv_data(env, caller)?.join("credentials")));
    let locations = [
        (".netrc", absolute(env, "NETRC").or_else(|| in_home(".netrc"))),
        (".git-credentials", in_home(".git-credentials")),
        ("credentials.toml", logins.map(|dir| dir.join("credentials.toml"))),
    ];
    let text = |(name, path): (_, Option<PathBuf>)| {
        Some(read(&path?).transpose()?.map(|text| (name, text)))
    };
    locations.into_iter().filter_map(text).collect()
}

/// The passwords in any of the files of credentials.
fn passwords(text: &str) -> Vec<String> {
    let words: Vec<&str> = text.split_whitespace().filter(|word| *word != "=").collect();
    let named = words.windows(2).filter(|pair| matches!(pair[0], "password" | "token"));
    let in_urls =
        words.iter().filter(|word| word.contains("://")).flat_map(|url| spec::secrets(url));
    named.map(|pair| pair[1].trim_matches(['"', '\'']).to_owned()).chain(in_urls).collect()
}

/// Where uv keeps the user's interpreters and logins.
pub(super) fn uv_data(env: &HostEnv, caller: &Caller) -> Option<PathBuf> {
    let data =
        absolute(env, "XDG_DATA_HOME").or_else(|| Some(caller.home.as_ref()?.join(".local/share")));
    Some(data?.join("uv"))
}

/// A relative path would be the workspace's.
pub(super) fn absolute(env: &HostEnv, name: &str) -> Option<PathBuf> {
    env.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The system's config directories, highest precedence first.
fn system_dirs(env: &HostEnv) -> Vec<PathBuf> {
    let dirs = env.text("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg").split(':').map(PathBuf::from);
    dirs.filter(|dir| dir.is_absolute()).collect()
}
