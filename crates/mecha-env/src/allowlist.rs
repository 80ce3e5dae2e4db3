//! The allowlist: which variables a child gets, and where each comes from.

mod stand_ins;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;

use mecha_config::McpServerConfig;
use secrecy::{ExposeSecret, SecretSlice};

/// What every child gets, where the host has it.
const BASE: [&str; 5] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ"];

/// A snapshot of the host's variables. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default)]
pub struct HostEnv(BTreeMap<OsString, OsString>);

impl HostEnv {
    /// This process's variables.
    pub fn current() -> Self {
        std::env::vars_os().collect()
    }

    /// One variable's value.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// One variable's value, if it is valid UTF-8 and not empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str().filter(|value| !value.is_empty())
    }

    /// The name and value of every variable that is valid UTF-8.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)))
    }
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for HostEnv {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// Why a child has a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Every server gets it.
    Base,
    /// The sandbox needs it, for this reason.
    Sandbox(&'static str),
    /// It was granted from the host variable of this name.
    Host(String),
    /// It was granted as a literal.
    Literal,
    /// It holds a stand-in for a secret.
    StandIn,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Base => f.write_str("every server gets it"),
            Self::Sandbox(reason) => f.write_str(reason),
            Self::Host(name) => write!(f, "granted from the host's {name}"),
            Self::Literal => f.write_str("granted as a literal"),
            Self::StandIn => f.write_str("--secret: a stand-in, and not the real value"),
        }
    }
}

impl From<EnvError> for mecha_state::SandboxError {
    fn from(error: EnvError) -> Self {
        Self::policy(error.to_string())
    }
}

/// A variable that cannot be given to a child.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EnvError {
    /// The name is empty or holds `=` or NUL. What follows a `=` is left out: it may be a value.
    #[error("the variable name {0:?} is empty, or goes on with `=` or a NUL byte")]
    Name(String),
    /// The value of this variable holds NUL.
    #[error("the value of {0} holds a NUL byte")]
    Value(String),
    /// A file that is to give a value cannot be used.
    #[error("{0}")]
    File(String),
    /// A variable is to be set from a host variable that is not set.
    #[error("{name} is to come from the host variable {host}, which is not set")]
    Unset {
        /// The child's name for it.
        name: String,
        /// The host's name for it.
        host: String,
    },
}

/// The variables that a child may have. One that the user named overrides one that the sandbox
/// sets, and that overrides a base variable such as `PATH`.
pub struct Allowlist<'a> {
    server: &'a McpServerConfig,
    base_left_out: Vec<&'static str>,
    sandbox: Vec<(String, OsString, &'static str)>,
    substituted: Vec<&'static str>,
    prepended: Vec<(&'static str, OsString, &'static str)>,
}

impl<'a> Allowlist<'a> {
    /// The base variables and those that `server` names.
    pub fn new(server: &'a McpServerConfig) -> Self {
        Self {
            server,
            base_left_out: Vec::new(),
            sandbox: Vec::new(),
            substituted: Vec::new(),
            prepended: Vec::new(),
        }
    }

    /// Leaves out a base variable, unless it was named.
    pub fn leave_out(&mut self, name: &'static str) {
        self.base_left_out.push(name);
    }

    /// Adds a variable that the sandbox needs, unless it was named. The value is no secret.
    pub fn provide(&mut self, name: &str, value: impl Into<OsString>, reason: &'static str) {
        self.sandbox.push((name.to_owned(), value.into(), reason));
    }

    /// The same, for a value that stands for the host's: it also holds where that is passed through.
    pub fn substitute(
        &mut self,
        name: &'static str,
        value: impl Into<OsString>,
        reason: &'static str,
    ) {
        self.provide(name, value, reason);
        self.substituted.push(name);
    }

    /// Whether the user named this variable.
    pub fn is_named(&self, name: &str) -> bool {
        let McpServerConfig { env, env_from, env_passthrough, .. } = self.server;
        env.keys().chain(env_from.keys()).chain(env_passthrough).any(|named| named == name)
    }

    /// Puts a directory at the front of a search path such as `PATH`, even if that was named.
    pub fn prepend(&mut self, name: &'static str, dir: impl Into<OsString>, reason: &'static str) {
        self.prepended.push((name, dir.into(), reason));
    }

