//! The POLICY flags.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use mecha::config::{Backend, Secret, User, Workspace};
use mecha_adopt::Paths;
use mecha_config::{PolicyLayer, parse_age, parse_count, parse_cpus, parse_host, parse_size};

#[derive(Args, Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
#[command(next_help_heading = "Policy")]
pub(crate) struct PolicyFlags {
    /// How to confine it: native, docker or none [default: auto, which is native or else docker]
    #[arg(long, value_name = "BACKEND")]
    pub(crate) backend: Option<Backend>,
    /// Run it in this image; implies `--backend docker`
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) image: Option<String>,
    /// Run it as this user; Docker only [default: you]
    #[arg(long, value_name = "UID:GID")]
    user: Option<User>,
    /// Give it this directory, and start it there [default: the working directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Give it no workspace
    #[arg(long, conflicts_with = "workspace")]
    no_workspace: bool,
    /// Do not let it write the workspace
    #[arg(long)]
    read_only: bool,
    /// Let it read this path, even a secret file such as .env; repeatable
    #[arg(long, value_name = "PATH")]
    ro: Vec<PathBuf>,
    /// Let it read and write this path, even a protected one such as node_modules; repeatable
    #[arg(long, value_name = "PATH")]
    rw: Vec<PathBuf>,
    /// Make this path look empty to it; repeatable
    #[arg(long, value_name = "PATH")]
    hide: Vec<PathBuf>,
    /// Let it write the git repository, except for its hooks and config
    #[arg(long)]
    git_write: bool,
    /// Let it start your Chrome or Chromium, headless and inside its sandbox
    #[arg(long)]
    browser: bool,
    /// Let it reach this host, by default on ports 443 and 80; `*.example.com` is any subdomain,
    /// and `*` any public host; repeatable
    #[arg(long, value_name = "HOST[:PORT]", value_parser = parse_host)]
    allow_host: Vec<String>,
    /// Let it use the token in this variable at this host, without ever seeing it; repeatable
    #[arg(long, value_name = "NAME@HOST[:PORT]", value_parser = SecretParser)]
    secret: Vec<Secret>,
    /// Give it your whole network
    #[arg(long)]
    pub(crate) network: bool,
    /// Limit its memory, such as 512m
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Limit its processor time to this many cores
    #[arg(long, value_name = "N", value_parser = parse_cpus)]
    cpus: Option<f64>,
    /// Limit its processes and threads
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pids: Option<u32>,
    /// Throw its private home and /tmp away at exit
    #[arg(long)]
    ephemeral: bool,
    /// Install only releases that are this old, such as 12h or 7d; 0 turns it off [default: 1d]
    #[arg(long, value_name = "TIME", value_parser = parse_age)]
    min_release_age: Option<Duration>,
    /// For the trials of `protect`: throw away all that it writes
    #[arg(long, hide = true, requires = "ephemeral")]
    discard_writes: bool,
    /// Pass it a variable of yours, or set one; other users can read a command line, so give a
    /// secret by NAME alone. If MECHA_ENV_NAME is set, NAME gets its value; repeatable
    // Checked later, since clap's own errors would quote the value.
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) env: Vec<String>,
}

/// clap's own error would quote the argument, which may hold the value by mistake.
#[derive(Clone)]
struct SecretParser;

impl TypedValueParser for SecretParser {
    type Value = Secret;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Secret, clap::Error> {
        value.to_string_lossy().parse().map_err(|error| {
            let message = format!("invalid value for '--secret': {error}\n");
            clap::Error::raw(ErrorKind::ValueValidation, message).with_cmd(command)
        })
    }
}

impl PolicyFlags {
    /// What these flags say, with relative paths taken from `here`.
    pub(crate) fn layer(&self, here: &Path) -> PolicyLayer {
        // No shell has expanded the `~` of an entry, or of `--ro=~/notes`.
        let paths = Paths { base: here.to_owned(), home: std::env::home_dir(), is_portable: false };
        let absolute = |path: &PathBuf| paths.read(path);
        let all = |paths: &[PathBuf]| paths.iter().map(absolute).collect();
        let workspace = self.workspace.as_ref().map(|dir| Workspace::Dir(absolute(dir)));
        PolicyLayer {
            backend: self.backend,
            image: self.image.clone(),
            user: self.user,
            workspace: workspace.or(self.no_workspace.then_some(Workspace::None)),
            read_only: self.read_only.then_some(true),
            ro: all(&self.ro),
            rw: all(&self.rw),
            hide: all(&self.hide),
            git_write: self.git_write.then_some(true),
            browser: self.browser.then_some(true),
            allow_hosts: self.allow_host.clone(),
            secrets: self.secret.clone(),
            network: self.network.then_some(true),
            memory: self.memory,
            cpus: self.cpus,
            pids: self.pids,
            ephemeral: self.ephemeral.then_some(true),
            min_release_age: self.min_release_age,
            discard_writes: self.discard_writes,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::args::Cli;

    fn layer(flags: &str) -> PolicyLayer {
        let words = std::iter::once("mecha-run").chain(flags.split_whitespace());
        Cli::try_parse_from(words).unwrap().server.policy.layer(Path::new("/here"))
    }

    #[test]
    fn every_flag_reaches_the_policy() {
        let flags = "--backend docker --image i --user 1:2 --workspace ./w --read-only --ro a --ro /b \
            --rw c --hide d --git-write --allow-host h:1 --network --memory 1k --cpus 0.5 --pids 9 \
            --browser --secret A@h --min-release-age 2h --ephemeral --discard-writes -- x";
        let expected = PolicyLayer {
            backend: Some(Backend::Docker),
            image: Some("i".into()),
            user: Some(User { uid: 1, gid: 2 }),
            workspace: Some(Workspace::Dir("/here/w".into())),
            read_only: Some(true),
            ro: vec!["/here/a".into(), "/b".into()],
            rw: vec!["/here/c".into()],
            hide: vec!["/here/d".into()],
            git_write: Some(true),
            browser: Some(true),
            allow_hosts: vec!["h:1".into()],
            secrets: vec!["A@h".parse().unwrap()],
            network: Some(true),
            memory: Some(1024),
            cpus: Some(0.5),
            pids: Some(9),
            ephemeral: Some(true),
            min_release_age: Some(Duration::from_secs(7200)),
            discard_writes: true,
        };
        assert_eq!(layer(flags), expected);
        assert_eq!(layer("--no-workspace -- x").workspace, Some(Workspace::None));
    }

    #[test]
    fn an_absent_flag_leaves_the_file_its_say() {
        assert_eq!(layer("-- x --network"), PolicyLayer::default());
    }
}