    /// Reads the allowed variables from `host`.
    pub fn resolve(&self, host: &HostEnv) -> Result<ChildEnv, EnvError> {
        let mut env = ChildEnv::default();
        for name in BASE.into_iter().filter(|name| !self.base_left_out.contains(name)) {
            if let Some(value) = host.get(name) {
                env.set(name, value, Source::Base)?;
            }
        }
        for (name, value, reason) in &self.sandbox {
            env.set(name, value, Source::Sandbox(reason))?;
        }
        for name in &self.server.env_passthrough {
            check_name(name)?;
            if let Some(value) = host.get(name).filter(|_| !self.substituted.contains(&&**name)) {
                env.set(name, value, Source::Host(name.clone()))?;
            }
        }
        for (name, from) in &self.server.env_from {
            check_name(name)?;
            check_name(from)?;
            let unset = || EnvError::Unset { name: name.clone(), host: from.clone() };
            env.set(name, host.get(from).ok_or_else(unset)?, Source::Host(from.clone()))?;
        }
        for (name, value) in &self.server.env {
            env.set(name, value.as_ref(), Source::Literal)?;
        }
        for (name, dir, reason) in &self.prepended {
            let (mut path, mut source) = (dir.clone(), Source::Sandbox(reason));
            if let Some((rest, earlier)) = env.variables.get(*name) {
                // An empty entry would mean the working directory.
                if !expose(rest).is_empty() {
                    path.extend([":".as_ref(), expose(rest)]);
                }
                if matches!(earlier, Source::Host(_) | Source::Literal) {
                    source = earlier.clone();
                }
            }
            env.set(name, &path, source)?;
        }
        for name in &self.server.env_expanded {
            env.expanded.extend(host.get(name).map(|value| (Some(name.clone()), to_secret(value))));
        }
        for file in &self.server.host_files {
            file.error.clone().map(EnvError::File).map_or(Ok(()), Err)?;
            let names = file.variables.iter().cloned().map(Some).chain(std::iter::repeat(None));
            env.expanded.extend(names.zip(file.values.iter().map(|it| to_secret(it.as_ref()))));
        }
        Ok(env)
    }
}

/// Everything a child may see. [`Allowlist::resolve`] is the only way to get one that is not empty.
#[derive(Clone, Debug, Default)]
pub struct ChildEnv {
    variables: BTreeMap<String, (SecretSlice<u8>, Source)>,
    /// Host values that reach the child inside its arguments or literals, each with any name it has.
    expanded: Vec<(Option<String>, SecretSlice<u8>)>,
}

impl ChildEnv {
    /// Names and values, for the backend that starts the child.
    pub fn expose(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.variables.iter().map(|(name, (value, _))| (name.as_str(), expose(value)))
    }

    /// One variable's value.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(name).map(|(value, _)| expose(value))
    }

    /// Names, and why the child has each.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &Source)> {
        self.variables.iter().map(|(name, (_, source))| (name.as_str(), source))
    }

    /// The values that the user granted, any of which may be a secret.
    pub fn granted(&self) -> impl Iterator<Item = &OsStr> {
        self.granted_by_name().map(|(_, value)| value)
    }

    /// The same, each with the child's name for it and the host's. A whole file has neither.
    pub(crate) fn granted_by_name(&self) -> impl Iterator<Item = ([Option<&String>; 2], &OsStr)> {
        let named = self.variables.iter().filter_map(|(name, (value, source))| match source {
            Source::Host(from) => Some(([Some(name), Some(from)], value)),
            Source::Literal => Some(([Some(name), None], value)),
            Source::Base | Source::Sandbox(_) | Source::StandIn => None,
        });
        let expanded = self.expanded.iter().map(|(name, value)| ([None, name.as_ref()], value));
        named.chain(expanded).map(|(names, value)| (names, expose(value)))
    }

    /// Whether a value beyond the base was taken from the host.
    pub fn takes_from_host(&self) -> bool {
        !self.expanded.is_empty() || self.sources().any(|(_, s)| matches!(s, Source::Host(_)))
    }

    fn set(&mut self, name: &str, value: &OsStr, source: Source) -> Result<(), EnvError> {
        check_name(name)?;
        if value.as_bytes().contains(&0) {
            return Err(EnvError::Value(name.to_owned()));
        }
        self.variables.insert(name.to_owned(), (to_secret(value), source));
        Ok(())
    }
}

fn check_name(name: &str) -> Result<(), EnvError> {
    let legal = name.split(['=', '\0']).next().unwrap_or_default();
    if legal.is_empty() || legal != name {
        return Err(EnvError::Name(legal.to_owned()));
    }
    Ok(())
}

fn to_secret(value: &OsStr) -> SecretSlice<u8> {
    value.as_bytes().to_vec().into()
}

fn expose(value: &SecretSlice<u8>) -> &OsStr {
    OsStr::from_bytes(value.expose_secret())
}

#[cfg(test)]
mod tests;
